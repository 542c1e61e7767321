import asyncio
import threading

import pytest

from dossier.api.entail import MOST_PAIRS, Pair
from dossier.api.errors import InvalidError, OverloadedError
from dossier.retriever.models import entailment
from dossier.retriever.models.settings import SearchSettings
from dossier.web.turns import tenant

PREMISE = "The Supplier must deliver the goods by road."
PAIR = {"premise": PREMISE, "claim": "The Supplier has to deliver the goods by road."}


@pytest.fixture(scope="module")
def service(start_module_retriever, entailer):
    return start_module_retriever(entailer=entailer)


def test_each_pair_is_read_in_its_place_or_says_why_not(service):
    pairs = [
        PAIR,
        {"premise": PREMISE, "claim": "Der Lieferant muss die Waren auf der Straße liefern."},
        {"premise": PREMISE, "claim": "The Supplier must not deliver by road."},
        {"premise": "The fee is 1,2,3; " * 200, "claim": "There is a fee."},
    ]
    same, german, opposite, long = service.client.entail(pairs).results
    assert same.entailment > 0.8
    assert opposite.contradiction > 0.8
    assert (german.unchecked, long.unchecked) == ("language", "too_long")


def test_too_many_pairs_are_refused(service):
    with pytest.raises(InvalidError, match="pairs"):
        service.client.entail([PAIR] * (MOST_PAIRS + 1))


async def test_a_full_queue_refuses_and_recovers(entailer, monkeypatch):
    monkeypatch.setattr(entailment, "_MOST_WAITING", 1)
    first, second = await asyncio.gather(*(entailer.read([Pair(**PAIR)]) for _ in range(2)), return_exceptions=True)
    assert isinstance(second, OverloadedError)
    assert await entailer.read([Pair(**PAIR)]) == first


async def test_one_keys_checks_neither_fill_anothers_queue_nor_hold_up_a_search(entailer, reranker, monkeypatch):
    searched, predict = threading.Event(), entailer._model.predict
    monkeypatch.setattr(entailment, "_MOST_WAITING", 1)
    monkeypatch.setattr(entailer._model, "predict", lambda *a, **k: searched.wait(60) and predict(*a, **k))

    async def read(key):
        tenant.set(key)
        return await entailer.read([Pair(**PAIR)])

    checks = asyncio.gather(read("one"), read("other"))
    await reranker.score("How are the goods delivered?", [PREMISE])
    assert not checks.done()
    searched.set()
    assert all(each.entailment > 0.5 for (each,) in await checks)


@pytest.mark.parametrize("name", ["/no/such/folder", SearchSettings().reranker])
def test_a_retriever_without_its_model_serves_and_says_so(start_retriever, name):
    entailer = entailment.open_entailer(SearchSettings(entailment_model=name))
    client = start_retriever(entailer=entailer, entailment_model=name).client
    readiness = client.readiness()
    assert readiness.ready
    assert not readiness.dependencies["entailment_model"].ok
    assert "dossier models download" in readiness.dependencies["entailment_model"].detail
    assert client.entail([PAIR]).results[0].unchecked == "no_model"


def test_checks_have_a_rate_limit_of_their_own(start_retriever):
    service = start_retriever(api_keys=[{"name": "app", "key": "secret", "requests_per_minute": 1}])
    client = service.client.with_key("secret")
    client.entail([PAIR])
    client.list_collections()
    with pytest.raises(OverloadedError, match="checks a minute"):
        [client.entail([PAIR]) for _ in range(1_000)]
