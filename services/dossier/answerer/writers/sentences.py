"""Cut a passage into the pieces that can be quoted on their own: sentences, list items and table rows."""

import re
from collections.abc import Iterator

_BULLET = r"(?:[-*+•>]|\d{1,3}[.)])[ \t]+"
_ITEM = rf"[ \t]*(?:{_BULLET}|[#|]|\d+(?:\.\d+)+\s|\(?[a-z]{{1,4}}\)\s)"
# A line break ends a piece only before a new item or after a full stop: plain text is often wrapped by hand.
_BLOCK_END = re.compile(rf"\n[ \t]*\n\s*|\n(?={_ITEM})|(?<=[.:;|])[ \t]*\n|(?m:^#.*\n)")
_SENTENCE_END = re.compile(
    r"(?:(?<=[a-z]{3}[.!?])|(?<=[)\]”\"\d][.!?])|(?<=[.!?][”\")]))\s+(?=[A-Z“\"(])|(?<=[。！？])"
)
_CLAUSE_END = re.compile(r"(?<=;)\s+")
_OPENING = re.compile(rf"\s*(?:{_BULLET})*")
_LONG = 600
_LONGEST = 1_200
_SHORT = 40


def sentences(text: str) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for block in _split(_BLOCK_END, text, 0, len(text)):
        opening = _OPENING.match(text, *block)
        pieces = _split(_SENTENCE_END, text, opening.end() if opening else block[0], block[1])
        for start, end in _with_captions(pieces):
            spans += _split(_CLAUSE_END, text, start, end) if end - start > _LONG else [(start, end)]
    return [_bounded(text, start, end) for start, end in spans if any(map(str.isalnum, text[start:end]))]


def _split(boundary: re.Pattern[str], text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for match in boundary.finditer(text, start, end):
        yield start, match.start()
        start = match.end()
    yield start, end


def _with_captions(pieces: Iterator[tuple[int, int]]) -> list[tuple[int, int]]:
    """A caption such as "4.2 Bonus." stays with the sentence that it introduces."""
    joined: list[tuple[int, int]] = []
    for start, end in pieces:
        if joined and joined[-1][1] - joined[-1][0] < _SHORT:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined


def _bounded(text: str, start: int, end: int) -> tuple[int, int]:
    if end - start > _LONGEST:
        end = max(text.rfind(" ", start, start + _LONGEST), start + _LONG)
    piece = text[start:end]
    return start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
