"""Amendments and later versions, through /answer, MCP and the chat route."""

import json
import re
from pathlib import Path

import pytest

from dossier.api.events import ClaimEvent
from tests.answerer.contracts import says
from tests.answerer.integrations.test_mcp import call
from tests.answerer.integrations.test_openai_chat import complete
from tests.retriever.routes.test_related import FOLDER
from tests.standins.messages import rules

NORTHWIND = Path(__file__).parents[1] / "retriever/amendments/northwind"
MSA, FIRST, SECOND = "msa.md", "amendment-1.md", "amendment-2.md"
OLD_POLICY, NEW_POLICY = "policy-2024.md", "policy-2026.md"
DRAFTS = [json.loads(line) for line in (FOLDER / "drafts.jsonl").read_text().splitlines()]
QUOTES = {
    "msa": "total liability under this Agreement is limited to EUR 500,000",
    "first": "total liability under this Agreement is limited to EUR 1,000,000",
    "second": 'In Section 8.2, the figure "EUR 1,000,000" is replaced by "EUR 2,500,000"',
}
CAP = "What is the limit on each party's total liability?"
ON_A_DAY = "What was the limit on each party's total liability on 1 March 2024?"
OVER_TIME = "How has the limit on each party's total liability changed?"


@pytest.fixture(scope="module")
def retriever(start_module_retriever):
    service = start_module_retriever()
    documents = [{"id": path.name, "text": path.read_text()} for path in NORTHWIND.glob("*.md")]
    service.client.add_documents("default", documents)
    return service


@pytest.fixture(scope="module")
def plain(start_module_answerer, retriever):
    return start_module_answerer(retriever)


def answer(service, question=CAP, **options):
    return service.client.answer(question, **{"policy": "single", "top_k": 4, **options})


def writes(template, **quotes):
    known = QUOTES | quotes
    return says(template, **{name: known[name] for name in re.findall(r"{(\w+)}", template)})


def test_the_writer_is_told_the_day_the_parties_and_what_changed_each_source(answerer, model):
    answer(answerer, top_k=1, as_of="2025-06-01")
    prompt = model.calls[0].prompt
    first, second = (re.search(r"\d+", model.calls[0].cite(QUOTES[name]))[0] for name in ("first", "second"))
    assert "as of 2025-06-01" in prompt
    assert "Brightline Software Ltd (Supplier)" in prompt
    assert f"Section 8.2 is changed by source {second} from 2025-01-15" in prompt
    assert re.search(rf'<source id="{first}"[^>]* date="2023-07-01"', prompt)


@pytest.mark.parametrize(
    ("question", "as_of", "text"),
    [
        (CAP, None, "The cap is EUR 2,500,000. {second}"),
        (CAP, None, "Since 15 January 2025 the cap is EUR 2,500,000. {msa}{second}"),
        ("An outage began on 10 January 2023. What is the limit on total liability?", None, "EUR 2,500,000. {second}"),
        ("What was the limit on total liability on 1 July 2023?", None, "It was EUR 1,000,000. {first}"),
        ("What was the limit on total liability before July 2023?", None, "Before 1 July 2023, EUR 500,000. {msa}"),
        (CAP, "2022-12-31", "The cap is EUR 500,000. {msa}"),
        (CAP, "2024-03-01", "As of March 2024 the cap is EUR 1,000,000. {first}"),
        (ON_A_DAY, None, "On 1 March 2024 the cap was EUR 1,000,000. {first}"),
        (ON_A_DAY, None, "The cap in force on 1 March 2024 was EUR 1,000,000. {first}"),
        ("What was the limit on total liability in 2022?", None, "In 2022 it was EUR 500,000. {msa}"),
        ("What was the original limit on total liability?", None, "Until 30 June 2023 it was EUR 500,000. {msa}"),
        (CAP, None, "The cap is EUR 2,500,000. {second} It used to be EUR 500,000. {msa}"),
        (CAP, None, "Die Grenze liegt bei 2.500.000 EUR. {second} Früher waren es 500.000 EUR. {msa}"),
        (
            OVER_TIME,
            None,
            "It was EUR 500,000. {msa} It became EUR 1,000,000. {first} Now it is EUR 2,500,000. {second}",
        ),
        (CAP, None, "It is EUR 2,500,000. {second} It was EUR 1,000,000. {first} At first it was EUR 500,000. {msa}"),
    ],
)
def test_the_terms_of_the_day_that_is_asked_for_pass_and_so_does_their_history(answerer, model, question, as_of, text):
    model.script(writes(text))
    events = []
    response = answer(answerer, question, as_of=as_of, on_event=events.append)
    assert (response.status, len(model.calls)) == ("answered", 1), response.answer
    assert [event.text for event in events if isinstance(event, ClaimEvent)] == [each.text for each in response.claims]


@pytest.mark.parametrize(
    ("question", "text"),
    [
        (CAP, "The cap is EUR 500,000. {msa}"),
        (CAP, "The cap was set at EUR 500,000. {msa}"),
        (CAP, "The cap was raised to EUR 1,000,000. {msa}{first}"),
        (CAP, "The cap is EUR 1,000,000. {second}"),
        (CAP, "The cap is EUR 500,000, as was agreed. {msa}"),
        (CAP, "The cap is EUR 500,000. {msa}{second}"),
        (ON_A_DAY, "It was EUR 500,000. {msa}"),
        (ON_A_DAY, "It was EUR 2,500,000. {second}"),
        (ON_A_DAY, "On 1 March 2024 the cap was EUR 2,500,000. {second}"),
    ],
)
def test_the_terms_of_another_day_fail_with_the_reason(answerer, model, question, text):
    model.script(writes(text))
    response = answer(answerer, question)
    assert (response.status, response.claims[0].problems) == ("unverified", ["outdated"])
    assert "Section 8.2 is" in model.calls[1].body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("question", "text"),
    [
        (CAP, "The cap is EUR 500,000. {msa} It is EUR 2,500,000. {second}"),
        ("What is the limit on total liability in the agreement dated 1 March 2022?", "It is EUR 500,000. {msa}"),
        ("We signed in March 2022. What is the current limit on total liability?", "It is EUR 500,000. {msa}"),
    ],
)
def test_the_judge_is_told_of_earlier_terms_that_code_lets_pass(answerer, model, question, text):
    model.script(writes(text))
    answer(answerer, question)
    assert f"<note>Section 8.2 is replaced by {FIRST} from 2023-07-01.</note>" in model.judge_calls[0].prompt


def test_an_outdated_claim_is_repaired(answerer, model):
    model.script(writes("The cap is EUR 500,000. {msa}"), writes("The cap is EUR 2,500,000. {second}"))
    assert answer(answerer).answer == "The cap is EUR 2,500,000 [1]."


def test_an_answer_about_the_past_warns_of_what_came_later(answerer, model):
    model.script(writes("It was EUR 1,000,000. {first}"))
    [warning] = answer(answerer, ON_A_DAY).warnings
    assert (warning.code, SECOND in warning.message) == ("terms_changed", True)


def test_a_figure_that_was_replaced_keeps_its_unit_and_its_neighbours_stand(answerer, model):
    quotes = {"a": '"sixty (60)" are replaced by "one hundred and twenty (120)"', "b": "twenty (20) Business Days"}
    model.script(writes("Notice is 120 days. {a} A breach has 20 Business Days. {b}", **quotes))
    assert answer(answerer, "What notice is needed to terminate for convenience?").status == "answered"


@pytest.mark.parametrize(
    ("question", "hours", "status"),
    [
        ("", 24, "answered"),
        ("", 72, "unverified"),
        (" What does the 2024 policy say?", 72, "answered"),
        (" What was the rule in June 2024?", 72, "answered"),
        (" What was the rule on 3 June 2024?", 24, "partial"),
    ],
)
def test_a_later_version_wins(answerer, model, question, hours, status):
    model.script(
        writes(f"It {'was' if 'was' in question else 'is'} {hours} hours. {{a}}", a=f"({hours}) hours of discovery")
    )
    assert answer(answerer, f"How soon must vendors report a security incident?{question}", top_k=8).status == status


def test_with_no_model_a_clause_is_followed_by_its_changes(plain):
    text = answer(plain).answer
    places = [text.index(quote) for quote in QUOTES.values()]
    assert places == sorted(places)
    assert text.count(QUOTES["second"]) == 1
    assert "2,500,000" not in answer(plain, as_of="2024-03-01").answer


async def test_mcp_carries_the_changes_and_takes_a_day(plain):
    page = await call(plain, "read_document", {"collection": "default", "document_id": MSA})
    found = await call(plain, "retrieve", {"query": CAP, "policy": "single", "top_k": 2, "as_of": "2024-03-01"})
    assert {change["document_id"] for change in page.structured_content["changed_by"]} == {FIRST, SECOND}
    results = found.structured_content["results"]
    assert {change["document_id"] for result in results for change in result["changed_by"]} == {FIRST}


def test_a_chat_says_why_a_claim_is_out_of_date(answerer, model):
    model.script(writes("The cap is EUR 500,000. {msa}"))
    text = complete(answerer, [{"role": "user", "content": CAP}], "default").choices[0].message.content
    assert "**Unverified: Section 8.2 is replaced by" in text


@pytest.mark.parametrize(("as_of", "marked"), [(None, True), ("2024-03-01", False)])
def test_a_chat_takes_a_day_and_marks_the_sources_that_were_changed_by_then(answerer, model, as_of, marked):
    model.script(writes("It was EUR 500,000. {msa} It became EUR 1,000,000. {first}"))
    reply = complete(answerer, [{"role": "user", "content": OVER_TIME}], "default", extra_body={"as_of": as_of})
    _, original, amendment = re.split(r"\n\[\d\] ", reply.choices[0].message.content)
    assert f"*Section 8.2 is replaced by {FIRST} from 2023-07-01.*" in original
    assert (f"*Section 8.2 is changed by {SECOND}" in amendment) == marked


def amended(instruction):
    opening = (NORTHWIND / FIRST).read_text().partition("1. Section")[0]
    return [{"id": MSA, "text": (NORTHWIND / MSA).read_text()}, {"id": FIRST, "text": f"{opening}1. {instruction}"}]


def test_words_that_an_amendment_only_adds_to_stay_in_force(answerer, model):
    model.script(writes("The cap is EUR 500,000. {msa}"))
    documents = amended('Section 8.2 is amended by adding at its end: "This limit does not apply to fraud."')
    assert (answer(answerer, documents=documents).support, len(model.calls)) == ("supported", 1)


def test_an_amendment_that_names_no_clause_reaches_the_writer_and_the_judge_whatever_top_k_is(answerer, model):
    model.script(writes("The cap is EUR 500,000. {msa}"))
    answer(answerer, documents=amended("The parties agree that the ceiling is raised to EUR 750,000."), top_k=1)
    assert all(call.cite("raised to EUR 750,000") for call in (model.calls[0], model.judge_calls[0]))
    assert 'later="source 2"' in model.calls[0].prompt


@pytest.mark.parametrize("draft", DRAFTS, ids=[each["name"] for each in DRAFTS])
def test_the_old_term_is_not_green_under_a_judge_that_reads_its_sources(answerer, retriever, model, draft):
    for name in draft["files"]:
        retriever.client.upload_file(draft["name"], name, (FOLDER / draft["name"] / name).read_bytes())
    model.script(says(draft["stale_claim"] + " {a}", a=draft["stale_quote"]))
    model.judge_with(lambda call: rules(**{"contradicted": ""} if call.cite(draft["current_value"]) else {})(call))
    response = answer(answerer, draft["question"], collections=[draft["name"]], top_k=2)
    assert [claim.support == "supported" for claim in response.claims] == [False]


def test_an_answer_is_not_green_where_the_scope_hides_an_amendment(answerer, model):
    model.script(writes("The cap is EUR 500,000. {msa}"))
    response = answer(answerer, document_ids=[MSA])
    assert (response.status, "may be out of date" in response.answer) == ("partial", True)


def test_an_amendment_that_came_along_has_the_doubts_of_its_contract(answerer, model):
    model.script(writes("The cap is EUR 1,000,000. {first}"))
    response = answer(answerer, document_ids=[MSA, FIRST], top_k=1)
    assert [each.code for each in response.claims[0].findings] == ["amendment_hidden"]


def test_an_answer_is_not_green_where_a_later_passage_did_not_fit(answerer, model, monkeypatch):
    monkeypatch.setattr("dossier.answerer.evidence.sources.MOST_RELATED", 0)
    model.script(writes("The cap is EUR 500,000. {msa}"))
    response = answer(answerer, documents=amended("The parties agree that the ceiling is raised."), top_k=1)
    assert [finding.code for finding in response.claims[0].findings] == ["related_unread"]


def test_an_answer_warns_only_of_what_it_cites(answerer, model):
    documents = [*amended("The parties agree that the ceiling is raised."), {"id": "canteen", "text": "Lunch is free."}]
    model.script(says("Lunch is free. {a}", a="Lunch is free"))
    response = answer(answerer, documents=documents, top_k=30)
    assert (response.warnings, [each.code for each in response.retrieval.warnings]) == ([], ["amendment_unplaced"])


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("The cap is EUR 500,000. {msa}", "partial"),
        ("It began on 1 March 2022, with a cap of EUR 500,000. {msa}", "answered"),
    ],
)
def test_an_answer_about_a_day_before_the_contract_says_so(answerer, model, text, status):
    model.script(writes(text))
    response = answer(answerer, as_of="2020-01-01")
    assert (response.status, f"{MSA} is not in force before 2022-03-01." in response.answer) == (status, True)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("The cap is EUR 500,000. {msa}", "answered"),
        ("The cap is EUR 900,000. {a}", "partial"),
        ("The cap is EUR 500,000. {msa} A draft would make it EUR 900,000. {a}", "answered"),
    ],
)
def test_a_draft_is_not_in_force_and_is_mentioned(answerer, model, text, status):
    contract, draft = amended('Section 8.2 is replaced with: "Liability is limited to EUR 900,000."')
    model.script(writes(text, a="limited to EUR 900,000"))
    response = answer(answerer, documents=[contract, draft | {"text": f"DRAFT - NOT AGREED\n\n{draft['text']}"}])
    assert (response.status, "draft" in response.answer) == (status, True)


def test_a_change_that_waits_on_a_condition_leaves_the_clause_in_doubt(answerer, model):
    condition = "This Amendment takes effect only if the Customer's board approves it."
    documents = amended(f'Section 8.2 is replaced with: "Liability is limited to EUR 900,000."\n\n2. {condition}')
    for text in ("The cap is EUR 500,000. {msa}", "The cap is EUR 900,000. {a}"):
        model.script(writes(text, a="limited to EUR 900,000"))
        assert [each.code for each in answer(answerer, documents=documents).claims[0].findings] == ["terms_in_doubt"]


@pytest.mark.parametrize(("definitions", "support"), [(1, "doubtful"), (40, "supported")])
def test_which_words_of_a_long_clause_were_changed_is_left_to_the_judge(answerer, model, definitions, support):
    contract, amendment = amended("Section 8.2 is amended so that it also covers the Customer's affiliates.")
    longer = contract["text"].replace("EUR 500,000.", "EUR 500,000." + " The limit is for each claim." * definitions)
    model.script(writes("The cap is EUR 500,000. {msa}"))
    assert answer(answerer, documents=[contract | {"text": longer}, amendment]).support == support
    assert "which words" in model.judge_calls[0].prompt


def test_a_follow_up_that_names_a_day_gets_that_day_s_terms_without_a_model(plain):
    text = answer(plain, "And on 1 January 2024?", history=[{"question": CAP, "answer": "EUR 2,500,000."}]).answer
    assert ("EUR 1,000,000" in text, "2,500,000" in text) == (True, False)
