"""BM25 over chunks and titles, in tantivy.

Each collection has an index of its own, so that another tenant's documents change neither what counts as a common word
nor what counts as a long chunk. The indexes live in memory and are built at each start. So they can't be found damaged
or behind the catalog, a write waits for no second sync to disk, and no file keeps the words of a deleted document.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tantivy import Document, Index, IndexWriter, Occur, Query, SchemaBuilder, Searcher

from dossier.retriever.catalog.records import Integers
from dossier.retriever.index import terms
from dossier.retriever.index.selection import Selection

PHRASE_BOOST = 2.0
MOST_REPEATS = 2
"""A word that a query repeats counts again, up to this many times."""
MOST_CLAUSES = 512
SHORTEST_PART = 6
MOST_PARTS = 4
"""Each word that is sought inside others costs a pass over the index's vocabulary."""
FEW_DOCUMENTS = 12
MOST_COUNTED = 64
"""Within a few documents, each word of a query is counted by a search of its own."""
WIDE_SHARE = 1 / 8
"""From this share of an index up, dropping hits outside the Scope is faster than telling tantivy the Scope."""
HEAP_BYTES_PER_THREAD = 64_000_000
MOST_WAITING_CHUNKS = 5_000
"""A writer holds threads and memory, so a collection gets one before its commit only if it has this much to write."""

_SCHEMA = (
    SchemaBuilder()
    .add_integer_field("row", fast=True)
    .add_integer_field("document", indexed=True)
    # True of all. Its frequency is the total that tantivy scores by, which includes deleted chunks.
    .add_boolean_field("chunk", indexed=True)
    .add_text_field("text", tokenizer_name="terms")
    .add_text_field("title", tokenizer_name="terms")
    .build()
)

Hits = tuple[Integers, NDArray[np.float64]]
Clause = tuple[Query, Sequence[str], float]
"""A word or a phrase: its query, its terms and its weight."""


@dataclass(frozen=True)
class LexicalView:
    """The indexes of a Scope's collections at one commit, searched as one."""

    searchers: Mapping[str | None, Searcher]

    def search(
        self, field: str, text: str, selection: Selection, limit: int, excluded: Integers | Sequence[int] = ()
    ) -> list[tuple[int, float]]:
        """The best rows of `selection` with their scores. `field` is "text", or "title" for first chunks."""
        if limit <= 0 or not selection.entries:
            return []
        clauses = _clauses(field, text)
        clauses += self._relatives(field, text)
        own_weights = len(self.searchers) == 1 and len(selection.entries) > FEW_DOCUMENTS
        pooled = {} if own_weights else self.idf({word for _, words, _ in clauses for word in words}, selection, field)
        found = [
            _search(self.searchers[name], _query(self.searchers[name], field, clauses, pooled), part, limit, excluded)
            for name, part in self._parts(selection).items()
        ]
        rows, scores = np.concatenate([rows for rows, _ in found]), np.concatenate([scores for _, scores in found])
        # Ties go by row, so that the order does not depend on how tantivy has merged its segments.
        order = np.lexsort((rows, -scores))[:limit]
        return list(zip(rows[order].tolist(), scores[order].tolist(), strict=True))

    def idf(self, words: Set[str], selection: Selection, field: str = "text") -> dict[str, float]:
        """BM25's weights, by how rare each word is in all of the collections together.

        Within a few documents it is by how rare it is there, since their own subject tells no clause from another.
        """
        if field == "text" and len(selection.entries) <= FEW_DOCUMENTS and len(words) <= MOST_COUNTED:
            return {word: _idf(self.count([word], selection), len(selection.rows)) for word in words}
        searchers = self.searchers.values()
        total = sum(map(_indexed, searchers))
        return {word: _idf(sum(each.doc_freq(field, word) for each in searchers), total) for word in words}

    def count(self, run: Sequence[str], selection: Selection) -> int:
        """How many of the selected chunks have these terms in a row."""
        if not run or not selection.entries:
            return 0
        query = Query.phrase_query(_SCHEMA, "text", [*run]) if run[1:] else Query.term_query(_SCHEMA, "text", run[0])
        count = 0
        for name, part in self._parts(selection).items():
            searcher = self.searchers[name]
            narrowed = query if len(part.rows) == searcher.num_docs else _within(query, part)
            count += searcher.search(narrowed, 1).count  # type: ignore[attr-defined]
        return count

    def _parts(self, selection: Selection) -> Mapping[str | None, Selection]:
        """Within one collection there is nothing to divide, which would take a pass over its documents."""
        return dict.fromkeys(self.searchers, selection) if len(self.searchers) == 1 else selection.by_collection

    def _relatives(self, field: str, text: str) -> list[Clause]:
        """For a word that no chunk has: its other spelling, and the longer words that hold it, as compounds do."""
        searchers = self.searchers.values()
        words = list(dict.fromkeys(terms.terms(text)))[:MOST_CLAUSES]
        unknown = [word for word in words if word.isalpha() and not any(s.doc_freq(field, word) for s in searchers)]
        if not unknown:
            return []
        spelt = terms.respellings(text)
        others = [spelt[word] for word in unknown if word in spelt]
        parts = [word for word in unknown if len(word) >= SHORTEST_PART][:MOST_PARTS]
        # A match of a pattern scores 1, so it is given the weight of the rarest word.
        rarest = _idf(1, sum(map(_indexed, searchers)))
        return [
            *((Query.term_query(_SCHEMA, field, word, "freq"), [word], 1) for word in others),
            *((Query.regex_query(_SCHEMA, field, f".*{part}.*"), [], rarest) for part in parts),
        ]


class LexicalIndex:
    """One collection's index. For one thread at a time. Changes show in the searcher that `commit` returns."""

    def __init__(self, threads: int) -> None:
        self._index = Index(_SCHEMA)
        self._index.register_tokenizer("terms", terms.analyzer())
        self._index.config_reader("manual")
        self._threads = threads
        self._writer: IndexWriter | None = None
        self._waiting: list[Document] = []
        self._removed: list[int] = []

    def add(self, first_row: int, title: str | None, texts: Sequence[str]) -> None:
        for row, text in enumerate(texts, first_row):
            document = Document()
            document.add_integer("row", row)
            document.add_integer("document", first_row)
            document.add_boolean("chunk", True)
            document.add_text("text", terms.fold(text))
            if title and row == first_row:
                document.add_text("title", terms.fold(title))
            self._waiting.append(document)
        if self._writer or len(self._waiting) >= MOST_WAITING_CHUNKS:
            self._write()

    def remove(self, first_row: int) -> None:
        self._removed.append(first_row)

    def commit(self) -> Searcher:
        self._write().commit()
        self._index.reload()
        return self._index.searcher()

    def rest(self) -> None:
        """After a commit, gives up the writer until the next change."""
        if self._writer:
            self._writer.wait_merging_threads()
            self._writer = None

    def _write(self) -> IndexWriter:
        self._writer = self._writer or self._index.writer(HEAP_BYTES_PER_THREAD * self._threads, self._threads)
        # Removals come first, so that a document can be indexed again under the same rows.
        for first_row in self._removed:
            self._writer.delete_documents_by_term("document", first_row)
        for document in self._waiting:
            self._writer.add_document(document)
        self._waiting, self._removed = [], []
        return self._writer


def _clauses(field: str, text: str) -> list[Clause]:
    """Built from terms, since tantivy's parser refuses ordinary punctuation."""
    words = list(Counter(terms.terms(text)).items())[:MOST_CLAUSES]
    phrases = list(dict.fromkeys(map(tuple, terms.phrases(text))))[:MOST_CLAUSES]
    return [
        *((Query.term_query(_SCHEMA, field, word, "freq"), [word], min(count, MOST_REPEATS)) for word, count in words),
        *((Query.phrase_query(_SCHEMA, field, list(run)), run, PHRASE_BOOST) for run in phrases),
    ]


def _query(searcher: Searcher, field: str, clauses: list[Clause], pooled: Mapping[str, float]) -> Query:
    """`pooled` weights take the place of the index's own, so that scores from several indexes compare."""

    def correction(words: Sequence[str]) -> float:
        own = sum(_idf(searcher.doc_freq(field, word), _indexed(searcher)) for word in words)
        return sum(pooled[word] for word in words) / own

    boosted = (
        Query.boost_query(query, weight * (correction(words) if pooled and words else 1))
        for query, words, weight in clauses
    )
    return Query.boolean_query([(Occur.Should, query) for query in boosted])


def _search(
    searcher: Searcher, query: Query, selection: Selection, limit: int, excluded: Integers | Sequence[int]
) -> Hits:
    """At least the best `limit` of one collection's selected rows."""
    share = len(selection.rows) / searcher.num_docs
    if share >= WIDE_SHARE:
        # An excluded row takes one place at most, however narrow the Scope.
        asked = len(excluded) + (limit if share == 1 else int(2 * limit / share))
        rows, scores = _top(searcher, query, asked)
        kept = selection.holds(rows) & ~np.isin(rows, excluded)
        if len(rows) < asked or kept.sum() >= limit:
            return rows[kept], scores[kept]
    rows, scores = _top(searcher, _within(query, selection), len(excluded) + limit)
    kept = ~np.isin(rows, excluded)
    return rows[kept], scores[kept]


def _within(query: Query, selection: Selection) -> Query:
    documents = Query.term_set_query(_SCHEMA, "document", selection.first_rows.tolist())
    return Query.boolean_query([(Occur.Must, query), (Occur.Must, Query.const_score_query(documents, 0))])


def _top(searcher: Searcher, query: Query, limit: int) -> Hits:
    hits = searcher.search(query, min(limit, searcher.num_docs + 1), count=False).hits
    rows = searcher.fast_field_values("row", [address for _, address in hits])
    return np.array(rows, np.int64), np.array([score for score, _ in hits])


def _indexed(searcher: Searcher) -> int:
    return searcher.doc_freq("chunk", True)


def _idf(holding: int, total: int) -> float:
    return math.log(1 + (total - holding + 0.5) / (holding + 0.5))
