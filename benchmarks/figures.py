"""Times a piece of work, and prints a figure beside its target."""

import time
from collections.abc import Callable


def timed(work: Callable[[], object]) -> float:
    """In milliseconds."""
    started = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - started)


def row(measure: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"at least {at_least:<5g} {'met' if value >= at_least else 'MISSED'}"
    elif at_most is not None:
        verdict = f"at most  {at_most:<5g} {'met' if value <= at_most else 'MISSED'}"
    print(f"{measure:<66}{value:>8.2f}  {verdict}", flush=True)
