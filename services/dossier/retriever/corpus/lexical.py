"""BM25 over chunks and titles, in tantivy.

The index lives in memory and is built at each start. So it can't be found damaged or behind the catalog, a write
waits for no second sync to disk, and no file keeps the words of a deleted document.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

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

_EVERY_CHUNK = "*"
"""No collection's name. Its frequency is the total that tantivy scores by, which includes deleted chunks."""

_SCHEMA = (
    SchemaBuilder()
    .add_integer_field("row", fast=True)
    .add_integer_field("document", indexed=True)
    .add_text_field("collection", tokenizer_name="raw", index_option="basic")
    .add_text_field("text", tokenizer_name="terms")
    .add_text_field("title", tokenizer_name="terms")
    .build()
)


@dataclasses.dataclass(frozen=True)
class LexicalView:
    """The index at one commit.

    With `collections`, words are weighed by their rarity in those alone, so that another tenant's documents don't
    change what counts as a common word.
    """

    searcher: Searcher
    collections: tuple[str, ...] | None = None
    _counts: dict[tuple[str, str], int] = dataclasses.field(default_factory=dict)

    def of(self, collections: Iterable[str]) -> "LexicalView":
        return LexicalView(self.searcher, tuple(collections))

    def search(
        self, field: str, text: str, selection: Selection, limit: int, excluded: Integers | Sequence[int] = ()
    ) -> list[tuple[int, float]]:
        """The best rows of `selection` with their scores. `field` is "text", or "title" for first chunks."""
        if limit <= 0 or not selection.entries:
            return []
        query = self._query(field, text)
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

    def idf(self, words: Iterable[str], field: str = "text") -> dict[str, float]:
        """BM25's weights, by how rare each word is in this view's collections."""
        return {word: _idf(self._holding(field, word), self._size) for word in words}

    @cached_property
    def _shelved(self) -> Query:
        return Query.term_set_query(_SCHEMA, "collection", list(self.collections or ()))

    @cached_property
    def _size(self) -> int:
        return self.searcher.num_docs if self.collections is None else self._count(self._shelved)

    def _holding(self, field: str, word: str) -> int:
        everywhere = self.searcher.doc_freq(field, word)
        if self.collections is None or not everywhere:
            # This still counts deleted chunks, until their segment is merged.
            return min(self._size, everywhere)
        if (count := self._counts.get((field, word))) is None:
            term = Query.term_query(_SCHEMA, field, word, "basic")
            count = self._count(Query.boolean_query([(Occur.Must, term), (Occur.Must, self._shelved)]))
            self._counts[field, word] = count
        return count

    def _count(self, query: Query) -> int:
        result = self.searcher.search(query, 1, count=True)
        return int(result.count)  # type: ignore[attr-defined]  # tantivy's stubs leave it out

    def _query(self, field: str, text: str) -> Query:
        """Built from terms, since tantivy's parser refuses ordinary punctuation."""
        words = list(Counter(terms.terms(text)).items())[:MOST_CLAUSES]
        phrases = list(dict.fromkeys(map(tuple, terms.phrases(text))))[:MOST_CLAUSES]
        parts = [
            (Query.term_query(_SCHEMA, field, word, "freq"), min(count, MOST_REPEATS) * self._correction(field, [word]))
            for word, count in words
        ]
        parts += [
            (Query.phrase_query(_SCHEMA, field, list(run)), PHRASE_BOOST * self._correction(field, run))
            for run in phrases
        ]
        return Query.boolean_query([(Occur.Should, Query.boost_query(*part)) for part in parts])

    def _correction(self, field: str, words: Sequence[str]) -> float:
        """The boost that turns tantivy's weight for `words`, which counts the whole index, into this view's."""
        if self.collections is None:
            return 1
        indexed = self.searcher.doc_freq("collection", _EVERY_CHUNK)
        theirs = sum(_idf(self.searcher.doc_freq(field, word), indexed) for word in words)
        ours = self.idf(words, field)
        return sum(ours[word] for word in words) / theirs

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

    def add(self, first_row: int, collection: str | None, title: str | None, texts: Sequence[str]) -> None:
        for row, text in enumerate(texts, first_row):
            document = Document()
            document.add_integer("row", row)
            document.add_integer("document", first_row)
            document.add_text("collection", _EVERY_CHUNK)
            document.add_text("collection", collection or "")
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


def _idf(holding: int, total: int) -> float:
    return math.log(1 + (total - holding + 0.5) / (holding + 0.5))


def _ranked(rows: Integers, scores: NDArray[np.float64]) -> list[tuple[int, float]]:
    """Ties go by row, so that the order does not depend on how tantivy has merged its segments."""
    order = np.lexsort((rows, -scores))
    return list(zip(rows[order].tolist(), scores[order].tolist(), strict=True))
