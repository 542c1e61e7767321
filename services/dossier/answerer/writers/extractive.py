"""The answer without a model: the sentences of the best passages that bear most on the question, quoted."""

import re
from collections.abc import Sequence

from dossier.answerer.checks.verdict import Quote, Verdict
from dossier.answerer.composition import Composition
from dossier.answerer.markup.statements import Statement
from dossier.answerer.writers.ending import Ending
from dossier.answerer.writers.relevance import relevant_quotes
from dossier.api.retrieve import Result
from dossier.text.words import terms

_PREFACE = "No answer model took part. These are the closest passages, quoted:"


def write_extractive(question: str, query: str, results: Sequence[Result], composition: Composition) -> Ending:
    """`query` is the question with what it refers to, where it follows another."""
    asked = dict.fromkeys(terms(query), 0.5) | dict.fromkeys(terms(question), 1.0)
    previous = None
    for quote in _merged(relevant_quotes(asked, results)):
        label = _label(quote.source)
        lead = ("" if previous else _PREFACE) + ("" if label == previous else f"\n\n{label}") + "\n- "
        composition.add(Verdict(Statement(_readable(quote), lead=lead), (quote,)))
        previous = label
    return Ending(len(results), extractive=True)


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


def _label(source: Result) -> str:
    name = source.title or source.document_id
    # A last part that lists several clauses says less than the quote's own number does.
    section = " > ".join(part for part in (source.section or "").split(" > ") if part != name and "; " not in part)
    return _plain(", ".join(filter(None, (name, section, f"page {source.page}" if source.page else None))))


def _readable(quote: Quote) -> str:
    """A table's row is shown with the names of its columns."""
    text, source = _plain(quote.text), quote.source
    if not (text.startswith("|") and "\n" not in quote.text):
        return text
    table = re.search(r"(?m)^(\|.*)\n(?:\|.*\n)*\Z", source.text[: quote.start])
    header = source.context if source.context and (not table or table.start() == 0) else table and table[1]
    names, cells = _cells(header or ""), _cells(text)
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
