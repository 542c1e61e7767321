import asyncio
import time
from types import SimpleNamespace

import pytest

from dossier.answerer.model import AnswerModel
from dossier.answerer.settings import ModelSettings
from dossier.api.errors import DependencyError
from dossier.llm.metered import MeteredModel
from dossier.llm.prompt import Message
from tests.standins.messages import MessagesStandin, Raw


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


async def ask(*steps, seconds=300):
    with MessagesStandin(*steps) as standin:
        model = AnswerModel(ModelSettings(**standin.settings))
        try:
            metered = MeteredModel(model, 100_000, time.monotonic() + seconds, parallel_calls=1)
            return await metered.ask("Be brief.", [Message("user", "Hello")])
        finally:
            await model.close()


async def test_a_rate_limit_is_waited_out_with_jitter(pauses):
    completion = await ask(*[Raw(429, headers={"retry-after": 4})] * 4, "ok")

    assert completion.text == "ok"
    assert len(set(pauses)) == 4
    assert all(4 <= pause <= 5 for pause in pauses)


async def test_an_overloaded_provider_is_tried_with_growing_pauses_as_long_as_the_deadline_allows(pauses):
    with pytest.raises(DependencyError) as failure:
        await ask(Raw(529))

    assert failure.value.code == "answer_model_overloaded"
    assert pauses[:6] == sorted(pauses[:6])
    assert 150 < sum(pauses) < 300


async def test_a_wait_that_would_pass_the_deadline_is_not_begun(pauses):
    with pytest.raises(DependencyError) as failure:
        await ask(Raw(429, headers={"retry-after": 400}), "ok")

    assert (failure.value.retry_after_s, pauses) == (400, [])


async def test_other_faults_get_only_the_set_number_of_tries(pauses):
    with pytest.raises(DependencyError):
        await ask(Raw(529), Raw(500))

    assert len(pauses) == 3
