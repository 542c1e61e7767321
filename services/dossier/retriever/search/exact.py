"""Identifiers, amounts, clause numbers and unspaced words, which models take for their near neighbours."""

import re

from dossier.retriever.index.chunk import Chunk
from dossier.retriever.index.terms import analyzer, fold, phrases, terms
from dossier.text.clauses import CLAUSE_NUMBER

_CLAUSE = re.compile(rf"(?<![\w.$€£-])(?=\w{{1,3}}[.(][\w]){CLAUSE_NUMBER}(?!\w)")
# A line that opens "Section 4.1" only mentions it where a sentence runs into those words, or on from them.
_LINE_START = r"(?m)(?:^[#* \t]{0,40}|(?<![a-z,]\n)^[#* \t]{0,40}(?i:section|clause|article|§) ?)"
_NO_SENTENCE = r"(?![,)]| [a-z]{2})"
_AMOUNT = re.compile(r"(?!(?:1[5-9]|20)\d\d$)\d{4,}")
"""Not a year."""
_MOST_LITERALS = 16


class Literals:
    """What a query wrote as one piece, and means to the letter."""

    def __init__(self, query: str) -> None:
        self._analyze = analyzer().analyze
        runs = [run for run in phrases(query) if not all(term.isascii() and term.isalpha() for term in run)]
        words, joined = set(terms(query)), {term for run in runs for term in run}
        runs += [[term] for term in sorted(words - joined) if _AMOUNT.fullmatch(term)]
        self._runs = [f" {' '.join(run)} " for run in runs[:_MOST_LITERALS]]
        self._clauses = _CLAUSE.findall(query)[:_MOST_LITERALS]
        self._share = len(words & {term for run in runs for term in run}) / max(1, len(words))

    def match(self, chunk: Chunk) -> float:
        """How much of the query the chunk holds to the letter: up to 1, and up to 2 more for being a named clause."""
        if not self._runs:
            return 0.0
        text = f" {' '.join(self._analyze(fold(chunk.indexed_text)))} "
        quoted = sum(run in text for run in self._runs) / len(self._runs)
        return self._share * (quoted + 2 * any(is_clause(chunk, number) for number in self._clauses))


def is_clause(chunk: Chunk, number: str) -> bool:
    """Whether the chunk holds the clause itself, and not a mention. `12.3` and its `(b)` may stand apart."""
    head, *items = re.split(r" ?\(", number.replace(")", ""))
    outline = re.sub(r" > |; | … ", "\n\n", chunk.section or "")
    text = f"{outline}\n\n{chunk.text}"
    opening = rf"{_LINE_START}(?i:{re.escape(head)})(?!\w|\.\d)"
    if not items:
        return bool(re.search(f"{opening}{_NO_SENTENCE}", text))
    item = re.escape(items[0])
    return bool(
        re.search(rf"{opening}\.? ?\({item}\){_NO_SENTENCE}", text)
        or (re.search(rf"{opening}(?!\(){_NO_SENTENCE}", text) and re.search(rf"\s\(?{item}[).]\s", text))
    )
