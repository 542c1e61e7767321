import uuid

import pytest

from tests.retriever.corpus.probes import WatchedEmbedder


@pytest.fixture
def watched(embedder):
    return WatchedEmbedder(embedder)


@pytest.fixture
def name():
    """A collection's name that no other test uses."""
    return f"c{uuid.uuid4().hex[:12]}"
