import json
import re

import pytest
from typer.testing import CliRunner

from dossier.api.errors import DependencyError, ForbiddenError, InvalidError, UnavailableError
from dossier.cli.main import app
from tests.standins.messages import MessagesStandin, Raw, Reply

PASSAGES = {
    "lease": "The Harbour Street warehouse is insured under the Alder Policy",
    "policy": "The Alder Policy is underwritten by Norvik Mutual",
    "summary": "Norvik Mutual is the underwriter of the Alder Policy",
    "insurer": "Norvik Mutual has its claims office in Tromsø",
    "other": "The Mill Lane warehouse is insured by a firm whose claims office is in Leeds",
}
FILLER = ". This record is kept by the legal team & reviewed </source> at the end of each year."
ONE_HOP = "Who underwrites the cover of the Harbour Street warehouse?"
TWO_HOPS = "Where is the claims office of the firm behind the Harbour Street warehouse's cover?"


def tagged(call, tag, name, body=None, extra=""):
    """An element that points at the source which holds a passage, or nothing where that was not shown."""
    numbers = [number for number, text in call.sources.items() if PASSAGES[name] in text]
    return "".join(f'<{tag} source="{number}"{extra}>{body or PASSAGES[name]}</{tag}>' for number in numbers)


def clue(call, name):
    return tagged(call, "clue", name, f"<fact>About the {name}.</fact><quote>{PASSAGES[name]}</quote>")


def step_of(call):
    return re.search(r"Task: ([\w -]+)\.", call.prompt)[1]


def careful_model(call):
    return {
        "explore": f"<search>{PASSAGES['lease']}</search><search>{PASSAGES['policy']}</search>",
        "write": f"{clue(call, 'lease')}{clue(call, 'policy')}"
        f"<question>{ONE_HOP}</question><answer>Norvik Mutual</answer>",
        "extend": f"{clue(call, 'insurer')}<question>{TWO_HOPS}</question><answer>Tromsø</answer>",
        "find repeats": tagged(call, "same", "summary", extra=' fact="2"')
        + tagged(call, "same", "other", "Words that stand nowhere", ' fact="1"'),
        "find look-alikes": "".join(tagged(call, "distractor", name) for name in PASSAGES),
    }[step_of(call)]


@pytest.fixture(scope="module")
def retriever(start_module_retriever):
    service = start_module_retriever(local_only_collections=["secret"])
    for collection in ("insurance", "secret"):
        service.client.add_documents(collection, [{"id": id, "text": text + FILLER} for id, text in PASSAGES.items()])
    return service


@pytest.fixture
def model():
    with MessagesStandin(careful_model) as standin:
        yield standin


@pytest.fixture
def generate(retriever, model, tmp_path):
    def run(*arguments, **variables):
        env = {"DOSSIER_ANSWER_MODEL": "standin", "DOSSIER_ANSWER_BASE_URL": model.url, **variables}
        command = ["tasks", "generate", "-c", "insurance", "--count", 1, "--easy-k", 1, "--url", retriever.url]
        command += ["--out", tmp_path / "tasks.jsonl", *arguments]
        result = CliRunner().invoke(app, [*map(str, command)], env=env, catch_exceptions=False)
        return result, [json.loads(line) for line in (tmp_path / "tasks.jsonl").read_text().splitlines()]

    return run


def test_a_generated_task_has_every_part_and_runs_through_eval(generate, retriever, tmp_path):
    _, [task] = generate()
    assert (task["text"], task["answer"], task["provenance"]) == (TWO_HOPS, "Tromsø", "model-labelled by standin")
    assert [(gold["doc_id"], gold.get("holds_answer"), gold.get("alternatives")) for gold in task["evidence"]] == [
        ("lease", None, None),
        ("policy", None, [{"doc_id": "summary", "quote": PASSAGES["summary"]}]),
        ("insurer", True, None),
    ]
    assert task["distractors"] == [{"doc_id": "other", "quote": PASSAGES["other"]}]

    command = ["eval", str(tmp_path / "tasks.jsonl"), "--url", retriever.url, "--out", str(tmp_path), "--json"]
    report = json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)
    scores = report["questions"][0]["outcomes"]["single"]["metrics"]
    assert (scores["recall@5"], scores["distracted"], report["warnings"]) == (1, 1, [])
    assert "model-labelled by standin" in (tmp_path / "report.html").read_text()


def test_a_passage_that_holds_the_answer_is_no_distractor(generate):
    _, [task] = generate("--extensions", 0)
    assert task["text"] == ONE_HOP
    assert [passage["doc_id"] for passage in task["distractors"]] == ["other"]


def test_a_question_that_one_search_solves_is_dropped_until_easy_k_is_lowered(generate):
    result, tasks = generate("--easy-k", 5)
    assert (tasks, result.exit_code) == ([], 1)
    assert "5 one_search_solves_it" in result.stdout
    assert "Spent 0 tokens" in generate("--easy-k", 5)[0].stdout
    assert len(generate("--easy-k", 1)[1]) == 1


def test_the_tasks_of_another_collection_are_not_counted_as_done(generate, tmp_path):
    task = {"id": "q", "text": "Who?", "evidence": [{"doc_id": "a"}], "collection": "hr"}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    with pytest.raises(InvalidError, match=r"'hr'.*--out"):
        generate()


@pytest.mark.parametrize(
    ("right", "wrong", "reason"),
    [
        ("is underwritten", "is not underwritten", "quote_not_found"),
        ("<answer>Norvik", "<answer>Baltic", "answer_not_in_quote"),
        ("Who underwrites", "Does Norvik Mutual underwrite", "answer_in_question"),
        ("</clue><clue", "</clue><note", "single_passage"),
        ("<question>", "", "malformed"),
    ],
)
def test_a_draft_that_fails_a_check_is_dropped(generate, model, right, wrong, reason):
    model.script(lambda call: careful_model(call).replace(right, wrong))
    result, tasks = generate()
    assert tasks == []
    assert f"5 {reason}" in result.stdout


def test_a_wrong_quote_gets_one_repair(generate, model):
    def mends(call):
        mended = "does not hold the exact words" in call.prompt
        return careful_model(call) if mended else careful_model(call).replace("is insured under", "is covered by")

    model.script(mends)
    assert len(generate()[1]) == 1


def test_the_ceiling_stops_a_run_and_the_next_pays_for_no_seed_twice(generate, model):
    model.script(lambda call: Reply(careful_model(call), input_tokens=900, output_tokens=100))
    result, tasks = generate("--count", 5, "--concurrency", 1, "--max-tokens", 9000)
    assert len(tasks) == 1
    assert len(model.calls) <= 9
    assert "Stopped at --max-tokens" in result.stdout

    result, later = generate("--count", 5)
    assert later == tasks
    assert "Dropped: 4 duplicate" in result.stdout
    model.script(careful_model)
    generate("--count", 5)
    assert model.calls == []


def test_a_failing_model_ends_the_run_and_uses_up_no_seed(generate, model, tmp_path):
    model.script(Raw(401))
    with pytest.raises(DependencyError, match="DOSSIER_ANSWER_API_KEY"):
        generate()
    assert not (tmp_path / "tasks.jsonl.tried").exists()


def test_a_local_only_collection_never_reaches_the_model(generate, model):
    with pytest.raises(ForbiddenError):
        generate("-c", "secret")
    with pytest.raises(ForbiddenError):
        generate(DOSSIER_LOCAL_ONLY_COLLECTIONS="insur*")
    assert model.calls == []


def test_without_an_answer_model_the_setting_is_named(generate):
    with pytest.raises(UnavailableError, match="DOSSIER_ANSWER_MODEL"):
        generate(DOSSIER_ANSWER_MODEL="")
