"""Scopes over given texts and vectors, with no catalog and no model."""

import numpy as np

from dossier.api.scope import ScopeFields
from dossier.retriever.amendments.facts import Facts
from dossier.retriever.catalog.changelog import Delta
from dossier.retriever.catalog.records import Indexable, Label
from dossier.retriever.catalog.settings import CorpusSettings
from dossier.retriever.index.builder import SnapshotBuilder
from dossier.retriever.index.dense import DenseSearch
from dossier.retriever.index.scope import Scope
from dossier.retriever.index.selection import Criteria
from dossier.retriever.readers.chunker import Span

SETTINGS = CorpusSettings(grep_timeout_s=600)


def snapshot_of(texts, vectors=None, titles=(), elsewhere=()):
    """Each text is a document of one chunk, with its position as its id. `elsewhere` is another collection."""
    homes = ["default"] * len(texts) + ["other"] * len(elsewhere)
    texts = [*texts, *elsewhere]
    vectors = np.zeros((len(texts), 1), np.float32) if vectors is None else vectors
    titles = dict(enumerate(titles))
    documents = [
        Indexable(
            key,
            Label(homes[key], str(key), "v", None, titles.get(key), {}),
            text,
            [Span(0, len(text), None, None, None, 1)],
            vectors[key : key + 1],
            Facts(str(key)),
        )
        for key, text in enumerate(texts)
    ]
    return SnapshotBuilder(vectors.shape[1], None, 0, "test").apply(
        Delta(0, len(texts), sorted({"default", *homes}), documents)
    )


def scope_in(snapshot, only=None, settings=SETTINGS, dense=None, collections=None):
    ids = None if only is None else [str(position) for position in only]
    fields = ScopeFields(collections=collections, document_ids=ids)
    return Scope(Criteria.of(fields), snapshot, lambda: snapshot, dense or DenseSearch(), settings)


def positions(chunks):
    return [int(chunk.document_id) for chunk in chunks]
