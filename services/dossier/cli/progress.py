"""What a long run will take, and a bar that follows its progress events."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from dossier.api.events import Emit, Event, ProgressEvent
from dossier.api.links import LinkEstimate
from dossier.api.reviews import Estimate, Review
from dossier.cli.terminal import err, show
from dossier.client import Client

_LINES_IN_A_LOG = 10
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 2.0


def show_estimate(work: str, estimate: Estimate | LinkEstimate) -> None:
    tokens = estimate.input_tokens + estimate.output_tokens
    cost = "" if estimate.cost_usd is None else f" (${estimate.cost_usd:,.2f})"
    show(f"{work} takes about {tokens:,} tokens{cost}.", console=err)
    if tokens > estimate.max_total_tokens:
        show(f"A run stops at {estimate.max_total_tokens:,} tokens, so it takes several.", "yellow", console=err)


def follow_review(client: Client, review: Review) -> Review:
    """The review once it has stopped running."""
    pause = _FIRST_PAUSE_S
    with progress_bar() as emit:
        while review.state == "running":
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE_S)
            review = client.with_waiting().get_review(review.id, limit=0)
            emit(ProgressEvent(stage="extracting", done=review.progress.done, total=review.progress.total))
    return review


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
