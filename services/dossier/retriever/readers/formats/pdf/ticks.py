"""Drawn tick boxes. Whatever marks one, be it strokes, a letter or a pen in a viewer, shows as ink inside it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from liteparse.types import ParsedPage
from PIL import ImageStat
from PIL.Image import Image

from dossier.retriever.readers.formats.pdf.letters import Box, Letters
from dossier.retriever.readers.formats.pdf.marks import box_of
from dossier.retriever.readers.formats.pdf.ruled import Rule, merged
from dossier.retriever.readers.formats.pdf.runs import Run

_SMALLEST, _LARGEST = 5.5, 20
_LABEL_DISTANCE = 40
"""In points."""
_MOST_BOXES = 300
"""More make a drawing."""
_SCALE = 3
_MARKS = frozenset("xX×✓✔✗✘√")
_EMPTY_BOXES = frozenset("☐□❏❐❑❒")


def with_ticks(
    words: list[Run], rules: Sequence[Rule], parsed: ParsedPage, letters: Letters, pictures: Sequence[Box]
) -> tuple[list[Run], list[str]]:
    """The words, with ☐ or ☒ for each box, and the typed marks that those stand for."""
    fields = [box_of(each.rect) for each in parsed.form_fields or () if each.rect]
    drawn = [*_squares(rules), *_rounded(parsed)]
    boxes: list[Box] = []
    for box in sorted(drawn, key=lambda box: -box.height) if len(drawn) <= _MOST_BOXES else ():
        if not any(other.holds(box) for other in (*fields, *boxes)) and _is_labelled(box, words):
            boxes.append(box)
    overdrawn = _overdrawn(words, parsed)
    icons = [box for box in pictures[:_MOST_BOXES] if _is_square(box) and _is_labelled(box, words)]
    if not (boxes or overdrawn or icons):
        return words, []
    picture = letters.picture(_SCALE)
    framed = [
        box for box in icons if _is_framed(box, picture) and not any(each.holds(box) for each in (*fields, *boxes))
    ]
    if not all(_is_marked(box, picture) for box in framed):  # With no empty one among them, they may be bullets.
        boxes += framed
    marks = [word for word in words if word.text in _MARKS and any(box.holds(word) for box in boxes)]
    words = [
        replace(word, text="☒") if word in overdrawn and _is_marked(_outline(word, letters), picture) else word
        for word in words
        if word not in marks
    ]
    signs = [_sign("☒" if _is_marked(box, picture) else "☐", box, words) for box in boxes]
    return [*words, *signs], [mark.text for mark in marks]


def has_empty_box(text: str) -> bool:
    return not _EMPTY_BOXES.isdisjoint(text)


def _squares(rules: Sequence[Rule]) -> Iterator[Box]:
    short = [rule for rule in merged(rules) if _SMALLEST < rule.end - rule.start < _LARGEST]
    short = short if len(short) <= 4 * _MOST_BOXES else []
    sides = [rule for rule in short if rule.upright]
    for top in (rule for rule in short if not rule.upright):
        ends = [side for side in sides if abs(side.start - top.at) < 1.5 and top.reaches(side.at)]
        if len(ends) > 1 and _is_square(box := Box(top.start, ends[0].start, top.end, ends[0].end)):
            yield box


def _rounded(parsed: ParsedPage) -> Iterator[Box]:
    """Radio buttons, and boxes with round corners."""
    for shape in parsed.vector_graphics.shapes if parsed.vector_graphics else ():
        left, top, width, height = shape.bbox
        if shape.stroke and shape.has_curve and _is_square(box := Box(left, top, left + width, top + height)):
            yield box


def _is_square(box: Box) -> bool:
    return _SMALLEST < box.height < _LARGEST and 0.85 < (box.right - box.left) / box.height < 1.18


def _is_labelled(box: Box, words: Sequence[Run]) -> bool:
    """It stands on a line of text, and holds none itself but a mark."""
    level = [word for word in words if word.top < box.middle < word.bottom]
    if any(box.holds(word) and word.text not in _MARKS and word.right - word.left < 2 * box.height for word in level):
        return False
    return any(
        max(word.left - box.right, box.left - word.right) < _LABEL_DISTANCE or word.text[-1] in ":?" for word in level
    )


def _overdrawn(words: Sequence[Run], parsed: ParsedPage) -> list[Run]:
    """The typed boxes on which something may have been drawn or typed."""
    if not (typed := [word for word in words if word.text in _EMPTY_BOXES]):
        return []
    places = [shape.bbox for shape in (parsed.vector_graphics.shapes if parsed.vector_graphics else ())]
    places += [(at.x, at.y, at.width, at.height) for note in parsed.annotations or () if (at := note.rect)]
    marks = [Box(left, top, left + width, top + height) for left, top, width, height in places if width < 2 * _LARGEST]
    marks += [Box(word.left, word.top, word.right, word.bottom) for word in words if word.text in _MARKS]
    return [
        word for word in typed if any(Box(word.left, word.top, word.right, word.bottom).holds(mark) for mark in marks)
    ]


def _outline(sign: Run, letters: Letters) -> Box:
    index = letters.at(sign.left + 0.5, (sign.top + sign.bottom) / 2, sign.size / 2)
    return letters.outline(index) if index >= 0 else Box(sign.left, sign.top, sign.right, sign.bottom)


def _is_framed(box: Box, picture: Image) -> bool:
    """Whether a dark line runs along most of each of its sides."""
    inside = picture.crop((box.left * _SCALE, box.top * _SCALE, box.right * _SCALE, box.bottom * _SCALE))
    dark = np.asarray(inside) < 200
    rim = len(dark) // 4
    rows, columns = dark.mean(axis=1), dark.mean(axis=0)
    return all(side.max() > 0.7 for side in (rows[:rim], rows[-rim:], columns[:rim], columns[-rim:]))


def _is_marked(box: Box, picture: Image) -> bool:
    inset = box.height / 4
    edges = box.left + inset, box.top + inset, box.right - inset, box.bottom - inset
    left, top, right, bottom = (round(edge * _SCALE) for edge in edges)
    inside = ImageStat.Stat(picture.crop((left, top, max(right, left + 1), max(bottom, top + 1))))
    return inside.stddev[0] > 20 or inside.mean[0] < 110


def _sign(text: str, box: Box, words: Sequence[Run]) -> Run:
    """In the line of the nearest word, and narrow enough to leave a space on either side."""
    level = [word for word in words if word.top < box.middle < word.bottom] or [Run("", 0, box.top, 0, box.bottom, 9)]
    near = min(level, key=lambda word: max(word.left - box.right, box.left - word.right))
    return Run(text, box.left + 1.5, near.top, box.right - 1.5, near.bottom, near.size, tag=near.tag)
