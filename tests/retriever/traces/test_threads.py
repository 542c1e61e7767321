"""A follow-up's trace knows the one before it, and an answer's further searches are part of its trace."""

import uuid

import pytest

from dossier.api.errors import NotFoundError
from dossier.api.retrieve import PART_OF_HEADER

KEYS = [
    {"name": "ann", "key": "ann-key", "role": "write"},
    {"name": "bob", "key": "bob-key"},
    {"name": "cy", "key": "cy-key", "collections": ["open-*"]},
]


@pytest.fixture(scope="module")
def service(start_module_retriever):
    return start_module_retriever(api_keys=KEYS, local_only_collections=["local-*"])


@pytest.fixture
def ann(service):
    return service.client.with_key("ann-key")


def collection(client, prefix="open"):
    name = f"{prefix}-{uuid.uuid4().hex}"
    client.add_documents(name, [{"id": "cap", "text": "The cap is 5,000."}, {"id": "fee", "text": "The fee is 40."}])
    return name


def search(client, name, document="cap", query="What is the cap?", **options):
    return client.retrieve(query, collections=[name], document_ids=[document], policy="single", **options)


def test_a_shared_follow_up_shows_its_thread_and_the_users_own_words(ann):
    name = collection(ann)
    first = search(ann, name).trace_id
    asked = {"question": "And then?", "instructions": "We buy.", "collections": [name], "as_of": "2025-01-01"}
    second = search(ann, name, query="The cap on 1 January 2024", as_of="2024-01-01", follows=first, asked=asked)
    ann.share_trace(second.trace_id)

    trace = ann.with_key("bob-key").get_trace(second.trace_id)
    assert trace.asked.model_dump(mode="json", exclude_defaults=True) == asked
    assert (trace.query, trace.request["as_of"]) == ("The cap on 1 January 2024", "2024-01-01")
    assert [(each.id, each.question) for each in trace.earlier] == [(first, "What is the cap?")]
    listed = [(each.question, each.follows) for each in ann.list_traces(limit=2).traces]
    assert listed == [("And then?", first), ("What is the cap?", None)]


def test_another_keys_trace_joins_a_thread_only_while_it_is_shared(ann):
    name, bob = collection(ann), ann.with_key("bob-key")
    first = search(ann, name).trace_id
    refused = search(bob, name, follows=first)
    assert ([each.code for each in refused.warnings], bob.get_trace(refused.trace_id).follows) == (
        ["thread_not_found"],
        None,
    )
    ann.share_trace(first)
    second = search(bob, name, follows=first).trace_id
    bob.share_trace(second)
    assert len(bob.get_trace(second).earlier) == 1
    ann.share_trace(first, False)
    assert bob.get_trace(second).earlier == []


def test_a_follow_up_is_as_private_as_its_thread(ann):
    private, public = collection(ann, "local"), collection(ann)
    second = search(ann, public, follows=search(ann, private).trace_id)
    third = search(ann, public, follows=second.trace_id)
    assert (search(ann, public).scope.local_only, third.scope.local_only) == (False, True)
    assert ann.scope(collections=[public], follows=third.trace_id, limit=0).totals.local_only
    ann.share_trace(third.trace_id)
    with pytest.raises(NotFoundError):
        ann.with_key("cy-key").get_trace(third.trace_id)


def test_a_delete_erases_the_follow_ups_of_an_answer_that_it_erases(ann):
    name = collection(ann)
    first = search(ann, name).trace_id
    before = search(ann, name, "fee", follows=first).trace_id
    ann.delete_document(name, "cap")
    after = search(ann, name, "fee", follows=first).trace_id
    assert [ann.get_trace(each).erased for each in (first, before, after)] == [True] * 3


@pytest.mark.parametrize("route", ["/retrieve", "/scope", "/collections/{}/documents/fee"])
def test_what_an_answer_reads_later_is_part_of_its_trace(service, ann, route):
    name = collection(ann)
    first = search(ann, name).trace_id
    headers = {"Authorization": "Bearer ann-key", PART_OF_HEADER: first}
    scope = {"collections": [name], "document_ids": ["fee"]}
    body = {"/retrieve": scope | {"query": "The fee", "policy": "single"}, "/scope": scope}.get(route)
    reply = service.http.request("POST" if body else "GET", route.format(name), json=body, headers=headers).json()

    further = [reply["trace_id"]] if route == "/retrieve" else []
    assert (ann.get_trace(first).further_searches, ann.list_traces(limit=1).traces[0].id) == (further, first)
    assert ann.foresee_erasure(name, "fee").traces == 1
    ann.delete_document(name, "fee")
    assert all(ann.get_trace(each).erased for each in (first, *further))
