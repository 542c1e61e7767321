"""A window sees a stretch of a contract. Where a field's words lie in several, the model reads them side by side.

That joins an indemnity to the list of claims that it covers, or "the Effective Date" to its definition, and tells
whether "Delaware" and "the State of Delaware" are one answer.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from dossier.answerer.checks.claims import CHECKING
from dossier.answerer.checks.verdict import Failure
from dossier.answerer.evidence.sources import holds, place, prompt_size, with_companions
from dossier.answerer.extraction.candidates import Candidate, Term, Words
from dossier.answerer.extraction.cells import Reading, agree, distinct, gathered, missed
from dossier.answerer.extraction.grouping import RowDocuments
from dossier.answerer.extraction.in_force import Terms, settle
from dossier.answerer.extraction.reading import ExcerptReader
from dossier.answerer.extraction.window import Window
from dossier.api.extract import ExtractField
from dossier.api.retrieve import Result
from dossier.text.clauses import lies_in, references
from dossier.text.definitions import definitions, root

_MOST_NAMES = 3
_PASSAGES_PER_NAME = 3
_FEWEST_PASSAGES = 2
"""Are read side by side, however small a window is."""
_UNSETTLED = Failure("value_not_in_quote", "These words bear on it, and no passage was found that completes them.")


async def read_again(
    reader: ExcerptReader, passages: Sequence[Result], first: Sequence[Reading], window_tokens: int
) -> tuple[dict[str, Terms], dict[str, list[str]]]:
    """By field: its terms after both readings, and why any of the text gave no verdict on it."""
    row, fields = reader.row, reader.request.fields
    found = {field.name: gathered(field, first) for field in fields}
    unread = {field.name: missed(field, first) for field in fields}

    unsettled = await CHECKING.run(lambda: {field.name: _unsettled(field, first, row) for field in fields})
    wanted = await CHECKING.run(lambda: {name: _excerpts(own, passages) for name, own in unsettled.items()})

    async def read(reader: ExcerptReader, excerpts: Sequence[Result]) -> None:
        window = Window(dict(enumerate(with_companions(excerpts), 1)), row.read)
        reading = await reader.read(window)
        passed_over = {}
        for field in reader.request.fields:
            second = gathered(field, [reading])
            covered, passed_over[field.name] = _compared(field, unsettled[field.name], second, window)
            found[field.name] = [each for each in found[field.name] if each not in covered] + second
            unread[field.name] += missed(field, [reading])
        for name, judged in (await reader.judged_again(passed_over, window)).items():
            overruled = [old for old, new in zip(passed_over[name], judged, strict=True) if new.contradicted]
            found[name] = [each for each in found[name] if each not in overruled]

    informed, batches = replace(reader, earlier=unsettled), _batches(fields, wanted, window_tokens)
    await asyncio.gather(*(read(informed.only(own), excerpts) for own, excerpts in batches))
    return await CHECKING.run(lambda: {name: _settled(own, row) for name, own in found.items()}), unread


def _unsettled(field: ExtractField, first: Sequence[Reading], row: RowDocuments) -> list[Candidate]:
    """The parts and the values in force, where there is a part or they differ. Not figures of one window."""
    candidates = gathered(field, first)
    parts = [each for each in candidates if each.rest is not None]
    current = settle([each for each in candidates if each.rest is None], row).current
    values = distinct(field, current)
    windows = sum(any(each in current for each in gathered(field, [reading])) for reading in first)
    differ = len(values) > 1 and (windows > 1 or not all(_is_quantity(field, value) for value in values))
    return [*parts, *current] if (parts or differ) and not any(each.turns_on_us for each in current) else []


def _excerpts(candidates: Sequence[Candidate], passages: Sequence[Result]) -> list[Result]:
    """Those that they quote, and those in which the rest of a part is said to stand."""
    quoted = [quote.source for each in candidates for quote in each.quotes]
    found = [next((passage for passage in passages if holds(passage, source)), source) for source in quoted]
    names = dict.fromkeys(name.strip() for each in candidates for name in (each.rest or "").split(";")[:_MOST_NAMES])
    return _once([*found, *(each for name in names if name for each in _named(name, passages)[:_PASSAGES_PER_NAME])])


def _named(name: str, passages: Sequence[Result]) -> list[Result]:
    """Those of the clause with that number, or else those that define that term, or else those that use it."""
    numbers = [number for reference in references(name) for number in reference.numbers] or [name]
    clause = [each for each in passages if any(lies_in(own, number) for own in each.clauses for number in numbers)]
    term = root(" ".join(name.strip("\"“”'").casefold().split()))
    using = [each for each in passages if term in " ".join(each.text.casefold().split())]
    defining = [each for each in using if any(root(own.term.casefold()) == term for own in definitions(each.text))]
    return clause or defining or using


def _batches(
    fields: Sequence[ExtractField], wanted: Mapping[str, list[Result]], window_tokens: int
) -> Iterator[tuple[list[ExtractField], list[Result]]]:
    """Fields share a call while their passages fit in a window. Those of one field are never split over two."""

    def fit(excerpts: Sequence[Result]) -> bool:
        return sum(map(prompt_size, excerpts)) <= window_tokens

    batch: list[ExtractField] = []
    shown: list[Result] = []
    for field in (each for each in fields if wanted[each.name]):
        own = wanted[field.name][:_FEWEST_PASSAGES]
        for passage in wanted[field.name][_FEWEST_PASSAGES:]:
            own += [passage] if fit([*own, passage]) else []
        if batch and not fit(_once([*shown, *own])):
            yield batch, sorted(shown, key=place)
            batch, shown = [], []
        batch, shown = [*batch, field], _once([*shown, *own])
    if batch:
        yield batch, sorted(shown, key=place)


def _once(passages: Iterable[Result]) -> list[Result]:
    return list({place(each): each for each in passages}.values())


def _compared(
    field: ExtractField, first: Sequence[Candidate], second: Sequence[Candidate], window: Window
) -> tuple[list[Candidate], list[Candidate]]:
    """The first values that the second reading takes in, and those that it passes over for another of their document.

    The latter stand unless the judge overrules them too, so no side of a conflict is lost on one model's silence.
    """
    sound = [each for each in second if each.value is not None and not each.problem]
    valued = [each for each in first if each.value is not None and each.rest is None]
    covered = [old for old in valued if any(_covers(field, new, old) for new in sound)]
    documents = {each.words.place[:2] for each in sound}
    others = (each for each in valued if each not in covered and each.words.place[:2] in documents)
    differing = (each for each in others if len(distinct(field, [each, *sound])) > len(distinct(field, sound)))
    return covered, [each for each in differing if all(map(window.number_of, each.quotes))]


def _settled(candidates: Sequence[Candidate], row: RowDocuments) -> Terms:
    """Parts count only where nothing else is in force, and then keep the field from being absent."""
    whole = [each for each in candidates if each.rest is None]
    parts = [replace(each, value=None, fault=_UNSETTLED) for each in candidates if each.rest is not None]
    terms = settle(whole, row)
    return settle([*whole, *parts], row) if parts and not terms.current else terms


def _covers(field: ExtractField, new: Candidate, old: Candidate) -> bool:
    """The model may say that two wordings are one answer, but not that two figures are."""
    if old.value is None or new.value is None:
        return False
    if _is_quantity(field, old.value) and _is_quantity(field, new.value) and not agree(field, old.value, new.value):
        return False
    collection, document_id, _, start, end = old.words.place
    return any(each.source.collection == collection and each.overlaps(document_id, start, end) for each in new.quotes)


def _is_quantity(field: ExtractField, term: Term) -> bool:
    return field.type not in ("text", "boolean", "enum") and not isinstance(term, Words)
