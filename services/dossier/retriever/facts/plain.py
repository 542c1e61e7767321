"""A text with its layout ironed out, so that one pattern reads it however it was saved."""

import re
from bisect import bisect_right
from functools import cached_property

from dossier.text.sentences import sentence_gaps

_QUOTES = str.maketrans("“”„«»‘’", '"""""\'\'')
_LAYOUT = re.compile(r"(?:\s|[\u200b\ufeff]|^#{1,6}(?= )|^>)++(?<![^\s] )|\*\*++|''|(?<=\dt) (?=h\b)", re.MULTILINE)
"""White space other than a single space, Markdown's marks, and what scans make of `"` and `9th`."""
_PARAGRAPH_SPACES = 3
_PARENTHESES = re.compile(r"[()]")
_LONGEST_ASIDE = 400


def pattern(source: str) -> re.Pattern[str]:
    """For a plain text: a space in `source` matches the end of a paragraph too."""
    return re.compile(source.replace(" ", r"\s"))


class Plain:
    """Its quotation marks are straight, and each gap is one space, or one line break between paragraphs."""

    def __init__(self, original: str) -> None:
        self._starts, self._shifts = [0], [0]
        self.text = _LAYOUT.sub(self._iron, original.translate(_QUOTES))

    def span(self, start: int, end: int) -> tuple[int, int]:
        """In the original, of `text[start:end]` without the gaps around it."""
        piece = self.text[start:end]
        start, end = start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
        return self._original(start), self._original(end - 1) + 1

    def sentence(self, position: int) -> tuple[int, int]:
        """The one that `position` lies in. A paragraph ends it only after a heading, since pages break anywhere."""
        index = bisect_right(self._sentences, position)
        return self._sentences[index - 1], self._sentences[index] if index < len(self._sentences) else len(self.text)

    @cached_property
    def _sentences(self) -> list[int]:
        gaps = [after for _, after in sentence_gaps(self.text)]
        unfinished = r"(?<![,:])(?<!\b[a-z]{2})(?<![a-z]{3})\n(?=[^a-z])|(?<=[.;\"])\n|\n(?=(?:This|THIS|\d{1,2}\.)\s)"
        return sorted({0, *gaps, *(match.end() for match in re.finditer(unfinished, self.text))})

    def _original(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._starts, position) - 1]

    def _iron(self, match: re.Match[str]) -> str:
        gap = match[0]
        if gap == "''":
            ironed = '"'
        elif gap.startswith("*") or (gap == " " and match.string.startswith("h", match.end())):
            ironed = ""
        else:
            wide = gap.count("\n") > 1 or "#" in gap or ("\n" not in gap and len(gap) >= _PARAGRAPH_SPACES)
            ironed = "\n" if wide else " "
        if len(ironed) != len(gap):
            self._shifts.append(self._shifts[-1] + len(gap) - len(ironed))
            self._starts.append(match.end() - self._shifts[-1])
        return ironed


def without_asides(text: str) -> str:
    """With spaces in place of what stands inside parentheses."""
    parts: list[str] = []
    opened: list[int] = []
    done = 0
    for mark in _PARENTHESES.finditer(text):
        if opened and mark.start() - opened[0] > _LONGEST_ASIDE:
            opened.clear()
        if mark[0] == "(":
            opened.append(mark.end())
        elif opened and (start := opened.pop()) and not opened:
            parts += [text[done:start], " " * (mark.start() - start)]
            done = mark.start()
    return "".join(parts) + text[done:]
