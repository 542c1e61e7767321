"""What a quote means where it stands: its whole sentence, the list that it is part of, and the exception after it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dossier.answerer.checks.verdict import Quote
from dossier.answerer.values import read_values, with_header
from dossier.answerer.values.tables import TableCell, Tables, counts_things
from dossier.api.retrieve import Result
from dossier.text.clauses import references
from dossier.text.sentences import sentence_around
from dossier.text.words import terms

_ITEM = re.compile(r"[-*+•]\s|\(?(?:[a-zA-Z]|[ivx]{2,4}|\d{1,2})\)|(?:[a-z]|\d{1,2})\.\s|[a-z]")
_LEAD_IN = re.compile(r":[ \t*]*+\n")
_NUMBER = r"(?:\d++(?:\.\d++)++\.?\s++|\d{1,3}\.\s++|\(\w{1,4}\)\s++|[-*+•]\s++)"
_NEXT = re.compile(rf"\s*+{_NUMBER}?")
_THE_RULE = r"(?:the (?:foregoing|above|preceding)|this|these|that|such|sections?|clauses?|paragraphs?|articles?)\b"
_EXCEPTS = re.compile(
    r"(?:provided|however|but|nevertheless|nonetheless|the only exception|exceptions?)\b"
    r"|notwithstanding the (?:foregoing|above|preceding)"
    rf"|{_THE_RULE}.{{0,120}}?(?:\bnot|n['’]t) (?:apply|extend|prevent|restrict|prohibit|cover)",
    re.I,
)
_MOST_ROWS = 4
_MOST_REFERENCES = 3
_LONGEST_ASIDE = 400


@dataclass(frozen=True)
class Premise:
    """Each part is in plain words on one line, and may be empty."""

    sentence: str
    lead_in: str = ""
    exception: str = ""
    setting: str = ""
    """What a reader would have seen on the way: the heading and the sentence before."""
    cited: tuple[tuple[int, str], ...] = ()
    """The clauses that the sentence cites, each with its place there."""

    @property
    def text(self) -> str:
        return " ".join(filter(None, (self.lead_in, self.sentence, self.exception)))

    @property
    def explained(self) -> str:
        """ "Section 8.2 does not apply to fraud" says nothing of a cap without the words of 8.2.

        They stand in brackets in the sentence. Set beside it, they would be read as a rule with no exception.
        """
        sentence = self.sentence
        for place, words in sorted(self.cited, reverse=True):
            sentence = f"{sentence[:place]} ({words}){sentence[place:]}"
        return replace(self, sentence=sentence).text


def premise_of(quote: Quote, claim: str, sources: Iterable[Result]) -> Premise:
    source, text = quote.source, quote.source.text
    heading = (source.section or "").rpartition(" > ")[2]
    heading = "" if "; " in heading else re.sub(r"^[\d.]++\s", "", heading)
    if rows := _rows(quote):
        caption = plain(rows[0].caption)
        return Premise(" ".join(map(_spelt_out, _nearest(rows, claim))), setting=_joined([heading, caption]))
    start, end = sentence_around(text, quote.start, quote.end)
    sentence, lead_in = plain(text[start:end]), _lead_in(text, start)
    above = len(text[:start].rstrip())
    before = plain(text[slice(*sentence_around(text, above - 1, above))]) if above and not lead_in else ""
    cited = tuple(_cited(sentence, source, sources))
    before = "" if any(words in before for _, words in cited) else before[-_LONGEST_ASIDE:]
    return Premise(sentence, lead_in, _exception(text, end), _joined([heading, before]), cited)


def plain(text: str) -> str:
    words = " ".join(re.sub(r"\*\*|`|(?m:^#++ )", "", text).split())
    return words.lower().capitalize() if words.isupper() else words


def _joined(parts: Iterable[str]) -> str:
    return " ".join(part if part[-1] in ".:;" else f"{part}." for part in dict.fromkeys(parts) if part)


def _lead_in(text: str, start: int) -> str:
    """ "The Supplier shall not:" gives each item below it its meaning."""
    colons = list(_LEAD_IN.finditer(text, 0, start))
    if not (colons and (_ITEM.match(text, start) or not text[colons[-1].end() : start].strip())):
        return ""
    colon = colons[-1].start()
    return plain(text[slice(*sentence_around(text, max(colon - 1, 0), colon + 1))])


def _exception(text: str, end: int) -> str:
    following = _sentence_after(text, end)
    return following if _EXCEPTS.match(following) else ""


def _sentence_after(text: str, position: int) -> str:
    """Without its clause number."""
    opening = _NEXT.match(text, position)
    assert opening, "every part of the pattern is optional"
    return plain(text[opening.end() : sentence_around(text, opening.end(), opening.end() + 1)[1]])


def _cited(sentence: str, source: Result, sources: Iterable[Result]) -> Iterator[tuple[int, str]]:
    """The words of each clause that it cites, with the place just after that clause's number."""
    same = [
        each.text for each in sources if (each.collection, each.document_id) == (source.collection, source.document_id)
    ]
    numbers = [(reference, number) for reference in references(sentence) for number in reference.numbers]
    for reference, number in numbers[:_MOST_REFERENCES]:
        opening = re.compile(rf"(?m)^[ \t#*]*+{re.escape(number)}\.?[ \t]")
        written = re.compile(rf"(?<![\d.]){re.escape(number)}(?!\.?\d)").search(
            sentence, reference.start, reference.end
        )
        for text, found in ((text, found) for text in same if (found := opening.search(text))):
            words = _sentence_after(text, found.end())[:_LONGEST_ASIDE].rstrip(".")
            yield (written.end() if written else reference.end), words
            break


def _rows(quote: Quote) -> list[TableCell]:
    """A cell of each row, where the quote lies in a table."""
    text = quote.source.text
    tables = Tables(text, [quote.source.context or ""])
    lines = [quote.start, *(quote.start + gap.end() for gap in re.finditer(r"\n(?=.)", quote.text))]
    if any(
        tables.headers(line) is None for line in lines if text[line:].partition("\n")[0].strip() and line != lines[0]
    ):
        return []
    return [cell for line in lines if (cell := tables.cell(line))]


def _nearest(rows: Sequence[TableCell], claim: str) -> Sequence[TableCell]:
    """The model reads a few rows well, and a long table badly."""
    said = set(terms(claim))
    return sorted(rows, key=lambda cell: -len(said & set(terms(" ".join(cell.row)))))[:_MOST_ROWS]


def _spelt_out(cell: TableCell) -> str:
    """ "Planner seat: the quantity is 40; the price per year is EUR 1,200." """

    def entry(heading: str, text: str) -> str:
        match read_values(text):
            case [value] if value.text == text and value.unit is None and not counts_things(heading):
                text = f"{text} {with_header(value, heading, cell.caption).unit or ''}".strip()
        return f"the {heading} is {text}" if heading else text

    columns = zip([*cell.header, *[""] * len(cell.row)], cell.row, strict=False)
    return plain(f"For {cell.label}, {'; '.join(entry(*each) for each in columns if each[1] not in ('', cell.label))}.")
