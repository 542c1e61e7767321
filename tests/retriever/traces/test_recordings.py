import pytest
from sqlalchemy import select

from dossier.api.errors import InvalidError, NotFoundError
from dossier.client import Client
from dossier.retriever.catalog.schema import traces
from tests.standins.vllm import VllmStandin, by_turn, encode, final, search

TERMS = {"id": "terms", "title": "Quokka terms", "text": "# Fees\n\nThe quokka fee is $9."}
SCRIPT = search("fee"), final("1_0")
KEYS = [
    {"name": "admin", "key": "admin", "role": "write", "collections": ["*"]},
    {"name": "peer", "key": "peer", "collections": ["*"]},
]


@pytest.fixture(scope="module")
def vllm():
    with VllmStandin() as standin:
        yield standin


@pytest.fixture(scope="module")
def retriever(start_module_retriever, vllm):
    return start_module_retriever(api_keys=KEYS, **vllm.settings)


@pytest.fixture
def client(retriever, vllm):
    vllm.play(by_turn(*SCRIPT))
    with Client(retriever.url, "admin") as client:
        client.add_documents("default", [TERMS])
        yield client


def recordings(client, **options):
    return client.get_trace(client.retrieve("What is the fee?", **options).trace_id).recordings


def test_a_recording_holds_the_short_ids_the_headings_and_the_tokens(client, vllm):
    [recording] = recordings(client, record=True)

    [chunk] = recording.chunks
    assert (chunk.short_id, chunk.heading) == ("1_0", "Quokka terms > Fees")
    assert [(pick.short_id, pick.justification) for pick in recording.picks] == [("1_0", "Why 1_0.")]
    first, second = recording.completions
    assert [first.prompt, first.prompt[: second.reused] + second.prompt] == [call.prompt for call in vllm.calls]
    assert [first.sampled, second.sampled] == list(map(encode, SCRIPT))
    assert second.reused == len(first.prompt)


def test_only_a_request_that_asks_is_recorded_and_each_of_its_rollouts_is(client):
    assert recordings(client) == []
    assert [each.rollout for each in recordings(client, record=True, rollouts=2)] == [0, 1]
    assert recordings(client) == []


def test_a_recording_is_read_and_erased_with_its_trace(client, retriever):
    trace_id = client.retrieve("What is the fee?", record=True).trace_id
    with pytest.raises(NotFoundError):
        client.with_key("peer").get_trace(trace_id)

    client.delete_document("default", "terms")

    assert client.get_trace(trace_id).recordings == []
    with retriever.app.state.corpus.engine.connect() as connection:
        assert connection.scalar(select(traces.c.body).where(traces.c.id == trace_id))["recordings"] == []


def test_inline_documents_are_never_recorded(client):
    with pytest.raises(InvalidError, match="inline documents"):
        client.retrieve("What is the fee?", documents=[TERMS], record=True)
