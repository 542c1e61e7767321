"""From another model's episodes, through `dossier eval --export` and `dossier train sft`, to a real vLLM."""

import json

import pytest

from dossier.cli.train import sft
from tests.engines.lessons import DOCUMENTS, QUERY, context1_turns, memorise
from tests.standins.messages import MessagesStandin, uses
from tests.support.processes import run_dossier
from tests.training.leases import scoring_own_tokens_only

pytestmark = pytest.mark.engines

# The tiny model has memorised another episode, which searches and prunes. It can spell only with that one's tokens.
TEACHER = [
    uses(("grep_corpus", {"pattern": "Good Standing"})),
    uses(("conclude", {"chunks": [{"id": "1_0"}, {"id": "2_0"}]})),
]


@pytest.fixture
def episodes(start_retriever, wording, tmp_path):
    """The same question about each of two documents, as one is held out."""
    tasks, file = tmp_path / "tasks.jsonl", tmp_path / "episodes.jsonl"
    lines = (
        {"id": each["id"], "text": QUERY, "evidence": [{"doc_id": each["id"], "quote": each["text"]}]}
        for each in DOCUMENTS[:2]
    )
    tasks.write_text("\n".join(map(json.dumps, lines)))
    with MessagesStandin(*TEACHER, *TEACHER) as teacher:
        retriever = start_retriever(**wording, searcher_model="standin", searcher_base_url=teacher.url)
        retriever.client.add_documents("default", DOCUMENTS)
        options = ["--policy", "messages", "--concurrency", 1, "--export", file, "--url", retriever.url]
        finished = run_dossier("eval", tasks, *options)
    assert finished.returncode == 0, finished.stderr
    return file


def test_a_tuned_model_plays_its_teacher_s_episode(
    engines, episodes, retriever_with, start_vllm, wording, tmp_path, monkeypatch
):
    untuned = memorise(context1_turns(retriever_with), engines / "tiny-gpt-oss")
    monkeypatch.setenv("DOSSIER_PROMPT_FILE", str(wording["prompt_file"]))
    with scoring_own_tokens_only():
        sft([episodes], tmp_path / "tuned", str(untuned), epochs=100, batch=1, learning_rate=5e-3)

    client = retriever_with(vllm_urls=[start_vllm(tmp_path / "tuned")], temperature=0)
    response = client.retrieve(QUERY, policy="context1", deadline_s=300)

    assert (response.stop_reason, response.warnings) == ("concluded", [])
    called = [[call.tool for call in turn.action.calls] for turn in client.get_trace(response.trace_id).turns]
    assert called == [["grep_corpus"], []]
    assert {result.document_id for result in response.results} == {"agreement", "handbook"}
