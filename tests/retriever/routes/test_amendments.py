"""Families of documents, through HTTP."""

import re
from datetime import date
from pathlib import Path

import pytest

from dossier.api.errors import ForbiddenError, InvalidError, NotFoundError
from dossier.client import Client
from tests.retriever.policies.messages.rig import conclude_with_all, grep
from tests.standins.messages import MessagesStandin

NORTHWIND = {path.stem: path.read_text() for path in (Path(__file__).parents[1] / "amendments/northwind").glob("*.md")}
CAP = "What is the cap on each party's total liability?"


def load(client, collection, *names, **texts):
    texts = {name: NORTHWIND[name] for name in names} | texts
    return client.add_documents(collection, [{"id": name, "text": text} for name, text in texts.items()]).documents


@pytest.fixture(scope="module")
def client(start_module_retriever):
    client = start_module_retriever().client
    load(client, "default", *NORTHWIND)
    return client


def cap_clause(response):
    return next(result for result in response.results if result.document_id == "msa" and "8.2" in result.clauses)


def cap_changes(changes):
    return [(change.document_id, str(change.effective_date)) for change in changes if change.clause == "8.2"]


def codes(response):
    return [warning.code for warning in response.warnings]


def targets(client, collection, name):
    return [(link.kind, link.document_id) for link in client.get_document(collection, name).links]


@pytest.mark.parametrize("policy", ["single", "builtin"])
@pytest.mark.parametrize(
    ("as_of", "figures"),
    [
        ("2022-12-01", {"500,000"}),
        ("2024-03-01", {"500,000", "1,000,000"}),
        (None, {"500,000", "1,000,000", "2,500,000"}),
    ],
)
def test_results_hold_the_cap_in_force_and_no_later_one(client, policy, as_of, figures):
    response = client.retrieve(CAP, policy=policy, as_of=as_of, top_k=4)
    changes = [("amendment-1", "2023-07-01"), ("amendment-2", "2025-01-15")][: len(figures) - 1]

    text = " ".join(result.text for result in response.results)
    assert {each for each in ("500,000", "1,000,000", "2,500,000") if f"EUR {each}" in text} == figures
    assert cap_changes(cap_clause(response).changed_by) == changes
    assert not cap_clause(response).upcoming
    assert not response.warnings
    assert str(response.as_of) == (as_of or str(date.today()))


def test_a_search_model_is_told_of_changes_and_what_it_lists_brings_them(start_retriever):
    with MessagesStandin() as model:
        client = start_retriever(searcher_model="standin", searcher_base_url=model.url).client
        load(client, "default", "msa", "amendment-2")
        model.script(grep("EUR 500,000"), conclude_with_all)
        response = client.retrieve(CAP, policy="messages", deadline_s=3_000)

    assert re.search(r"<note>Changed from 2025-01-15 by 2_\d: [^<]*2,500,000", model.calls[1].prompt)
    assert [result.document_id for result in response.results][:2] == ["msa", "amendment-2"]


def test_a_change_gives_its_words_and_the_place_of_each(client):
    change = next(each for each in reversed(cap_clause(client.retrieve(CAP)).changed_by) if each.clause == "8.2")

    assert (change.action, change.old, change.new) == ("change", "EUR 1,000,000", "EUR 2,500,000")
    assert NORTHWIND["amendment-2"][change.start : change.end] == change.text
    assert NORTHWIND["msa"][change.target_start : change.target_end].startswith("8.2 Each")
    assert change.chunk_id in [chunk.chunk_id for chunk in client.get_document("default", "amendment-2").chunks]


def test_with_little_room_the_latest_change_comes_before_the_others(client):
    results = client.retrieve("liable for indirect or consequential loss", policy="single", top_k=2).results
    assert [result.document_id for result in results] == ["msa", "amendment-2"]


def test_a_question_that_names_a_day_gets_the_change_in_force_then_among_many(client):
    first = NORTHWIND["amendment-1"]
    later = {str(year): first.replace("2023", str(year)).replace("1,000,000", f"{year},000") for year in (2024, 2025)}
    load(client, "many", "msa", "amendment-1", **later)
    query = "Who was liable for indirect or consequential loss on 1 March 2024?"

    results = client.retrieve(query, collections=["many"], policy="single", top_k=3).results
    assert [result.document_id for result in results] == ["msa", "2025", "amendment-1"]


def test_an_amendment_brings_the_clause_that_it_changes(client):
    results = client.retrieve('the figure "EUR 2,500,000" is replaced', policy="single", top_k=4).results

    assert results[0].document_id == "amendment-2"
    assert any(result.document_id == "msa" and "8.2" in result.clauses for result in results)


def test_a_superseded_policy_is_marked_and_ranks_below_its_successor(client):
    query = "2024 vendor policy: report an incident within seventy-two hours"
    results = client.retrieve(query, policy="single").results
    order = [result.document_id for result in results if result.document_id.startswith("policy")]

    assert order == sorted(order, reverse=True)
    assert set(order) == {"policy-2024", "policy-2026"}
    assert {r.superseded_by.document_id for r in results if r.document_id == "policy-2024"} == {"policy-2026"}
    earlier = client.retrieve(query, policy="single", as_of="2025-06-01").results
    assert not any(result.superseded_by or result.document_id == "policy-2026" for result in earlier)


def test_a_filter_that_hides_an_amendment_is_warned_of_and_nothing_of_it_is_shown(client):
    response = client.retrieve(CAP, document_ids=["msa", "amendment-1"])
    page = client.scope(document_ids=["msa"])

    assert set(codes(response)) == set(codes(page.documents[0])) == {"amendment_hidden"}
    assert cap_changes(cap_clause(response).changed_by) == [("amendment-1", "2023-07-01")]
    assert "amendment-2" not in response.model_dump_json() + page.model_dump_json()
    assert not client.retrieve(CAP, document_ids=["msa"], as_of="2022-12-01").warnings
    assert client.scope(document_ids=["amendment-1"]).documents[0].links[0].document_id is None


def test_a_link_never_crosses_collections_so_a_key_learns_nothing_of_another(start_retriever):
    keys = [{"name": "all", "key": "all", "role": "write"}, {"name": "one", "key": "one", "collections": ["open"]}]
    url = start_retriever(api_keys=keys).url
    with Client(url, api_key="all") as owner, Client(url, api_key="one") as reader:
        load(owner, "open", "msa")
        load(owner, "closed", "amendment-2")

        assert targets(owner, "closed", "amendment-2") == [("amends", None)]
        assert not cap_clause(owner.retrieve(CAP, collections=["open", "closed"], policy="single")).changed_by
        response = reader.retrieve(CAP, collections=["open"], policy="single")
        assert "amendment" not in response.model_dump_json() + reader.get_document("open", "msa").model_dump_json()
        with pytest.raises(ForbiddenError):
            reader.update_document("open", "msa", links=[])


def test_a_document_comes_with_its_facts_and_its_family(client):
    msa = client.get_document("default", "msa")
    [link] = client.get_document("default", "amendment-1").links

    assert [(party.name, party.role) for party in msa.parties][1] == ("Brightline Software Ltd", "Supplier")
    assert [each.document_id for each in msa.family] == ["msa", "amendment-1", "amendment-2", "order-form"]
    assert (link.document_id, link.quote) == ("msa", "Master Services Agreement dated 1 March 2022")
    assert [(each.clause, each.action) for each in link.changes] == [("7.2", "replace"), ("8.2", "replace")]
    listed = {each.id: each for each in client.list_documents("default").documents}
    assert (listed["order-form"].links[0].kind, listed["order-form"].family_id) == ("belongs_to", "msa")
    then = client.get_document("default", "msa", as_of=date(2022, 12, 1))
    assert not any(chunk.changed_by for chunk in then.chunks)


def test_inline_documents_are_linked_too(client):
    documents = [{"id": name, "text": NORTHWIND[name]} for name in ("amendment-2", "msa")]

    assert cap_changes(cap_clause(client.retrieve(CAP, documents=documents)).changed_by)
    assert any(chunk.changed_by for chunk in client.scope(documents=documents).documents[1].chunks)
    assert codes(client.retrieve(CAP, documents=documents, document_ids=["msa"])) == ["amendment_hidden"]


def test_links_and_cached_results_follow_uploads_replacements_and_deletions(client):
    def changes():
        return cap_changes(cap_clause(client.retrieve(CAP, collections=["moving"], policy="single")).changed_by)

    assert codes(load(client, "moving", "amendment-1")[0]) == ["link_unresolved"]
    assert targets(client, "moving", "amendment-1") == [("amends", None)]
    load(client, "moving", "msa")
    assert changes() == [("amendment-1", "2023-07-01")]
    load(client, "moving", **{"amendment-1": NORTHWIND["amendment-1"].replace("1 July 2023", "1 July 2099")})
    assert changes() == []
    upcoming = cap_clause(client.retrieve(CAP, collections=["moving"], policy="single")).upcoming
    assert cap_changes(upcoming) == [("amendment-1", "2099-07-01")]
    client.delete_document("moving", "msa")
    assert targets(client, "moving", "amendment-1") == [("amends", None)]


def test_an_amendment_that_names_no_clause_is_named_in_a_warning_until_a_person_places_it(client):
    opening = NORTHWIND["amendment-1"].partition("1. Section")[0]
    load(client, "vague", "msa", letter=f"{opening}The parties' exposure is hereby increased to EUR 9,000,000.")
    ask = {"collections": ["vague"], "policy": "single"}

    [warning] = client.retrieve(CAP, **ask).warnings
    assert (warning.code, "'letter'" in warning.message) == ("amendment_unplaced", True)
    assert client.retrieve(CAP, **ask).cached
    client.update_document("vague", "letter", links=[{"kind": "amends", "document_id": "msa", "clauses": ["8.2"]}])
    response = client.retrieve(CAP, **ask)
    assert not response.warnings
    assert "9,000,000" in cap_clause(response).changed_by[0].text


def test_what_a_person_set_outlasts_uploads_until_it_is_reset(client):
    def upload(text, **metadata):
        return client.add_documents("set", [{"id": "a", "text": text, "metadata": metadata}]).documents[0].status

    text = NORTHWIND["amendment-1"]
    load(client, "set", "msa")
    upload(text, team="legal", draft=True)
    fields = {"links": [], "parties": [{"name": "Zephyr Ltd"}], "effective_date": None}
    client.update_document("set", "a", **fields, metadata={"team": "sales", "draft": None})

    assert upload(text, team="legal", draft=True) == "unchanged"
    assert upload(f"{text}\nCorrected.", team="legal", draft=True, year=2023) == "replaced"
    kept = client.get_document("set", "a")
    assert (kept.links, kept.parties[0].name, kept.effective_date) == ([], "Zephyr Ltd", None)
    assert kept.metadata == {"team": "sales", "year": 2023}
    assert client.scope(collections=["set"], where={"team": "sales"}).totals.documents == 1
    reset = client.update_document("set", "a", reset=kept.set_by_person)
    assert (reset.links[0].document_id, str(reset.effective_date), reset.set_by_person) == ("msa", "2023-07-01", [])
    assert reset.metadata == {"team": "legal", "draft": True, "year": 2023}


@pytest.mark.parametrize(("target", "message"), [("msa", "itself"), ("absent", "Upload it first")])
def test_a_link_that_leads_nowhere_is_refused(client, target, message):
    with pytest.raises(InvalidError, match=message):
        client.update_document("default", "msa", links=[{"kind": "amends", "document_id": target}])
    with pytest.raises(NotFoundError):
        client.update_document("default", "absent", effective_date="2020-01-01")


def test_a_contract_can_not_be_set_to_amend_its_own_amendment(client):
    with pytest.raises(InvalidError, match="circle"):
        client.update_document("default", "msa", links=[{"kind": "amends", "document_id": "amendment-1"}])
    with pytest.raises(InvalidError, match="circle"):
        client.decide_pair("default", "msa", "amendment-2", "accept", kind="supersedes")
