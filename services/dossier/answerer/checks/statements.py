"""What the answer model said, before any check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cite:
    source: int | None
    """None where the model named no number."""
    quote: str


@dataclass(frozen=True)
class Statement:
    text: str
    cites: tuple[Cite, ...] = ()
    derived: tuple[str, ...] = ()
    sums: tuple[tuple[str, str], ...] = ()
    """Each of `derived` that came with its sum, and that sum."""
    conflict: bool = False
    lead: str = " "
    """The layout before it: a space, line breaks, a bullet, a heading or a lead-in line."""
