"""A progress bar that follows progress events."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from dossier.api.events import Emit, Event, ProgressEvent
from dossier.cli.terminal import err, show

_LINES_IN_A_LOG = 10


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
