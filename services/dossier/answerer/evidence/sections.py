"""Narrows a passage's section, such as `4 Pay > 4.1 Salary; 4.2 Bonus`, to that of some words in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dossier.api.facts import Clause
from dossier.api.retrieve import Result
from dossier.text.clauses import ATTACHMENTS, DIVISIONS, SECTIONS

_ELIDED = " … "
_SEPARATOR = re.compile(f"(; |{_ELIDED})")
_LABEL = re.compile(rf"(?i)(?:(?:{SECTIONS}|§) ?)?((?:(?:{ATTACHMENTS}|{DIVISIONS}) )?\S+)")
_LABEL_CHARACTERS = 8
"""Words that reach no further into the next clause hold only its number."""


@dataclass(frozen=True)
class _Section:
    name: str
    start: int
    end: int


def own_section(passage: Result, start: int, end: int) -> str | None:
    """The section of `passage.text[start:end]`: the path to the deepest clause or heading that holds all of it."""
    start, end = passage.start + start, passage.start + end
    if stubs := [each.start for each in passage.outline if max(start, end - _LABEL_CHARACTERS) < each.start < end]:
        end = passage.start + len(passage.text[: stubs[0] - passage.start].rstrip())
    touched = [each for each in _sections(passage) if each.start < end and start < each.end]
    touched.sort(key=lambda each: (each.start, -each.end))
    path = [each.name for each in touched if each.start <= start and end <= each.end]
    spanned: list[_Section] = []
    for each in touched:
        if each.name not in path and (not spanned or spanned[-1].end <= each.start):
            spanned.append(each)
    # A sentence with its list of items is cited as the clause that they belong to.
    if spanned and spanned[0].start <= start:
        names = [each.name for each in spanned]
        path.append("; ".join(names) if len(names) < 3 else f"{names[0]}{_ELIDED}{names[-1]}")
    return " > ".join(dict.fromkeys(path)) or None


def _sections(passage: Result) -> list[_Section]:
    """Those that `section` names, in its words, and then the rest of the outline. Each is cut to the passage."""
    *above, last = (passage.section or "").split(" > ")
    unnamed = list(passage.outline)
    found = []
    for name, first, end in [*((name, passage.start, passage.end) for name in above), *_listed(last, passage)]:
        if clause := _clause_named(name, unnamed):
            unnamed.remove(clause)
            first, end = clause.start, clause.end
        found.append(_Section(name, first, end))
    found += [_Section(" ".join(f"{_number(each)} {each.caption}".split()), each.start, each.end) for each in unnamed]
    return [replace(each, start=max(each.start, passage.start), end=min(each.end, passage.end)) for each in found]


def _listed(part: str, passage: Result) -> list[tuple[str, int, int]]:
    """The names in a section's last part, each up to the next. A semicolon may also be a caption's own."""
    first, *rest = _SEPARATOR.split(part)
    names, starts = [first], [_beginning(first, passage) or passage.start]
    for separator, name in zip(rest[::2], rest[1::2], strict=True):
        start = _beginning(name, passage)
        # Where headings were left out of the list, only the outline can tell where the first one ends.
        if start is None or (separator == _ELIDED and not passage.outline):
            names[-1] += separator + name
        else:
            names.append(name)
            starts.append(start)
    if _ELIDED in part and len(names) == 2:
        following = min((each.start for each in passage.outline if each.start > starts[0]), default=starts[1])
        return [(names[0], starts[0], following), (names[1], starts[1], passage.end)]
    return list(zip(names, starts, [*starts[1:], passage.end], strict=True)) if part else []


def _beginning(name: str, passage: Result) -> int | None:
    if clause := _clause_named(name, passage.outline):
        return clause.start
    words = r"\s+".join(map(re.escape, name.split()))
    line = re.search(rf"(?m)^[#* \t]{{0,40}}{words}(?:; |[*:# \t\r]{{0,40}}$)", passage.text)
    return passage.start + line.start() if line else None


def _clause_named(name: str, outline: Sequence[Clause]) -> Clause | None:
    """ "SECTION 4 Pay" names the clause `4`, and "(b) Bonus" may name `Article IV(b)`."""
    label = re.findall(r"\w+", found[1].casefold()) if (found := _LABEL.match(name)) else []
    numbers = [(each, re.findall(r"\w+", _number(each).casefold())) for each in outline]
    whole = (each for each, number in numbers if number == label)
    item = (each for each, number in numbers if each.number.endswith(")") and label == number[-len(label) :])
    return next(whole, None) or next((each for each in item if each.caption in name), None)


def _number(clause: Clause) -> str:
    """Without the attachment that it lies in, which is an earlier part of the path."""
    return clause.number.rpartition(", ")[2]
