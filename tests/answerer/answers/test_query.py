"""Follow-ups, and questions in another language than the documents'."""

import pytest

from tests.answerer.contracts import NOTICE, ask, says
from tests.standins.messages import Raw

HISTORY = [{"question": "What is the cap on Acme's liability for losses?", "answer": "$1.5 million [1]."}]
GERMAN = "Mit welcher Frist kann man den Vertrag kündigen?"


def test_a_follow_up_is_searched_as_the_model_rewrites_it_and_answered_as_it_was_asked(answerer, model):
    rewritten = "<query>Globex liability cap</query><day>2026-01-01</day>"
    model.script(rewritten, says("It is $2.5 million. {a}", a="cap of $2.5 million"))
    response = ask(answerer, "Und bei Globex, Anfang 2026?", history=HISTORY, document_ids=None, top_k=1)
    trace = answerer.client.get_trace(response.retrieval.trace_id)
    assert (response.status, str(response.retrieval.as_of)) == ("answered", "2026-01-01")
    assert (trace.query, trace.question) == ("Globex liability cap", "Und bei Globex, Anfang 2026?")
    assert all("Acme's liability" in call.prompt and "Und bei Globex" in call.prompt for call in model.calls)


@pytest.mark.parametrize("reply", [Raw(500), "Sorry?", "<query> </query>"])
def test_where_the_model_gives_no_query_a_follow_up_is_searched_with_what_it_follows(answerer, model, reply):
    model.script(reply, says("It is $2.5 million. {a}", a="cap of $2.5 million"))
    response = ask(answerer, "And for Globex?", history=HISTORY, document_ids=None, top_k=2)
    assert (response.status, len(model.calls)) == ("answered", 2)


def test_a_question_in_another_language_is_searched_in_that_of_the_documents(answerer, model):
    model.script("<query>notice to terminate</query>", says("Die Frist beträgt 60 Tage. {a}", a=NOTICE))
    response = ask(answerer, GERMAN, top_k=1)
    assert "languages are: en." in model.calls[0].prompt
    assert (response.status, response.support, len(model.calls)) == ("answered", "supported", 2)


def test_a_question_in_the_documents_own_language_pays_for_no_rewriting(answerer, retriever, model):
    documents = [{"id": "vertrag", "text": "Jede Partei kann den Vertrag mit einer Frist von drei Monaten kündigen."}]
    retriever.client.add_documents("german", documents)
    ask(answerer)
    ask(answerer, GERMAN, document_ids=None, documents=documents)
    ask(answerer, GERMAN, document_ids=None, collections=["german"])
    assert [bool(call.sources) for call in model.calls] == [True] * 3


def test_nothing_is_rewritten_for_a_scope_that_is_refused_or_local_only(answerer, start_answerer, retriever, model):
    body = {"query": GERMAN, "history": HISTORY}
    assert answerer.http.post("/answer", json=body | {"collections": ["nowhere"]}).status_code == 404
    private = start_answerer(retriever, **model.settings, local_only_collections=["default"])
    assert private.http.post("/answer", json=body).json()["model"] is None
    assert model.calls == []


def test_without_a_model_a_change_of_subject_is_searched_alone(start_answerer, retriever):
    response = ask(start_answerer(retriever), "Which state's laws govern the licence?", history=HISTORY, top_k=1)
    assert "Delaware" in response.retrieval.results[0].text
