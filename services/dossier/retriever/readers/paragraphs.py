"""Finds where clauses begin in running text, whether its lines are hard-wrapped or its paragraphs run together."""

import re
from collections.abc import Iterator
from itertools import pairwise

from dossier.retriever.readers.labels import LABEL_REACH, Label, follows, is_title, read_label
from dossier.text.clauses import ATTACHMENTS, DIVISIONS, SECTIONS
from dossier.text.sentences import is_closed, sentence_gaps

_LINE = re.compile(r"(?:\S[^\n]{0,9}+\n\s*+){31}(?=\S[^\n]{0,9}+\n)\S(?:[^\n]*\S)?|\S(?:[^\n]*\S)?")
"""A column of 32 scraps counts as one line. They hold no clause, and each would cost what a paragraph does."""
_RUN_IN = re.compile(
    r"""[0-9(SAEIVX.](?:(?<=\s.)(?:
          (?<=\d)\d?(?:\.|\s+[A-Z]) | (?<=\()(?:\d|[a-zA-Z]|[ivx]{2,5})\) | (?<=[IVX])[IVX]{1,4}\.
        | (?:ection|ECTION|CHEDULE|rticle|RTICLE|PPENDIX|NNEX|XHIBIT)[ ]
    ) | (?<=[^\S\n][a-zA-Z]\.)(?P<letter>)\s)""",
    re.VERBOSE,
)
"""Where a label may stand within a line. It opens with one set of characters, which makes the search fast."""
_STOPPED = re.compile(r"(?:[a-zA-Z)\"”]{3}[.:]|[.:][\"”]|[.:]\s|[-_=*]{3})\s+\Z")
"""The end of a sentence, or a ruled line."""
_CITING = re.compile(rf"(?:[&§$]|\b(?i:(?:{SECTIONS}|{DIVISIONS}|{ATTACHMENTS})s?|no\.)|[\d)],|[\d)],? (?:and|or))\Z")
_AFTER_A_LETTER = re.compile(r"(?:^|\. )[a-zA-Z]\. \Z")
"""A letter that follows a bare one is an initial, as in "A. A. Milne"."""
_LEADS_ON = re.compile(r"(?:\b[a-z]+|[,-])\Z")
_SECOND_ITEM = re.compile(r"[^.]{1,800}?;\s+(?:(?:and|or)\s+)?\((?:2|[bB]|ii)\)")
_SHORT_LINE = 45
_WIDE_GAP = 3
"""So many spaces are what is left of a paragraph's end where line breaks were lost."""


def paragraphs(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The paragraphs and clauses of `text[start:end]`, without the white space around them."""
    count = _Count()
    for first, last in _blocks(text, start, end):
        own = read_label(text[first : min(last, first + LABEL_REACH)], weak=True)
        count.take(own, run_in=False)
        in_a_sentence = False
        for mark in _RUN_IN.finditer(text, first + 1, last):
            at = mark.start() - (mark["letter"] is not None)
            lead = text[max(first, at - LABEL_REACH) : at]
            before = lead.rstrip()
            if at < first + (own.end if own else 1) or not before or _CITING.search(before[-16:]):
                continue
            opening, gap = text[at : min(last, at + LABEL_REACH)], lead[len(before) :]
            if mark["letter"] is not None and _AFTER_A_LETTER.search(lead[-5:]):
                continue
            label = read_label(opening, weak=True)
            if not label or ("\n" in gap and not label.number):
                continue
            rest = opening[label.end :].lstrip()
            caption = before[own.end :].strip(" \xa0.:-–—") if own and len(lead) < LABEL_REACH else None
            headed = caption is not None and (is_title(caption) or not (caption or label.text[1:2].isdigit()))
            lists = before[-1] == ":" and not label.counted and _SECOND_ITEM.match(text, at + label.end, last)
            if count.opens(label, before[-16:], gap, rest, headed) or (lists and label.text[0] == "("):
                yield from _closed(text, first, at - len(gap), in_a_sentence)
                first, own, in_a_sentence = at, label, rest[:1].islower()
                count.take(label, run_in=True)
        yield from _closed(text, first, last, in_a_sentence)


def _closed(text: str, start: int, end: int, in_a_sentence: bool) -> list[tuple[int, int]]:
    """An item within a sentence ends with that sentence."""
    gap = next(sentence_gaps(text, start, end), None) if in_a_sentence else None
    return [(start, gap[0]), (gap[1], end)] if gap else [(start, end)]


def _blocks(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    lines = list(_LINE.finditer(text, start, end))
    if not lines:
        return
    first = lines[0].start()
    for above, line in pairwise(lines):
        if text.count("\n", above.end(), line.start()) > 1 or _begins(line[0], above[0], above.start() == first):
            yield first, above.end()
            first = line.start()
    yield first, lines[-1].end()


def _begins(line: str, above: str, above_began: bool) -> bool:
    closed = is_closed(above)
    if read_label(line[:LABEL_REACH], weak=closed or (above_began and is_title(above))):
        # Otherwise it is a wrapped line that happens to start with "12.3" or "(30)".
        return closed or is_title(above) or (len(above) < _SHORT_LINE and above_began) or not above[-1].islower()
    if closed and line.isupper() and is_title(line):
        return not above.isupper()
    return above_began and above.isupper() and is_title(above) and line[0].isupper() and not line.isupper()


class _Count:
    """How far the numbering has come, which tells a clause within a line from a figure or a cross-reference."""

    def __init__(self) -> None:
        self._number: tuple[int, ...] = ()
        self._items: dict[tuple[str, int], bool] = {}
        """The items that could come next, and whether the one before stood within a line."""

    def take(self, label: Label | None, *, run_in: bool) -> None:
        if label is None or (label.weak and not follows(self._number, label.counted)):
            return
        if label.counted or label.division:
            self._number, self._items = label.counted, {}
        for style, place in label.places:
            self._items.pop((style, place), None)
            self._items[style, place + 1] = run_in

    def opens(self, label: Label, before: str, gap: str, rest: str, headed: bool) -> bool:
        """`headed`: only a label and its caption stand before it."""
        wide, closed = len(gap) >= _WIDE_GAP, is_closed(before)
        stopped = bool(_STOPPED.search(before + gap[:2]))
        capital = rest[:1].isupper() or rest[:1] in ('"', "“", "[")
        if label.division:
            capital = capital or not rest or rest.lstrip("-–— ")[:1].isupper() or rest[0].isdigit()
            return capital and (stopped or ((wide or before[-1].isdigit()) and not _LEADS_ON.search(before)))
        if not label.number:
            apart = stopped or (wide and closed) or (capital and (wide or headed))
            return self._opens_item(label, before, apart, capital or wide)
        if stopped and capital and not label.weak:
            return True
        if not follows(self._number, label.number) or (label.weak and read_label(rest)):
            return False
        if "\n" in gap and len(label.number) == 1:
            return is_title(rest.partition("\n")[0]) and not label.weak
        if "\n" in gap:
            return len(label.number) > 2 or before.endswith((",", " and", " or")) or not _LEADS_ON.search(before)
        if not capital:
            return len(label.number) > 1 and closed and (rest[:1] == "(" or before[-1] != ".")
        # "Phase 2. The" is no clause, so a plain number needs a caption in capitals, or its first sub-clause.
        titled = (rest[:3].isupper() and not label.weak) or f" {label.number[0]}.1" in rest[:80]
        plain = len(label.number) == 1 and not titled
        return (closed and "," not in before[-5:]) or wide or not (plain or _LEADS_ON.search(before))

    def _opens_item(self, label: Label, before: str, apart: bool, begins: bool) -> bool:
        """A list that began as clauses goes on as clauses."""
        due = [self._items[place] for place in label.places if place in self._items]
        first = any(place == 1 for _, place in label.places)
        if not label.text.endswith(")"):
            return apart and begins and (bool(due) or (first and before[-1] != ":"))  # Not "By: A. Smith".
        goes_on = not first and (begins or (any(due) and before.endswith((",", " and", " or"))))
        if (apart and begins and first) or (due and (is_closed(before) or goes_on)):
            return True
        for style, place in label.places if first else ():
            self._items.pop((style, place + 1), None)  # That will be this sentence's own.
        return apart and begins
