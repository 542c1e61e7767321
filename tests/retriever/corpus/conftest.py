import uuid

import pytest

from tests.retriever.corpus.probes import WatchedEmbedder
from tests.support.stores import ChromaServer, Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def chroma():
    with ChromaServer() as server:
        yield server


@pytest.fixture
def watched(embedder):
    return WatchedEmbedder(embedder)


@pytest.fixture
def name():
    """A collection's name that no other test uses."""
    return f"c{uuid.uuid4().hex[:12]}"
