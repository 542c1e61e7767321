"""BM25 over chunks and titles, in tantivy.

The index lives in memory and is built at each start. So it can't be found damaged or behind the catalog, a write
waits for no second sync to disk, and no file keeps the words of a deleted document.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tantivy import Document, Index, Occur, Query, SchemaBuilder, Searcher

from dossier.retriever.corpus import terms
from dossier.retriever.corpus.records import Integers
from dossier.retriever.corpus.selection import Selection

PHRASE_BOOST = 2.0
MOST_REPEATS = 2
"""A word that a query repeats counts again, up to this many times."""
MOST_CLAUSES = 512
HEAP_BYTES_PER_THREAD = 64_000_000
WIDE_SHARE = 1 / 8
"""From this share of the index up, dropping hits outside the Scope is faster than telling tantivy the Scope."""

_SCHEMA = (
    SchemaBuilder()
    .add_integer_field("row", fast=True)
    .add_integer_field("document", indexed=True)
    .add_text_field("text", tokenizer_name="terms")
    .add_text_field("title", tokenizer_name="terms")
    .build()
)


@dataclass(frozen=True)
class LexicalView:
    """The index at one commit."""

    searcher: Searcher

    def search(
        self, field: str, text: str, selection: Selection, limit: int, excluded: Integers | Sequence[int] = ()
    ) -> list[tuple[int, float]]:
        """The best rows of `selection` with their scores. `field` is "text", or "title" for first chunks."""
        query = _query(field, text)
        if limit <= 0 or not selection.entries:
            return []
        share = len(selection.rows) / self.searcher.num_docs
        if share >= WIDE_SHARE:
            # An excluded row takes one place at most, however narrow the Scope.
            asked = len(excluded) + (limit if share == 1 else int(2 * limit / share))
            rows, scores = self._top(query, asked)
            kept = selection.holds(rows) & ~np.isin(rows, excluded)
            if len(rows) < asked or kept.sum() >= limit:
                return _ranked(rows[kept], scores[kept])[:limit]
        documents = Query.term_set_query(_SCHEMA, "document", selection.first_rows.tolist())
        within = Query.boolean_query([(Occur.Must, query), (Occur.Must, Query.const_score_query(documents, 0))])
        rows, scores = self._top(within, len(excluded) + limit)
        kept = ~np.isin(rows, excluded)
        return _ranked(rows[kept], scores[kept])[:limit]

    def idf(self, words: Iterable[str]) -> dict[str, float]:
        # Frequencies still count deleted chunks, until their segment is merged.
        total = self.searcher.num_docs
        counts = {word: min(total, self.searcher.doc_freq("text", word)) for word in words}
        return {word: math.log(1 + (total - count + 0.5) / (count + 0.5)) for word, count in counts.items()}

    def _top(self, query: Query, limit: int) -> tuple[Integers, NDArray[np.float64]]:
        hits = self.searcher.search(query, min(limit, self.searcher.num_docs + 1), count=False).hits
        rows = self.searcher.fast_field_values("row", [address for _, address in hits])
        return np.array(rows, np.int64), np.array([score for score, _ in hits])


class LexicalIndex:
    """For one thread at a time. Changes show in the next view."""

    def __init__(self, threads: int) -> None:
        self._index = Index(_SCHEMA)
        self._index.register_tokenizer("terms", terms.analyzer())
        self._index.config_reader("manual")
        self._writer = self._index.writer(HEAP_BYTES_PER_THREAD * threads, threads)

    def add(self, first_row: int, title: str | None, texts: Sequence[str]) -> None:
        for row, text in enumerate(texts, first_row):
            document = Document()
            document.add_integer("row", row)
            document.add_integer("document", first_row)
            document.add_text("text", terms.fold(text))
            if title and row == first_row:
                document.add_text("title", terms.fold(title))
            self._writer.add_document(document)

    def remove(self, first_row: int) -> None:
        self._writer.delete_documents_by_term("document", first_row)

    def commit(self) -> LexicalView:
        self._writer.commit()
        self._index.reload()
        return LexicalView(self._index.searcher())


def _query(field: str, text: str) -> Query:
    """Built from terms, since tantivy's parser refuses ordinary punctuation."""
    words = list(Counter(terms.terms(text)).items())[:MOST_CLAUSES]
    phrases = list(dict.fromkeys(map(tuple, terms.phrases(text))))[:MOST_CLAUSES]
    clauses = [
        Query.boost_query(Query.term_query(_SCHEMA, field, word, "freq"), min(count, MOST_REPEATS))
        for word, count in words
    ]
    clauses += [Query.boost_query(Query.phrase_query(_SCHEMA, field, list(run)), PHRASE_BOOST) for run in phrases]
    return Query.boolean_query([(Occur.Should, clause) for clause in clauses])


def _ranked(rows: Integers, scores: NDArray[np.float64]) -> list[tuple[int, float]]:
    """Ties go by row, so that the order does not depend on how tantivy has merged its segments."""
    order = np.lexsort((rows, -scores))
    return list(zip(rows[order].tolist(), scores[order].tolist(), strict=True))
