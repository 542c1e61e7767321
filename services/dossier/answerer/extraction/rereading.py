"""Read a field's value again, by code alone, once an amendment has changed the words that held it."""

import re

from dossier.answerer.changes import Step, Wording
from dossier.answerer.checks.quotes import find_quote
from dossier.answerer.checks.verdict import Cite
from dossier.answerer.evidence.tags import escape
from dossier.answerer.extraction.pointers import Pointer
from dossier.answerer.extraction.typed import read_finding
from dossier.answerer.extraction.window import Window
from dossier.answerer.values import Value, read_values
from dossier.api.extract import CellValue, ExtractField
from dossier.api.retrieve import Result

QUANTITIES = ("number", "money", "date", "duration")


def reread(field: ExtractField, value: CellValue, before: Wording, step: Step) -> CellValue | None:
    """None where it takes a reader: the clause is worded anew, or the value is a judgement."""
    change, after = step.change, step.after
    if after is None:
        return None
    if field.type == "text" and change.action == "change":
        words = Wording(str(value), 0, len(str(value)))
        if substituted := words.substituted(change.old or "", change.new or ""):
            return substituted.words
        return value if find_quote(words.text, after.words) else None
    if field.type not in QUANTITIES:
        return None
    if change.action == "change":
        old, new = values_in(field, before.words), values_in(field, after.words)
        if value in new and new.count(value) == old.count(value):
            return value
    elif _frame(before.sentence) == _frame(after.words):
        old, new = values_in(field, before.sentence), values_in(field, after.words)
    else:
        return None
    in_its_place = [now for then, now in zip(old, new, strict=False) if then == value]
    return in_its_place[0] if len(old) == len(new) and len(in_its_place) == 1 else None


def values_in(field: ExtractField, words: str) -> list[CellValue]:
    """Each value of the field's own type, in order."""
    source = Result(chunk_id="", collection=None, document_id="", version="", start=0, end=len(words), text=words)
    window, cites = Window({1: source}, ()), (Cite(1, escape(words)),)
    written = (value for value in _unnumbered_values(words) if field.type in (value.kind, "number"))
    findings = (read_finding(field, Pointer(value.text, cites, ()), window) for value in written)
    return [finding.value for finding in findings if finding.value is not None]


def _frame(sentence: str) -> list[str]:
    """Its words without its values, so that a clause restated with another figure is known for the same."""
    for value in reversed(read_values(sentence)):
        sentence = f"{sentence[: value.start]} {sentence[value.end :]}"
    return re.findall(r"[^\W\d]{2,}", sentence.casefold())


def _unnumbered_values(words: str) -> list[Value]:
    """The number that opens a clause is none of its values."""
    number = re.match(r"\W*\d{1,3}(?:\.\d{1,3}){0,5}\.?\s+(?=[A-Z\"“*])", words)
    return [value for value in read_values(words) if value.start >= (number.end() if number else 0)]
