import threading
from email.message import EmailMessage

import pytest

from tests.answerer.contracts import ACME, NOT_FOUND, NOTICE, ask, says
from tests.standins.messages import Raw, Reply

MASCOT = says("The mascot may visit. {a}", a="mascot may visit the canteen")


def codes(response):
    return {warning.code for warning in response.warnings}


def test_what_the_search_missed_is_found_by_reading_everything(answerer, model):
    model.script(MASCOT)
    response = ask(answerer, top_k=1)
    assert "mascot" not in response.retrieval.results[0].text
    [citation] = response.citations
    assert (response.status, response.missing) == ("answered", None)
    assert citation.quote == ACME[citation.start : citation.end] == "mascot may visit the canteen"


@pytest.mark.parametrize("scope", [{}, {"document_ids": None, "documents": [{"id": "inline", "text": ACME}]}])
def test_absent_follows_a_read_of_every_chunk(answerer, model, scope):
    model.script(NOT_FOUND)
    response = ask(answerer, top_k=1, **scope)
    assert (response.status, response.missing) == ("absent", "what was asked")
    assert response.coverage.chunks_read == response.coverage.chunks_in_scope > 1
    shown = "\n".join(text for call in model.calls[1:] for text in call.sources.values())
    assert set(ACME.splitlines()) - {""} <= set(shown.splitlines())
    assert "Globex" not in shown


def test_windows_are_read_in_parallel(answerer, model):
    third = threading.Event()

    def waits_for_another(call):
        if len(model.calls) >= 3:
            third.set()
        return Reply([third, NOT_FOUND])

    model.script(NOT_FOUND, waits_for_another)
    assert ask(answerer, top_k=1).status == "absent"


def test_a_scope_that_the_first_prompt_held_whole_is_not_read_again(answerer, model):
    model.script(NOT_FOUND)
    response = ask(answerer, top_k=30)
    assert (response.status, len(model.calls)) == ("absent", 1)


def test_a_partial_answer_is_completed_and_keeps_what_it_had(answerer, model):
    model.script(says("Notice is 60 days. {a} <not_found>the mascot</not_found>", a=NOTICE), MASCOT)
    response = ask(answerer, top_k=1)
    assert (response.status, response.answer) == ("answered", "Notice is 60 days [1]. The mascot may visit [2].")


def test_a_part_that_is_nowhere_leaves_the_answer_partial(answerer, model):
    model.script(says("Notice is 60 days. {a} <not_found>audits</not_found>", a=NOTICE))
    response = ask(answerer, top_k=1)
    assert (response.status, response.missing, len(response.claims), codes(response)) == ("partial", "audits", 1, set())


@pytest.mark.parametrize(
    "failure",
    [
        Raw(500),
        Reply(NOT_FOUND, "max_tokens"),
        Reply(NOT_FOUND, ending="early"),
        " ",
        "The mascot may visit.",
        f"The mascot may visit. {NOT_FOUND}",
        f"The mascot may not swim. {NOT_FOUND}",
        'The mascot may visit. <cite source="99">mascot</cite>',
    ],
)
def test_one_failed_window_rules_out_absent(answerer, model, failure):
    model.script(lambda call: failure if "mascot" in call.prompt else NOT_FOUND)
    response = ask(answerer, top_k=1)
    assert (response.status, codes(response)) == ("not_found", {"full_read_failed"})
    assert response.coverage.chunks_read < response.coverage.chunks_in_scope


@pytest.mark.parametrize("remark", ["Nothing here bears on it.", "These sources don't cover it."])
def test_a_window_may_say_in_words_too_that_it_holds_nothing(answerer, model, remark):
    model.script(NOT_FOUND, f"{remark} {NOT_FOUND}")
    assert ask(answerer, top_k=1).status == "absent"


def test_a_lead_that_the_model_then_drops_rules_out_absent(answerer, model):
    model.script(lambda call: MASCOT(call) if "<missing>" in call.prompt else NOT_FOUND)
    response = ask(answerer, top_k=1)
    assert (response.status, codes(response)) == ("not_found", {"full_read_inconclusive"})


@pytest.mark.parametrize(
    ("claim", "status"), [("Notice is 90 days.", "not_found"), ("The agreement has no audit clause.", "absent")]
)
def test_a_finding_that_is_withdrawn_rules_out_absent(answerer, model, claim, status):
    model.script(says(claim + " {a}", a=NOTICE), NOT_FOUND)
    response = ask(answerer, top_k=30)
    assert (response.status, codes(response)) == (status, {"claim_withdrawn"})


def test_findings_are_returned_even_where_the_last_call_fails(answerer, model):
    model.script(NOT_FOUND, lambda call: MASCOT(call) if "<missing>" in call.prompt else Raw(500))
    response = ask(answerer, top_k=1)
    assert (response.status, response.claims[0].text) == ("partial", "The mascot may visit.")


def test_a_scope_over_the_ceiling_is_never_absent(answerer, start_answerer, retriever, model):
    model.script(NOT_FOUND)
    too_large = ask(start_answerer(retriever, **model.settings, full_read_tokens=50), top_k=1)
    too_dear = ask(answerer, top_k=1, max_total_tokens=2_000)
    assert [(each.status, each.coverage.chunks_read) for each in (too_large, too_dear)] == [("not_found", 1)] * 2
    assert (codes(too_large), codes(too_dear), len(model.calls)) == ({"scope_too_large"}, {"token_ceiling"}, 2)


@pytest.mark.parametrize("call_number", [1, 2])
def test_a_document_replaced_meanwhile_rules_out_absent(answerer, retriever, model, call_number):
    collection = f"changing-{call_number}"
    retriever.client.add_documents(collection, [{"id": "acme", "text": ACME}])

    def replaces(call):
        retriever.client.add_documents(collection, [{"id": "acme", "text": ACME.replace("Basic", "Gold")}])
        return NOT_FOUND

    model.script(*[NOT_FOUND] * (call_number - 1), replaces, NOT_FOUND)
    response = ask(answerer, collections=[collection], top_k=1)
    assert (response.status, codes(response)) == ("not_found", {"document_changed"})


def test_an_unreadable_part_rules_out_absent(answerer, retriever, model):
    mail = EmailMessage()
    mail["Subject"] = "The signed agreement"
    mail.set_content("It is attached.")
    mail.add_attachment(b"%PDF-1.7 cut off", "application", "pdf", filename="signed.pdf")
    retriever.client.upload_file("scans", "signed.eml", bytes(mail))
    model.script(NOT_FOUND)
    response = ask(answerer, collections=["scans"], document_ids=None)
    assert (response.status, codes(response)) == ("not_found", {"unreadable_attachment"})
    [row] = answerer.client.extract([{"name": "audit", "type": "text"}], collections=["scans"]).rows
    assert row.cells["audit"].status == "not_found"
