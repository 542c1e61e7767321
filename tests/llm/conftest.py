import asyncio
import time
from types import SimpleNamespace

import pytest


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between tries, which move the clock and take no time."""
    taken = []

    async def sleep(seconds):
        taken.append(seconds)
        await asyncio.sleep(0)

    monkeypatch.setattr("dossier.llm.retries.asyncio", SimpleNamespace(sleep=sleep))
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(taken))
    monkeypatch.setattr("dossier.llm.retries.time", clock)
    return taken
