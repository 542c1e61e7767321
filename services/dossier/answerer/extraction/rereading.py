"""Read a field's value again, by code alone, where an amendment has put other words in its place."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from dossier.answerer.checks.in_force import wordings_of
from dossier.answerer.checks.quotes import find_quote
from dossier.answerer.checks.verdict import Quote
from dossier.answerer.evidence.sources import holds
from dossier.answerer.extraction.candidates import Candidate, cell_value, checked
from dossier.answerer.extraction.grouping import RowDocuments
from dossier.answerer.extraction.in_force import edits_of, is_made_by
from dossier.answerer.extraction.window import Window
from dossier.answerer.values import Value, read_values
from dossier.api.extract import CellValue, ExtractField
from dossier.api.facts import Change
from dossier.text.sentences import sentence_around, split_sentences


def follow_changes(
    wanted: ExtractField, pointed: Sequence[Candidate], window: Window, row: RowDocuments
) -> list[Candidate]:
    """Without the words that an instruction takes out, and with the new values that the model has overlooked."""
    found = [each for each in pointed if not (each.quotes and _is_taken_out(each.words, row))]
    for candidate in found:  # It grows, so a value is followed through one amendment after another.
        for wording in wordings_of(candidate.words) if candidate.value is not None else ():
            change = wording.ended_by
            read = (each.words for each in found if each.value is not None)
            if change and not any(words.overlaps(change.document_id, change.start, change.end) for words in read):
                found += _after(wanted, candidate, change, window)
    return found


def _is_taken_out(words: Quote, row: RowDocuments) -> bool:
    edits = edits_of(words, row)
    return any(find_quote(words.text, x.old or "") and not find_quote(words.text, x.new or "") for x in edits)


def _after(wanted: ExtractField, before: Candidate, change: Change, window: Window) -> list[Candidate]:
    source = next((each for each in window.sources.values() if holds(each, change)), None)
    if source is None or before.written is None:
        return []
    instruction = Quote(source, change.start - source.start, change.end - source.start)
    words = change.new or ""
    value: CellValue | None = None
    if wanted.type == "text" and change.old and words and (place := find_quote(change.old, old := str(before.value))):
        value = f"{old[: place[0]]}{words}{old[place[1] :]}"
    elif new := next(_in_its_place(wanted, before, change), None):
        words = new.text if find_quote(new.text, instruction.text) else words
        value = cell_value(wanted, new)
    if value is None:
        return []
    start, end = find_quote(words, instruction.text) or (0, len(instruction.text))
    written = Quote(source, instruction.start + start, instruction.start + end)
    return [checked((instruction, before.quotes[-1]), value, written)]


def _in_its_place(wanted: ExtractField, before: Candidate, change: Change) -> Iterator[Value]:
    """Code can read the new value only where its sentence stays the same around it."""
    words = before.words
    old = [sentence for each in wordings_of(words) for sentence in split_sentences(each.text or "")]
    old.append(words.source.text[slice(*sentence_around(words.source.text, words.start, words.end))])
    new = next((each.text or "" for each in words.source.wordings if is_made_by(each, change)), "")
    for then, now in product(old, split_sentences(new)):
        was, becomes = _values_in(wanted, then), _values_in(wanted, now)
        places = [index for index, value in enumerate(was) if cell_value(wanted, value) == before.value]
        if len(places) == 1 and len(was) == len(becomes) and _frame(then) == _frame(now):
            yield becomes[places[0]]


def _values_in(wanted: ExtractField, sentence: str) -> list[Value]:
    """The number that opens a clause is none of them, and nor is one that can be read in two ways."""
    kinds = ("number", "percent") if wanted.type == "number" else (wanted.type,)
    values = read_values(re.sub(r"^\W*\d{1,3}(?:\.\d{1,3}){0,5}\.?\s+(?=[A-Z\"“*])", "", sentence))
    return [value for value in values if value.kind in kinds and not value.readings and value.rival is None]


def _frame(sentence: str) -> list[str]:
    """Its words without its values."""
    for value in reversed(read_values(sentence)):
        sentence = f"{sentence[: value.start]} {sentence[value.end :]}"
    return re.findall(r"[^\W\d]{2,}", sentence.casefold())
