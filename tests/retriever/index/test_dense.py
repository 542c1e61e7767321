import numpy as np
import pytest

from dossier.retriever.index.chroma import EmbeddedChroma
from dossier.retriever.index.dense import DenseSearch
from dossier.retriever.index.vector_index import VectorIndex
from tests.retriever.index.indexes import positions, scope_in, snapshot_of
from tests.support.servers import wait_until

VECTORS = np.random.default_rng(0).normal(size=(900, 8)).astype(np.float32)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
QUERY = VECTORS[0]
NEAREST = np.argsort(-(VECTORS @ QUERY)).tolist()


@pytest.fixture(scope="module")
def snapshot():
    return snapshot_of(["text"] * len(VECTORS), VECTORS)


@pytest.fixture(scope="module")
def index(snapshot, tmp_path_factory):
    index = VectorIndex(EmbeddedChroma(tmp_path_factory.mktemp("indexes")), lambda: snapshot)
    wait_until(lambda: not index.backlog())
    yield index
    index.close()


@pytest.mark.parametrize("exact_scan_chunks", [0, 1000])
@pytest.mark.parametrize("only", [None, range(0, 900, 2), range(0, 900, 3), NEAREST[450:], [7], []])
def test_the_nearest_chunks_of_the_scope_come_first_less_those_excluded(snapshot, index, only, exact_scan_chunks):
    scope = scope_in(snapshot, only, dense=DenseSearch(index, exact_scan_chunks))
    expected = [place for place in NEAREST if only is None or place in only]

    first = scope.dense(QUERY, 10)

    assert positions(first) == expected[:10]
    assert positions(scope.dense(QUERY, 10, {chunk.id for chunk in first})) == expected[10:20]


def test_chroma_answers_for_the_rows_that_it_holds(snapshot, index):
    rows, covered = index.nearest(snapshot, QUERY, 3)

    assert (rows.tolist(), covered) == (NEAREST[:3], len(VECTORS))


def test_rows_that_chroma_lacks_so_far_are_searched_too(index):
    longer = snapshot_of(["text"] * 901, np.concatenate([VECTORS, -QUERY[None]]))

    assert positions(scope_in(longer, dense=DenseSearch(index)).dense(-QUERY, 2)) == [900, NEAREST[-1]]


def test_vectors_come_back_in_the_order_asked_for(snapshot):
    scope = scope_in(snapshot)

    assert (scope.vectors(scope.read("default", "5") + scope.read("default", "2")) == VECTORS[[5, 2]]).all()
