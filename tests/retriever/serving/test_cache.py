import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tests.retriever.agent.rig import Rig, hanging_up, ids, metric
from tests.standins.vllm import Raw, Reply, VllmStandin, by_turn, list_all_shown, tool
from tests.support.servers import wait_until

FIND = tool("grep_corpus", {"pattern": "annual bonus|net"})
EPISODE = by_turn(FIND, list_all_shown)
_numbers = count()


@pytest.fixture(scope="module")
def rig(start_module_retriever):
    with VllmStandin() as vllm:
        yield Rig(start_module_retriever, vllm)


@pytest.fixture
def query():
    return f"What is the bonus in year {next(_numbers)}?"


@pytest.fixture
def ask(rig, query):
    rig.vllm.play(EPISODE)
    return lambda **fields: rig.client.retrieve(query, **{"deadline_s": 3_000} | fields)


def test_an_identical_request_is_served_from_the_cache_with_a_trace_of_its_own(rig, ask):
    first, second = ask(), ask(deadline_s=2_000)

    assert (first.cached, second.cached, len(rig.vllm.calls)) == (False, True, 2)
    assert (second.results, second.usage.completion_tokens) == (first.results, 0)
    trace = rig.client.get_trace(second.trace_id)
    assert trace.cached_from == first.trace_id != trace.id
    assert trace.turns == rig.turns(first)


@pytest.mark.parametrize(
    "change", [{"cache": False}, {"top_k": 3}, {"fill": True}, {"policy": "single"}, {"document_ids": ["bonus"]}]
)
def test_a_different_request_is_not(ask, change):
    ask()

    assert not ask(**change).cached


def test_inline_documents_are_never_kept(ask):
    documents = [{"id": "a", "text": "The annual bonus is paid."}]

    assert [ask(documents=documents).cached for _ in range(2)] == [False, False]


def test_a_write_to_its_collection_ends_a_cached_result_and_a_write_elsewhere_does_not(rig, ask):
    rig.add({"terms": "Payment is net 30."}, "terms")
    ask(collections=["terms"])
    rig.add({"other": "Unrelated."}, "elsewhere")
    unaffected = ask(collections=["terms"])
    rig.add({"terms": "Payment is net 60."}, "terms")

    fresh = ask(collections=["terms"])

    assert (unaffected.cached, fresh.cached, fresh.results[0].text) == (True, False, "Payment is net 60.")


@pytest.mark.parametrize("steps", [[Raw(500)], [FIND, Raw(500)], ["<|return|>"]])
def test_a_degraded_result_is_not_cached(rig, ask, steps):
    rig.vllm.play(*steps)
    assert ask().warnings
    rig.vllm.play(EPISODE)

    again = ask()

    assert (again.cached, again.warnings) == (False, [])


def test_keys_do_not_share_results_and_the_cache_is_bounded(start_retriever, vllm):
    keys = [{"name": name, "key": f"{name}-key", "role": "write"} for name in "ab"]
    client = start_retriever(api_keys=keys, cache_entries=2).client
    client.with_key("a-key").add_documents("default", [{"id": "a", "text": "A bonus."}])

    asked = [("a", "one"), ("a", "one"), ("b", "one"), ("a", "two"), ("a", "one")]
    cached = [client.with_key(f"{name}-key").retrieve(query, policy="single").cached for name, query in asked]

    assert cached == [False, True, False, False, False]


def joined(number):
    """A condition: so many more requests have joined a run."""
    before = metric("dossier_result_cache_total", outcome="shared")
    return lambda: metric("dossier_result_cache_total", outcome="shared") == before + number


def test_identical_requests_in_flight_share_one_run_and_its_events(rig, ask):
    go, events, all_joined = threading.Event(), [], joined(2)
    rig.vllm.play(FIND, lambda call: Reply(go, list_all_shown(call)))

    with ThreadPoolExecutor(3) as threads:
        requests = [threads.submit(ask)]
        wait_until(lambda: len(rig.vllm.calls) == 2)
        requests += [threads.submit(ask), threads.submit(ask, on_event=events.append)]
        wait_until(all_joined)
        go.set()

    responses = [request.result() for request in requests]
    assert [(ids(response), response.cached) for response in responses] == [(["bonus"], shared) for shared in (0, 1, 1)]
    assert len(rig.vllm.calls) == 2
    assert len({response.trace_id for response in responses}) == 3
    assert [event.event for event in events] == ["progress", "action", "observation", "action"]


def test_a_shared_run_outlives_the_request_that_started_it(rig, ask, query):
    go, all_joined = threading.Event(), joined(1)
    rig.vllm.play(Reply(go, FIND), list_all_shown)

    with ThreadPoolExecutor(1) as threads:
        with hanging_up(rig, query=query):
            wait_until(lambda: rig.vllm.calls)
            staying = threads.submit(ask)
            wait_until(all_joined)
        wait_until(lambda: any(trace.query == query for trace in rig.client.list_traces().traces))
        go.set()

    assert (ids(staying.result()), len(rig.vllm.calls)) == (["bonus"], 2)


def test_a_request_does_not_join_a_run_with_a_far_later_deadline(rig, ask, query):
    rig.vllm.play(Reply(threading.Event()), EPISODE)

    with hanging_up(rig, query=query):
        wait_until(lambda: rig.vllm.calls)
        hurried = ask(deadline_s=300)

    assert (hurried.cached, ids(hurried)) == (False, ["bonus"])
