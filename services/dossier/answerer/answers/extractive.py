"""The answer without a model: the sentences that bear most on the question, each followed by what may change it."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from datetime import date

from dossier.answerer.answers.composition import Composition, Ending
from dossier.answerer.answers.relevance import bears_on, best_run, column_names, relevant_quotes, table_row
from dossier.answerer.checks.in_force import TermsInForce, one_day, out_of_force, wordings_of
from dossier.answerer.checks.recognition import check_verbatim
from dossier.answerer.checks.verdict import VERBATIM, Doubt, Quote, Statement, Verdict
from dossier.answerer.evidence.sources import (
    as_passage,
    changes_of,
    describe_change,
    describe_related,
    describe_validity,
)
from dossier.api.answer import AnswerRequest
from dossier.api.retrieve import ChunkRef, RetrieveResponse
from dossier.text.sentences import sentence_around
from dossier.text.words import terms

_PREFACE = "No answer model took part. These are the closest passages, quoted:"
_NEAREST = 3
_FOLLOWING_CHARACTERS = 1_000
_MOST_RELATED = 6


@dataclass(frozen=True)
class _Following:
    """Words of an amendment or a related document, which are shown below a quote."""

    introduction: str
    words: Quote
    is_related: bool = False


_Entry = tuple[Quote, list[_Following]]


def write_extractive(
    request: AnswerRequest, query: str, retrieval: RetrieveResponse, composition: Composition, least_score: float
) -> Ending:
    """`query` is the question with what it refers to, where it follows another."""
    results, day = retrieval.results, retrieval.as_of or date.today()
    asked = dict.fromkeys(terms(query), 0.5) | dict.fromkeys(terms(request.query), 1.0)
    bears = bears_on(query, retrieval, least_score)
    quotes = _merged(relevant_quotes(asked, results, spread=request.spread)) if bears else []
    if not quotes:
        return Ending(results, extractive=True, nearest=tuple(results[:_NEAREST]))
    verdicts = list(_verdicts(_entries(quotes, asked.keys()), day))
    in_force = TermsInForce("", day, [quote.source for each in verdicts for quote in each.quotes] + results, verdicts)
    for verdict in in_force.checked():
        # What is surely not in force is marked as that, which leaves nothing to doubt.
        doubts = (each for each in verdict.remarks if isinstance(each, Doubt) and each.code != "not_in_force")
        composition.add(replace(verdict, remarks=tuple(doubts)))
    for warning in in_force.warnings():
        composition.warn(warning.code, warning.message)
    return Ending(results, extractive=True, uncovered=request.spread and len(results) < retrieval.scope.chunks)


def label(source: ChunkRef) -> str:
    name = source.title or source.document_id
    section = " > ".join(part for part in (source.section or "").split(" > ") if part != name)
    return _plain(", ".join(filter(None, (name, section, f"page {source.page}" if source.page else None))))


def _merged(chosen: Sequence[Quote]) -> list[Quote]:
    """Neighbours on one line become one quote."""
    quotes: list[Quote] = []
    for quote in chosen:
        if (
            quotes
            and quotes[-1].source is quote.source
            and not quote.source.text[quotes[-1].end : quote.start].strip(" ")
        ):
            last = quotes.pop()
            quote = Quote(quote.source, last.start, max(last.end, quote.end))
        quotes.append(quote)
    return quotes


def _entries(quotes: Sequence[Quote], asked: Set[str]) -> list[_Entry]:
    """Words that are shown below another quote are not shown again by themselves."""
    entries = [(quote, list(_changes(quote))) for quote in quotes]
    # A related passage goes with a whole passage, so it follows the last quote of that.
    for quote, following in {quote.source.chunk_id: (quote, following) for quote, following in entries}.values():
        following += _related(quote, asked | set(terms(quote.text)))
    for entry in list(entries):
        hosts = (own for _, own in entries if own is not entry[1] and any(_repeats(entry[0], each) for each in own))
        if host := next(hosts, None):
            host += entry[1]
            entries = [each for each in entries if each is not entry]
    return entries


def _changes(quote: Quote) -> Iterator[_Following]:
    for change in changes_of(quote.source):
        if quote.overlaps(quote.source.document_id, change.target_start, change.target_end):
            source = as_passage(change, quote.source)
            _, end = sentence_around(source.text, 0, min(len(source.text), _FOLLOWING_CHARACTERS))
            yield _Following(describe_change(change), Quote(source, 0, end))


def _related(quote: Quote, wanted: Set[str]) -> Iterator[_Following]:
    for related in quote.source.related:
        words = best_run(as_passage(related, quote.source), wanted, _FOLLOWING_CHARACTERS)
        yield _Following(describe_related(related), words, is_related=True)


def _repeats(quote: Quote, following: _Following) -> bool:
    (*document, start, end), (*other, first, last) = quote.place, following.words.place
    # An instruction stands for its whole paragraph, and a related passage only for the words that are shown.
    return document == other and (
        first <= start and end <= last if following.is_related else first < end and start < last
    )


def _verdicts(entries: Sequence[_Entry], day: date) -> Iterator[Verdict]:
    previous, related = None, set[object]()
    for quote, following in entries:
        heading = label(quote.citation(0))
        lead = ("" if previous else _PREFACE) + ("" if heading == previous else f"\n\n{heading}") + "\n- "
        mark = _mark(quote, day)
        verdict = _quoted(Statement(mark + _readable(quote), lead=lead), quote)
        yield verdict if mark else verdict.with_remarks(_may_have_changed(quote))
        for each in {each.words.place: each for each in following}.values():
            words, text = each.words, each.words.source.text
            if each.is_related:
                if words.source.chunk_id in related or len(related) == _MOST_RELATED:
                    continue
                related.add(words.source.chunk_id)
            cut = f"{'… ' * bool(text[: words.start].strip())}{words.text}{' …' * bool(text[words.end :].strip())}"
            yield _quoted(Statement(_plain(f"{each.introduction}: {_mark(words, day)}{cut}"), lead="\n  - "), words)
        previous = heading


def _quoted(statement: Statement, quote: Quote) -> Verdict:
    return Verdict(statement, (quote,), ruling=VERBATIM).with_remarks(check_verbatim([quote]))


def _may_have_changed(quote: Quote) -> Iterator[Doubt]:
    """With no model to read a related passage, only the reader can tell."""
    if names := dict.fromkeys(each.document_id for each in quote.source.related if not each.validity.draft):
        yield Doubt("may_have_changed", f"It may have been changed by {', '.join(names)}.")


def _mark(quote: Quote, day: date) -> str:
    """For words that did not hold on that day. The answer's closing notes say more of their document."""
    source = quote.source
    if source.superseded_by:
        return f"(Superseded by {_plain(source.superseded_by.document_id)}) "
    if describe_validity(source.validity, day):
        return "(A draft, not in force) " if source.validity.draft else f"(Not in force on {day}) "
    return f"(Not in force as written on {day}) " if out_of_force(wordings_of(quote), one_day(day)) else ""


def _readable(quote: Quote) -> str:
    """A table's row is shown with the names of its columns."""
    row = table_row(quote)
    if row is None or len(names := column_names(row)) != len(row.row):
        return _plain(quote.text)
    cells = zip(names, row.row, strict=True)
    return _plain("; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell))


def _plain(text: str) -> str:
    """For display: without Markdown's links and emphasis, and with nothing that looks like a citation's marker."""
    text = re.sub(r"\[([^\[\]]{1,200})\]\([^()\s]{1,500}\)", r"\1", text)
    text = re.sub(r"(?<!\*)\*\*(?!\*)|</?span\b[^<>]{0,200}>", "", text)
    return " ".join(re.sub(r"\[(\d+)\]", r"(\1)", text).split())
