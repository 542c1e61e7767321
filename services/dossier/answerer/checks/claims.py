"""Check one claim against its sources."""

import re
from collections.abc import Mapping, Sequence

from dossier.answerer.changes import amended_sentences, dates_of
from dossier.answerer.checks.borrowed import check_borrowed
from dossier.answerer.checks.figures import check_figures
from dossier.answerer.checks.quotes import find_quote
from dossier.answerer.checks.recognition import check_recognition
from dossier.answerer.checks.statements import Cite, Statement
from dossier.answerer.checks.sums import check_sums
from dossier.answerer.checks.verdict import Doubt, Failure, Quote, Verdict
from dossier.answerer.evidence.tags import unescape
from dossier.answerer.values import Evidence, read_values
from dossier.api.retrieve import Result
from dossier.text.negation import asserts_absence, denies, is_negative
from dossier.text.words import terms

_EDGE_PUNCTUATION = " \"'“”‘’«».,;…"


def check_claim(statement: Statement, sources: Mapping[int, Result], given: Sequence[str] = ()) -> Verdict:
    """`given` are the user's own words, whose values a claim may repeat."""
    if not statement.cites:
        return Verdict(statement, (), _uncited(statement.text))
    located = [locate(cite, sources) for cite in statement.cites]
    quotes = tuple({quote.place: quote for quote in located if isinstance(quote, Quote)}.values())
    # A cite that says nothing is as good as none, which matters only where there is no other.
    failures = [each for each in located if isinstance(each, Failure) and not (quotes and each.problem == "uncited")]
    # With a quote missing, a value that is missing too says nothing new.
    return Verdict(statement, quotes).with_findings(failures or _unsupported(statement, quotes, sources, given))


def locate(cite: Cite, sources: Mapping[int, Result]) -> Quote | Failure:
    if cite.source is None or cite.source not in sources:
        return Failure("unknown_source", f"There is no source {cite.source or 'without a number'}.")
    source, plain = sources[cite.source], unescape(cite.quote)
    # The source was escaped in the prompt. Models also add quotation marks, or end a quote with a full stop.
    for wording in dict.fromkeys((plain, cite.quote, plain.strip(_EDGE_PUNCTUATION))):
        if place := find_quote(wording, source.text):
            return _saying_something(Quote(source, *place))
    words = plain[:300]
    return Failure("quote_not_found", f'Source {cite.source} does not hold the exact words "{words}".', words)


def _saying_something(quote: Quote) -> Quote | Failure:
    """Words such as "the" or "shall not" stand in any text. They count only as a whole entry, such as a cell's "No"."""
    if terms(quote.text) or read_values(quote.text):
        return quote
    words = re.escape(quote.text.strip("|*_. "))
    if entry := re.search(rf"(?m)(?:^|[|:?])[ \t*_]*+({words})[ \t*_]*+(?:[|.]|$)", quote.source.text):
        return Quote(quote.source, *entry.span(1))
    return Failure("uncited", f'The quote "{quote.text[:300]}" shows nothing. Quote the words that make the point.')


def _doubt(evidence: Evidence) -> str:
    for value in (value for value in evidence.values if value.rival is not None):
        return f" The source's words and digits disagree, {value.amount:f} against {value.rival:f}: give both."
    return ""


def _surroundings(source: Result) -> list[str]:
    texts = source.title or source.document_id, source.section, source.context, *map(str, dates_of(source))
    return [text for text in texts if text]


def _uncited(text: str) -> tuple[Failure, ...]:
    uncited = Failure("uncited", "It has no cite.")
    absence = Failure("unsupported_absence", "It says that something is not so, and no quote says that.")
    if asserts_absence(text):
        return (absence,)
    return (uncited, absence) if is_negative(text) else (uncited,)


def _unsupported(
    statement: Statement, quotes: Sequence[Quote], sources: Mapping[int, Result], given: Sequence[str]
) -> list[Failure | Doubt]:
    around = dict.fromkeys(text for quote in quotes for text in _surroundings(quote.source))
    places = [(quote.source.text, quote.start, quote.end) for quote in quotes]
    places += [(text, 0, len(text)) for text in amended_sentences(quotes, list(sources.values()))]
    evidence, claim = Evidence(places, around), statement.text
    failures: list[Failure | Doubt] = [
        Failure(
            "value_not_in_quote",
            f'The value "{value.text}" does not stand whole in its quotes.{_doubt(evidence)}',
            value.text,
        )
        for value in evidence.lacks(claim, statement.derived, given)
    ]
    if not failures:
        has_versions = any(quote.source.family_id for quote in quotes)
        failures += check_borrowed(claim, evidence.lacks(claim, statement.derived), evidence, has_versions=has_versions)
        failures += [*check_figures(claim, evidence), *check_sums(statement, evidence, given)]
        failures += check_recognition(claim, quotes)
    if asserts_absence(statement.text) and not any(denies(quote.text, statement.text) for quote in quotes):
        failures.append(Failure("unsupported_absence", "It says that the documents lack something. No quote says so."))
    if statement.conflict and len(quotes) < 2:
        failures.append(Failure("uncited", "A conflict needs a cite for each side."))
    return failures
