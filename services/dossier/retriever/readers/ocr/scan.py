"""What OCR finds on a page. Lengths are in points, on the page as it stands once it is turned upright."""

from dataclasses import dataclass
from typing import NamedTuple

OCR_VERSION = 2
"""Raised when the same picture would give another `Scan`, so that stored ones are not used again."""


class Word(NamedTuple):
    text: str
    left: float
    right: float
    unsure: bool


@dataclass(frozen=True)
class Line:
    size: float
    """Of its font, as judged from the height of its tall letters."""
    baseline: float
    words: tuple[Word, ...]

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)


@dataclass(frozen=True)
class Scan:
    width: float = 0
    height: float = 0
    angle: float = 0
    """By how many degrees the page was turned, anticlockwise and about its centre."""
    lines: tuple[Line, ...] = ()
    aside: tuple[Line, ...] = ()
    """Lines that run in another direction, such as a stamp along the edge. Their places mean nothing."""
    rules: tuple[tuple[bool, float, float, float], ...] = ()
    """Drawn lines: whether each is upright, where it lies, and where it starts and ends."""
    unread: float = 1
    """The share of the page that holds something other than words, lines and paper."""
    lost_line: bool = False
    """Something in the shape of a line of text could not be read."""
