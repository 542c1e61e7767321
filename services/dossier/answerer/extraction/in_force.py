"""Sort a field's candidates into those in force and those that an amendment or a later version has overtaken.

The model points at every value that it sees. Which of them holds is decided here, by the days of the retriever's
wordings and documents.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from dossier.answerer.checks.in_force import describe_wording, one_day, out_of_force, wordings_of
from dossier.answerer.checks.verdict import Doubt, Failure, Quote
from dossier.answerer.evidence.sources import as_passage, changes_of, describe_validity
from dossier.answerer.extraction.candidates import Candidate
from dossier.answerer.extraction.grouping import Name, RowDocuments, name_of, targets
from dossier.api.documents import Document
from dossier.api.facts import AMENDMENT_DRAFT, AMENDMENT_UNPLACED, Change, Edit, Wording

_DAY = timedelta(days=1)


@dataclass
class Terms:
    current: list[Candidate] = field(default_factory=list)
    earlier: list[Candidate] = field(default_factory=list)
    drafts: list[Candidate] = field(default_factory=list)
    contradicted: list[Candidate] = field(default_factory=list)
    ended: str | None = None
    """What took an earlier value away."""
    doubts: list[Doubt] = field(default_factory=list)


def since(candidate: Candidate, day: date) -> date | None:
    """The latest day, up to `day`, on which its words came into force."""
    own = wordings_of(candidate.words)
    last_days = {each.last_day for each in own}
    firsts = [each.first_day for each in own if each.first_day and each.first_day - _DAY not in last_days]
    return max((first for first in firsts if first <= day), default=candidate.words.source.effective_date)


def settle(candidates: Sequence[Candidate], row: RowDocuments) -> Terms:
    terms, today = Terms(), one_day(row.as_of)
    is_agreed = not all(each.validity.draft for each in row.documents)
    for each in candidates:
        if each.contradicted:
            terms.contradicted.append(each)
        elif not each.quotes:
            terms.current.append(each)
        elif is_agreed and each.words.source.validity.draft:
            terms.drafts.append(each)
        elif ended := _why_ended(each, row):
            terms.earlier.append(each)
            terms.ended = ended
        elif row.is_yet_to_come or not (lapsed := out_of_force(wordings_of(each.words), today)):
            terms.current.append(each)
        elif past := [own for own in lapsed if own.ended_by or (own.first_day or date.min) <= row.as_of]:
            terms.earlier.append(each)
            terms.ended = describe_wording(past[-1], today)
    for each in terms.earlier:
        terms.current += () if _why_ended(each, row) else _unread_successor(each, terms.current, row.as_of)
    _drop_recitals(terms, row)
    _let_amendments_prevail(terms, row)
    _drop_recitals(terms, row)
    dated = [each for each in terms.current if each.quotes]
    terms.doubts += [Doubt("terms_in_doubt", doubt) for each in dated for doubt in _wording_doubts(each, row.as_of)]
    terms.doubts += _document_doubts([_document(each, row) for each in dated] or row.documents, row)
    return terms


def _document(candidate: Candidate, row: RowDocuments) -> Document:
    source = candidate.words.source
    return row.scope[source.collection, source.document_id]


def _contracts(document: Document, row: RowDocuments) -> list[Document]:
    """Those of the row that it changes, or else itself."""
    return [row.to_read[name] for name in sorted(targets(document) & row.to_read.keys())] or [document]


def _why_ended(candidate: Candidate, row: RowDocuments) -> str | None:
    """A later version of the same row has taken its place, or it is an amendment that its contract has outlasted."""
    document = _document(candidate, row)
    if document.superseded_by and (document.collection, document.superseded_by.document_id) in row.to_read:
        return f"{document.id} was superseded by {document.superseded_by.document_id}."
    last = document.validity.last_day or date.max
    if last < row.as_of and all(last < (each.validity.last_day or date.max) for each in _contracts(document, row)):
        return f"{document.id} {describe_validity(document.validity, row.as_of)}."
    return None


def _unread_successor(earlier: Candidate, current: Sequence[Candidate], day: date) -> list[Candidate]:
    """Its clause has other words now, and none of them was pointed at. Only a deletion leaves the field absent."""
    source, own = earlier.words.source, wordings_of(earlier.words)
    line = [each for each in source.wordings if each in own or (each.clause and each.clause == own[0].clause)]
    for wording in line:
        line += [each for each in source.wordings if each not in line and is_made_by(each, wording.ended_by)]
    holding = [each for each in line if each.includes(day) and each.text]
    pointed = (quote for each in current for quote in each.quotes if quote.source.collection == source.collection)
    if not holding or any(quote.overlaps(x.document_id, x.start, x.end) for quote in pointed for x in holding):
        return []
    changes = [change for change in changes_of(source) if any(is_made_by(each, change) for each in holding)]
    quotes = tuple(Quote(as_passage(change, source), 0, len(change.text)) for change in changes)
    why = describe_wording(out_of_force(own, one_day(day))[-1], one_day(day))
    return [Candidate(quotes, fault=Failure("outdated", f"{why} No value was read from the words in force."))]


def is_made_by(wording: Wording, change: Change | None) -> bool:
    return bool(change and (change.document_id, change.start) == (wording.document_id, wording.start))


def _drop_recitals(terms: Terms, row: RowDocuments) -> None:
    """An amendment that gives both an earlier value and another is changing the one into the other."""
    earlier = [each.value for each in terms.earlier]
    valued = [(each, _document(each, row)) for each in terms.current if each.value is not None]
    for each, document in valued:
        gives_another = any(own is document and other.value not in earlier for other, own in valued)
        if each.value in earlier and targets(document) and gives_another and not wordings_of(each.words):
            terms.current.remove(each)


def _let_amendments_prevail(terms: Terms, row: RowDocuments) -> None:
    """An amendment's value overtakes an older one, where the retriever could not tell which words it changes."""
    valued = [each for each in terms.current if each.value is not None]
    for new in sorted(valued, key=lambda each: since(each, row.as_of) or date.min, reverse=True):
        amendment = _document(new, row)
        adds = any(edit.action == "add" for edit in edits_of(new.words, row))
        if new not in terms.current or not targets(amendment) or adds or any(_wording_doubts(new, row.as_of)):
            continue
        marks = (mark for each in (*valued, *terms.earlier) for mark in changes_of(each.words.source))
        is_placed = any(new.words.overlaps(mark.document_id, mark.start, mark.end) for mark in marks)
        for old in valued:
            if old not in terms.current or old.value == new.value or not _precedes(_document(old, row), amendment):
                continue
            changes_it = any(own in old.words.source.wordings for own in wordings_of(new.words))
            if not is_placed:
                reason = f"{amendment.id} names no clause for it. Its value is taken as the later one."
                terms.doubts.append(Doubt(AMENDMENT_UNPLACED, reason))
            if not is_placed or (changes_it and any(_wording_doubts(old, row.as_of))):
                terms.current.remove(old)
                terms.earlier.append(old)


def _precedes(document: Document, amendment: Document) -> bool:
    is_older = (document.effective_date or date.max) < (amendment.effective_date or date.min)
    return name_of(document) in targets(amendment) or (is_older and bool(targets(document) & targets(amendment)))


def edits_of(words: Quote, row: RowDocuments) -> list[Edit]:
    """The instructions that these words of an amendment are part of."""
    document = row.scope[words.source.collection, words.source.document_id]
    return [
        edit for link in document.links for edit in link.changes if words.overlaps(document.id, edit.start, edit.end)
    ]


def _wording_doubts(candidate: Candidate, day: date) -> Iterator[str]:
    return (each.doubt for each in wordings_of(candidate.words) if each.doubt and each.includes(day))


def _document_doubts(documents: Sequence[Document], row: RowDocuments) -> Iterator[Doubt]:
    """Of the contracts that gave the value, or of the row's own where none did."""
    contracts: dict[Name, Document] = {name_of(each): each for own in documents for each in _contracts(own, row)}
    lapsed = {each.id: describe_validity(each.validity, row.as_of) for each in contracts.values()}
    if row.successor:
        yield Doubt("superseded", f"The document is superseded by {row.successor}.")
    elif all(lapsed.values()):
        yield from (Doubt("not_in_force", f"{name} {status}.") for name, status in lapsed.items())
    yield from (Doubt(each.code, each.message) for each in row.warnings if each.code != AMENDMENT_DRAFT)
    notices = (each for each in row.to_read.values() if not each.validity.draft)
    for ended in {link.document_id for each in notices for link in each.links if link.kind == "terminates"}:
        if any(each.id == ended and each.validity.last_day is None for each in contracts.values()):
            yield Doubt("not_in_force", f"{ended} may have ended: its termination has no sure day.")
