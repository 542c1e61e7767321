import json

import pytest

from dossier.api.errors import ConflictError, ForbiddenError, NotFoundError
from tests.standins.messages import MessagesStandin
from tests.support.processes import run_dossier

KEYS = [
    {"name": name, "key": f"{name}-key", "role": role, "collections": [collection]}
    for name, role, collection in [
        ("admin", "write", "*"),
        ("ann", "read", "hr"),
        ("bob", "read", "hr"),
        ("eve", "write", "sales"),
    ]
]
LEAVE = "Staff have 25 days of leave."


@pytest.fixture
def keys(start_retriever, start_answerer):
    with MessagesStandin() as model:
        client = start_answerer(start_retriever(api_keys=KEYS), **model.settings).client
        client.with_key("admin-key").add_documents("hr", [{"id": "leave", "text": LEAVE}])
        yield [client.with_key(key["key"]) for key in KEYS]


def asked(client, question="How much leave is there?"):
    return client.answer(question, collections=["hr"]).retrieval.trace_id


def test_a_shared_answer_opens_for_keys_that_can_read_its_collections(keys):
    _, ann, bob, eve = keys
    trace_id = asked(ann)
    ann.share_trace(trace_id)
    assert (bob.get_trace(trace_id).answer.citations[0].quote, bob.list_traces().traces) == (LEAVE, [])
    with pytest.raises(NotFoundError):
        eve.get_trace(trace_id)
    with pytest.raises(ForbiddenError):
        bob.share_trace(trace_id, False)
    ann.share_trace(trace_id, False)
    with pytest.raises(NotFoundError):
        bob.get_trace(trace_id)
    with pytest.raises(ConflictError, match="inline"):
        ann.share_trace(ann.retrieve("Leave?", documents=[{"id": "a", "text": LEAVE}]).trace_id)


def test_marked_answers_become_tasks_that_eval_runs_beside_plain_questions(keys, tmp_path):
    admin, ann, *_ = keys
    right, wrong, _ = asked(ann), asked(ann, "What is the leave?"), asked(ann, "Is there leave?")
    ann.mark_answer(right, "wrong")
    ann.mark_answer(right, "right")
    ann.mark_answer(wrong, "wrong", note="Too vague.", answer="25 days")
    assert [(mark.verdict, mark.by) for mark in admin.get_trace(right).marks] == [("right", "ann")]

    settings = {"answerer_url": ann.http.base_url, "api_key": "admin-key"}
    run_dossier("tasks", "export", file := tmp_path / "tasks.jsonl", **settings)
    second, first = map(json.loads, file.read_text().splitlines())
    assert (first["evidence"], second["answer"]) == ([{"doc_id": "leave", "quote": LEAVE}], "25 days")
    assert "Too vague." in second["provenance"]

    file.write_text(file.read_text() + json.dumps({"question": "How long is leave?", "answer": "address this"}))
    finished = run_dossier("eval", file, "-c", "hr", "--answers", "--policy", "single", "--json", **settings)
    scores = [question["outcomes"]["single"]["metrics"] for question in json.loads(finished.stdout)["questions"]]
    assert [(each["answer_contained"], each.get("wrong_again")) for each in scores] == [(0, 1), (1, None), (1, None)]


def test_each_marked_task_is_asked_again_with_its_own_day_scope_and_instructions(keys, tmp_path):
    admin, ann, *_ = keys
    scope = {"document_ids": ["leave", "pay"], "where": {"draft": {"$ne": True}}, "instructions": "We are staff."}
    for day in ("2024-01-01", "2025-01-01"):
        answer = ann.answer("How much leave is there?", collections=["hr"], as_of=day, **scope)
        ann.mark_answer(answer.retrieval.trace_id, "right")

    settings = {"answerer_url": ann.http.base_url, "api_key": "admin-key"}
    run_dossier("tasks", "export", file := tmp_path / "tasks.jsonl", **settings)
    assert [json.loads(line)["as_of"] for line in file.read_text().splitlines()] == ["2025-01-01", "2024-01-01"]
    run_dossier("eval", file, "-c", "hr", "--answers", "--policy", "single", **settings)
    asked = [admin.get_trace(each.id).asked for each in admin.list_traces(limit=2).traces]
    assert sorted(str(each.as_of) for each in asked) == ["2024-01-01", "2025-01-01"]
    assert [each.model_dump(include=set(scope)) for each in asked] == [scope] * 2


def test_a_mark_goes_with_the_document_that_it_may_quote(keys):
    admin, ann, *_ = keys
    ann.mark_answer(trace_id := asked(ann), "wrong", note=LEAVE)
    admin.delete_document("hr", "leave")
    assert (ann.get_trace(trace_id).marks, ann.list_marked().tasks) == ([], [])
    with pytest.raises(ConflictError, match="erased"):
        ann.mark_answer(trace_id, "right")
