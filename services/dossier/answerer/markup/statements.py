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
    conflict: bool = False
    lead: str = " "
    """The layout before it: a space, line breaks, a bullet, a heading or a lead-in line."""
