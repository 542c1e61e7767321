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

    def plan() -> list[tuple[list[ExtractField], list[Result]]]:
        wanted = {field.name: _excerpts(field, gathered(field, first), passages, row) for field in fields}
        return list(_batches(fields, wanted, window_tokens))

    async def read(own: Sequence[ExtractField], excerpts: Sequence[Result]) -> dict[str, list[Reading]]:
        reading = await reader.only(own).read(Window(dict(enumerate(with_companions(excerpts), 1)), row.read))
        return {field.name: [reading] for field in own}

    batches = await asyncio.gather(*(read(*batch) for batch in await CHECKING.run(plan)))
    second = {name: readings for batch in batches for name, readings in batch.items()}
    terms = await CHECKING.run(
        lambda: {
            each.name: _merged(each, gathered(each, first), gathered(each, second.get(each.name, ())), row)
            for each in fields
        }
    )
    return terms, {each.name: missed(each, (*first, *second.get(each.name, ()))) for each in fields}


def _excerpts(
    field: ExtractField, candidates: Sequence[Candidate], passages: Sequence[Result], row: RowDocuments
) -> list[Result]:
    """The passages to read side by side. There are none where code can tell whether the values agree."""
    parts = [each for each in candidates if each.rest is not None]
    current = settle([each for each in candidates if each.rest is None], row).current
    values = distinct(field, current)
    in_words = not all(_is_quantity(field, value) for value in values)
    if any(each.turns_on_us for each in current) or not (parts or (in_words and len(values) > 1)):
        return []
    quoted = [quote.source for each in (*parts, *current) for quote in each.quotes]
    found = [next((passage for passage in passages if holds(passage, source)), source) for source in quoted]
    names = dict.fromkeys(name.strip() for each in parts for name in (each.rest or "").split(";")[:_MOST_NAMES])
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


def _merged(field: ExtractField, first: Sequence[Candidate], second: Sequence[Candidate], row: RowDocuments) -> Terms:
    """A first value stands unless the second reading cites its words, so no side of a conflict is lost in silence."""
    sound = [each for each in second if each.quotes and not each.problem]
    whole = [each for each in first if each.rest is None]
    current = settle(whole, row).current if sound else []
    kept = [each for each in whole if not (each in current and any(_covers(field, other, each) for other in sound))]
    terms = settle([*kept, *second], row)
    if not terms.current and (parts := [each for each in first if each.rest is not None]):
        return settle([*kept, *second, *(replace(each, value=None, fault=_UNSETTLED) for each in parts)], row)
    return terms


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
