"""What a long run will take, and a bar that follows its progress events."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from dossier.api.events import Emit, Event, ProgressEvent
from dossier.api.links import LinkEstimate
from dossier.api.reviews import Estimate
from dossier.cli.terminal import err, show

_LINES_IN_A_LOG = 10


def show_estimate(work: str, estimate: Estimate | LinkEstimate) -> None:
    tokens = estimate.input_tokens + estimate.output_tokens
    cost = "" if estimate.cost_usd is None else f" (${estimate.cost_usd:,.2f})"
    show(f"{work} takes about {tokens:,} tokens{cost}.", console=err)
    if tokens > estimate.max_total_tokens:
        show(f"A run stops at {estimate.max_total_tokens:,} tokens, so it takes several.", "yellow", console=err)


@contextmanager
def progress_bar() -> Iterator[Emit]:
    """One bar for each stage. Where stderr is not a terminal, a line for each tenth."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bars: dict[str, TaskID] = {}
    logged: dict[str, int] = {}

    def emit(event: Event) -> None:
        if not isinstance(event, ProgressEvent) or not event.total:
            return
        if event.stage not in bars:
            bars[event.stage] = progress.add_task(event.stage)
        progress.update(bars[event.stage], completed=event.done, total=event.total)
        tenth = _LINES_IN_A_LOG * (event.done or 0) // event.total
        if not err.is_terminal and logged.get(event.stage) != tenth:
            logged[event.stage] = tenth
            show(f"{event.stage} {event.done}/{event.total}", console=err)

    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        yield emit
