"""The answer without a model: the sentences of the best passages that bear most on the question, quoted."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from dossier.answerer import changes
from dossier.answerer.answers.bearing import bears_on
from dossier.answerer.answers.composition import Composition, Ending
from dossier.answerer.answers.relevance import relevant_quotes
from dossier.answerer.checks.recognition import check_verbatim
from dossier.answerer.checks.verdict import VERBATIM, Quote, Statement, Verdict
from dossier.api.facts import Change
from dossier.api.retrieve import ChunkRef, RetrieveResponse
from dossier.text.sentences import sentence_around
from dossier.text.words import terms

_PREFACE = "No answer model took part. These are the closest passages, quoted:"
_NEAREST = 3
_CHANGE_CHARACTERS = 1_000


def write_extractive(
    question: str, query: str, retrieval: RetrieveResponse, composition: Composition, least_score: float
) -> Ending:
    """`query` is the question with what it refers to, where it follows another."""
    results = retrieval.results
    asked = dict.fromkeys(terms(query), 0.5) | dict.fromkeys(terms(question), 1.0)
    quotes = _merged(relevant_quotes(asked, results)) if bears_on(query, retrieval, least_score) else []
    if not quotes:
        return Ending(results, extractive=True, nearest=tuple(results[:_NEAREST]))
    following = [changes.later_changes(quote, results) for quote in quotes]
    previous = None
    for quote, later in zip(quotes, following, strict=True):
        # An instruction that is shown below its clause is not shown again by itself.
        if any(changes.lies_in(quote, change) for others in following if others is not later for change in others):
            continue
        heading = label(quote.source)
        lead = ("" if previous else _PREFACE) + ("" if heading == previous else f"\n\n{heading}") + "\n- "
        composition.add(_quoted(Statement(_superseded(quote) + _readable(quote), lead=lead), quote))
        for verdict in _changes(quote, later):
            composition.add(verdict)
        previous = heading
    return Ending(results, extractive=True)


def _changes(quote: Quote, later: Sequence[Change]) -> Iterator[Verdict]:
    for change in later:
        source = changes.as_passage(change, quote.source)
        _, end = sentence_around(source.text, 0, min(len(source.text), _CHANGE_CHARACTERS))
        words = Quote(source, 0, end)
        text = f"{_plain(changes.described(change))}: {_plain(words.text)}{' …' if source.text[end:].strip() else ''}"
        yield _quoted(Statement(text, lead="\n  - "), words)


def _quoted(statement: Statement, quote: Quote) -> Verdict:
    return Verdict(statement, (quote,), ruling=VERBATIM).with_remarks(check_verbatim([quote]))


def _superseded(quote: Quote) -> str:
    successor = quote.source.superseded_by
    return f"(Superseded by {_plain(successor.document_id)}) " if successor else ""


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


def label(source: ChunkRef) -> str:
    name = source.title or source.document_id
    # A last part that lists several clauses says less than the quote's own number does.
    section = " > ".join(part for part in (source.section or "").split(" > ") if part != name and "; " not in part)
    return _plain(", ".join(filter(None, (name, section, f"page {source.page}" if source.page else None))))


def _readable(quote: Quote) -> str:
    """A table's row is shown with the names of its columns."""
    text, source = _plain(quote.text), quote.source
    if not (text.startswith("|") and "\n" not in quote.text):
        return text
    *lines, _ = source.text[: quote.start].split("\n")
    rows = list(takewhile(lambda line: line.startswith("|"), reversed(lines)))
    header = source.context if source.context and len(rows) in (0, len(lines)) else "".join(rows[-1:])
    names, cells = _cells(header), _cells(text)
    if len(names) != len(cells):
        return text
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell)


def _cells(row: str) -> list[str]:
    return [_plain(cell) for cell in re.split(r"(?<!\\)\|", row.partition("\n")[0].strip())[1:-1]]


def _plain(text: str) -> str:
    """For display: without Markdown's links and emphasis, and with nothing that looks like a citation's marker."""
    text = re.sub(r"\[([^\[\]]{1,200})\]\([^()\s]{1,500}\)", r"\1", text)
    text = re.sub(r"(?<!\*)\*\*(?!\*)|</?span\b[^<>]{0,200}>", "", text)
    return " ".join(re.sub(r"\[(\d+)\]", r"(\1)", text).split())
