"""`/retrieve` through a real vLLM, started by `dossier engine`.

Its model has memorised an episode that the scripted stand-in played to Dossier, so the two can be compared.
"""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from dossier.retriever.policies.context1.probe import QUERY
from tests.deploy.monitoring import metrics_used
from tests.standins.vllm import VllmStandin, encode, final, together, tool
from tests.support.processes import DOSSIER, environment, free_port, run_dossier

pytestmark = pytest.mark.engines

DOCUMENTS = [
    {"id": "agreement", "text": "The bonus is paid to staff who are in Good Standing on 15 March."},
    {"id": "handbook", "text": "An employee who has given notice is no longer in Good Standing."},
    {"id": "parking", "text": "Parking permits are renewed each January."},
]
SCRIPT = [
    lambda call: together(("search_corpus", {"query": "bonus"}), ("grep_corpus", {"pattern": "Good Standing"})),
    lambda call: tool("prune_chunks", {"chunk_ids": [call.id_of("Parking")]}, "Parking is beside the point."),
    lambda call: final(call.id_of("given notice"), call.id_of("bonus is paid")),
]
TRAINER = Path(__file__).with_name("tiny_gpt_oss.py")
ON_A_CPU = {"GLOO_SOCKET_IFNAME": "lo", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1"}


def engine_environment():
    # Without byte code, each of vLLM's processes compiles the whole package again.
    return {name: value for name, value in environment().items() if name != "PYTHONDONTWRITEBYTECODE"} | ON_A_CPU


@pytest.fixture(scope="module")
def wording(tmp_path_factory):
    """Settings for a prompt that is short, and the same each day."""
    file = tmp_path_factory.mktemp("prompt") / "prompt.toml"
    file.write_text('task = "Find the documents that answer this: {query}"')
    return {"prompt_file": file, "prompt_date": "2026-01-15"}


@pytest.fixture(scope="module")
def retriever_on(start_module_retriever, wording):
    def start(url, **settings):
        retriever = start_module_retriever(vllm_urls=[url], **wording, **settings)
        retriever.client.add_documents("default", DOCUMENTS)
        return retriever.client

    return start


@pytest.fixture(scope="module")
def turns(retriever_on):
    with VllmStandin(*SCRIPT) as standin:
        assert retriever_on(standin.url).retrieve(QUERY).stop_reason == "concluded"
    played = zip(standin.calls, SCRIPT, strict=True)
    return [{"prompt": call.prompt, "completion": encode(step(call))} for call, step in played]


@pytest.fixture(scope="module")
def model(engines, turns):
    """Trained again only when the prompts or the trainer change."""
    lesson, folder = json.dumps(turns), engines / "tiny-gpt-oss"
    fingerprint = hashlib.sha256(lesson.encode() + TRAINER.read_bytes()).hexdigest()
    if not (folder / fingerprint).exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "turns.json").write_text(lesson)
        command = [engines / "vllm/bin/python", TRAINER, folder / "turns.json", folder]
        subprocess.run(command, env=engine_environment(), check=True)
        (folder / fingerprint).touch()
    return folder


@pytest.fixture(scope="module")
def vllm(start_engine, engines, model):
    port = free_port()
    ours = ["--vllm", engines / "vllm/bin/vllm", "--model", model, "--port", str(port)]
    small = ["--enforce-eager", "--kv-cache-memory-bytes", "500000000", "--gpu-memory-utilization", "0.1"]
    return start_engine([*DOSSIER, "engine", *ours, *small], port, engine_environment())


@pytest.fixture(scope="module")
def client(retriever_on, vllm):
    return retriever_on(vllm)


def test_an_episode_searches_greps_prunes_and_concludes(client, turns):
    response = client.retrieve(QUERY, policy="context1", cache=False, deadline_s=300)

    assert (response.stop_reason, response.warnings) == ("concluded", [])
    assert [result.document_id for result in response.results] == ["handbook", "agreement"]
    trace = client.get_trace(response.trace_id)
    called = [[call.tool for call in turn.action.calls] for turn in trace.turns]
    assert called == [["search_corpus", "grep_corpus"], ["prune_chunks"], []]
    assert len(trace.turns[1].observation.results[0].pruned) == 1
    assert response.usage.prompt_tokens == sum(len(turn["prompt"]) for turn in turns)
    assert response.usage.completion_tokens == sum(len(turn["completion"]) for turn in turns)
    assert response.usage.cached_tokens > 0


def test_rollouts_run_side_by_side(client):
    response = client.retrieve(QUERY, policy="context1", rollouts=3, cache=False, deadline_s=300)
    assert (response.stop_reason, response.warnings) == ("concluded", [])
    assert [result.document_id for result in response.results] == ["handbook", "agreement"]


def test_a_model_that_talks_nonsense_costs_no_request(retriever_on, vllm):
    """Hot sampling gives arbitrary tokens, such as halves of characters and control tokens out of place."""
    client = retriever_on(vllm, temperature=2, top_p=1, max_completion_tokens=48, max_turns=4)
    response = client.retrieve("Something that it has never seen", policy="context1", deadline_s=300)
    assert response.stop_reason != "engine_error"
    assert response.usage.completion_tokens > 0


def test_the_doctor_sees_the_model_its_window_and_a_tool_call(vllm, wording):
    report = run_dossier(
        "doctor", "retriever", "--json", "--timeout", 300, vllm_urls=vllm, retriever_url=vllm, **wording
    )
    statuses = {finding["check"]: finding["status"] for finding in json.loads(report.stdout)}
    assert [statuses[check] for check in ("vllm", "window", "tool call")] == ["ok", "ok", "ok"]


def test_vllm_exports_the_metrics_that_the_dashboard_and_the_alerts_read(vllm):
    exported = {line.partition("{")[0] for line in httpx.get(f"{vllm}/metrics", trust_env=False).text.splitlines()}
    assert set() < metrics_used("vllm:") <= exported
