"""What may have changed a passage comes along with it, and a model or a person settles the pair. Through HTTP."""

import json
from pathlib import Path

import pytest

from dossier.api.errors import ConflictError, InvalidError, NotFoundError
from tests.retriever.amendments.members import amendment, contract

FOLDER = Path(__file__).parents[1] / "amendments/drafts"
DRAFTS = {each["name"]: each for each in map(json.loads, (FOLDER / "drafts.jsonl").read_text().splitlines())}
CONTRACT = (FOLDER / "side-letter/contract.txt").read_text()
LETTER = (FOLDER / "side-letter/letter.txt").read_text()
NOTICE = (FOLDER / "termination-notice/notice.txt").read_text()
PAYMENT = "Within how many days must the Customer pay an invoice?"


@pytest.fixture(scope="module")
def client(start_module_retriever):
    return start_module_retriever().client


@pytest.fixture
def shelf(client, request):
    return Shelf(client, f"c{abs(hash(request.node.name))}")


class Shelf:
    """One collection."""

    def __init__(self, client, name):
        self.client, self.name = client, name

    def add(self, **texts):
        self.client.add_documents(self.name, [{"id": name, "text": text} for name, text in texts.items()])

    def upload(self, draft):
        for name in DRAFTS[draft]["files"]:
            self.client.upload_file(self.name, name, (FOLDER / draft / name).read_bytes())

    def document(self, name):
        return self.client.get_document(self.name, name)

    def search(self, query=PAYMENT, **options):
        return self.client.retrieve(query, collections=[self.name], policy="single", **{"top_k": 30} | options)

    def passage(self, words="30 days", name="contract", **options):
        return next(x for x in self.search(**options).results if x.document_id == name and words in x.text)

    def pairs(self, state=None):
        return [(x.document_id, x.target_id, x.state) for x in self.client.list_pairs(self.name, state=state).pairs]

    def words(self, name, text):
        return {"start": self.document(name).text.rindex(text), "text": text}

    def read(self, name="letter", target="contract", **reading):
        versions = {"version": self.document(name).version, "target_version": self.document(target).version}
        return self.client.add_reading(self.name, {"document_id": name, "target_id": target} | versions | reading)

    def read_letter(self, **other):
        change = {
            "action": "change",
            "instruction": self.words("letter", "you may pay each invoice within 60 days of receipt"),
            "target": self.words("contract", "30 days"),
            "new": self.words("letter", "60 days"),
        }
        reading = {
            "kind": "amends",
            "shown_by": self.words("letter", "We refer to the Agreement"),
            "effective": {"day": "2026-01-12", "words": self.words("letter", "12 January 2026")},
            "changes": [change],
        }
        return self.read(**reading | other)

    def decide(self, decision, name="letter", target="contract", **more):
        return self.client.decide_pair(self.name, name, target, decision, **more)


def related(result):
    return [(each.document_id, each.reason) for each in result.related]


@pytest.mark.parametrize("name", DRAFTS)
def test_the_old_clause_is_marked_and_the_new_term_comes_along(shelf, name):
    draft = DRAFTS[name]
    shelf.upload(name)
    results = shelf.search(draft["question"], top_k=2).results

    stale = [each for each in results if draft["stale_quote"] in each.text]
    assert stale
    assert all(each.related or each.wordings for each in stale)
    passages = [own for each in results for own in (each, *each.related, *each.changed_by)]
    assert any(draft["current_value"] in each.text for each in passages)
    for own in (own for each in results for own in each.related):
        assert shelf.document(own.document_id).text[own.start : own.end] == own.text


def test_a_scope_hides_a_related_letter_and_says_that_it_does(shelf):
    shelf.add(contract=CONTRACT, letter=LETTER)
    response = shelf.search(document_ids=["contract"])

    assert {doubt.code for each in response.results for doubt in each.doubts} == {"amendment_hidden"}
    assert "letter" not in response.model_dump_json()
    assert related(shelf.passage()) == [("letter", "names_it")]
    assert not shelf.passage(as_of="2025-01-01").related
    assert not shelf.passage(as_of="2025-01-01", document_ids=["contract"]).doubts


def test_letters_that_find_no_room_are_counted_only_if_they_bear_on_the_passage(shelf):
    opening = LETTER.partition("We refer")[0]
    shelf.add(contract=CONTRACT, letter=LETTER, **{f"x{n}": f"{opening}Gate {n} is shut tomorrow." for n in range(9)})
    found = shelf.passage()
    assert (found.related[0].document_id, found.related_omitted) == ("letter", 0)

    shelf.add(**{f"y{days}": LETTER.replace("60 days", f"{days} days") for days in range(61, 66)})
    assert (len(shelf.passage().related), shelf.passage().related_omitted) == (4, 2)


def test_invoices_leave_no_answer_incomplete(shelf):
    invoice = "Invoice {0}\n\nHarrowgate to Pellam, {0} May 2026\n\nMonthly charge £{1}. Pay within 30 days of receipt."
    shelf.add(contract=CONTRACT, **{f"same{n}": invoice.format(n, "8,400") for n in range(1, 8)})
    assert (len(shelf.passage().related), shelf.passage().related_omitted) == (1, 0)

    shelf.add(**{f"other{n}": invoice.format(n, f"8,40{n}") for n in range(1, 8)})
    assert shelf.passage(query="Which law governs the agreement?").related_omitted == 0
    assert [each.code for each in shelf.passage(document_ids=["contract"]).doubts] == ["amendment_hidden"]


def test_a_page_of_the_scope_lists_related_documents_within_a_bound(shelf):
    shelf.add(contract=CONTRACT, **{f"y{days}": LETTER.replace("60 days", f"{days} days") for days in range(61, 84)})
    for text in (True, False):
        first = shelf.client.scope(collections=[shelf.name], text=text, limit=1).documents[0]
        assert (len(first.related), first.related_omitted) == (20, 3)


def test_order_forms_of_a_large_family_do_not_list_each_other(shelf):
    order = "Order Form {} under the Cleaning Services Agreement dated 14 March 2024\n\nCustomer: Pellam Foods Limited"
    shelf.add(contract=CONTRACT, **{f"order{n}": order.format(n) for n in range(30)})

    assert len(shelf.document("contract").family) == 31
    own = shelf.document("order7")
    assert ([each.document_id for each in own.family], own.family_omitted) == (["contract", "order7"], 29)


def test_an_order_form_comes_along_for_words_that_are_not_those_of_every_order_form(shelf):
    order = (
        "Order Form {0}\n\nThis Order Form is dated {0} May 2025 and is governed by the Cleaning Services Agreement "
        "dated 14 March 2024.\n\nCustomer: Pellam Foods Limited\n\n{1}"
    )
    shelf.add(contract=CONTRACT, special=order.format(29, "The Customer may pay within 75 days."))
    assert related(shelf.passage()) == [("special", "linked")]
    assert not any(each.related for each in shelf.search("Which law governs the agreement?").results)

    shelf.add(**{f"order{n}": order.format(n, f"Invoice {n} gates.") for n in range(1, 29)})
    assert (related(shelf.passage()), shelf.passage().related_omitted) == ([("special", "linked")], 0)
    for found in (shelf.passage(document_ids=["contract"]), shelf.passage(as_of="2025-05-28")):
        assert (found.related, found.related_omitted, found.doubts) == ([], 0, [])


def test_a_filter_that_hides_an_inline_letter_says_so(client):
    documents = [{"id": "contract", "text": CONTRACT}, {"id": "letter", "text": LETTER}]
    response = client.retrieve(PAYMENT, documents=documents, document_ids=["contract"])

    assert [each.code for each in response.warnings] == ["amendment_hidden"]
    assert "letter" not in response.model_dump_json()


def test_an_answer_about_a_day_before_the_contract_can_tell(shelf):
    shelf.add(contract=CONTRACT)
    assert str(shelf.passage(as_of="2020-01-01").validity.first_day) == "2024-03-14"


def test_a_models_reading_links_a_letter_and_ends_just_the_words_that_it_points_at(shelf):
    shelf.add(contract=CONTRACT, letter=LETTER)
    assert shelf.pairs() == [("letter", "contract", "unread")]
    pair = shelf.read_letter()

    assert (pair.state, pair.link.set_by, pair.link.changes[0].clause) == ("linked", "model", "3.2")
    old, new = shelf.passage().wordings
    assert (CONTRACT[old.start : old.end], str(old.last_day), old.doubt) == ("30 days", "2026-01-11", None)
    assert (new.document_id, str(new.first_day), new.doubt) == ("letter", "2026-01-12", None)
    assert (shelf.passage().related, shelf.pairs()) == ([], [])


def test_a_reading_lasts_until_a_text_changes_or_goes(shelf):
    shelf.add(contract=CONTRACT, letter=LETTER)
    shelf.read_letter()
    shelf.client.update_document(shelf.name, "letter", metadata={"team": "legal"})
    shelf.client.update_document(shelf.name, "contract", id="renamed")
    assert shelf.pairs("linked") == [("letter", "renamed", "linked")]

    shelf.client.update_document(shelf.name, "renamed", id="contract")
    shelf.add(contract=f"{CONTRACT}\nPage 2")
    assert shelf.pairs() == [("letter", "contract", "unread")]
    shelf.read_letter()
    shelf.client.delete_document(shelf.name, "contract")
    shelf.add(contract=f"{CONTRACT}\nPage 2")
    assert shelf.pairs() == [("letter", "contract", "unread")]


def test_a_reading_is_refused_unless_its_words_and_dates_stand_in_the_documents(shelf):
    shelf.add(contract=CONTRACT, letter=LETTER, other=contract())
    dated = shelf.words("letter", "12 January 2026")

    with pytest.raises(InvalidError, match="do not stand"):
        shelf.read_letter(shown_by={"start": 3, "text": "We amend it"})
    with pytest.raises(InvalidError, match="do not hold the date"):
        shelf.read_letter(effective={"day": "2026-01-13", "words": dated})
    with pytest.raises(InvalidError, match="Nothing relates"):
        shelf.read(target="other", kind="amends", shown_by=dated)
    with pytest.raises(ConflictError):
        shelf.read_letter(version="earlier")
    with pytest.raises(NotFoundError):
        shelf.decide("dismiss", target="absent")
    assert shelf.pairs() == [("letter", "contract", "unread")]


def test_a_pair_that_changes_nothing_is_settled_and_one_that_the_model_is_unsure_of_needs_a_person(shelf):
    shelf.add(contract=CONTRACT, letter=LETTER)

    assert shelf.read(kind=None, unsure=True).state == "needs_person"
    assert shelf.passage().related
    assert shelf.read(kind=None).state == "unrelated"
    assert not shelf.passage().related


def test_a_model_that_denies_a_link_of_the_patterns_leaves_the_pair_to_a_person(shelf):
    shelf.add(contract=contract(), letter=amendment())

    assert shelf.read(kind=None).state == "needs_person"
    assert not shelf.document("letter").links
    assert related(shelf.passage("$500")) == [("letter", "names_it")]


def test_a_person_outranks_the_model_and_a_dismissal_outlasts_uploads(shelf):
    shelf.add(contract=CONTRACT, letter=LETTER)
    shelf.read_letter()
    accepted = shelf.decide("accept").link
    assert (accepted.set_by, accepted.changes[0].new) == ("person", "60 days")
    assert shelf.read(kind=None).link.set_by == "person"

    assert shelf.decide("dismiss").state == "dismissed"
    shelf.add(letter=f"{LETTER}\nCopy to accounts.")
    assert (shelf.passage().related, shelf.passage().wordings, shelf.pairs()) == ([], [], [])
    assert shelf.decide("reopen").state == "unread"


def test_a_person_names_the_clauses_of_a_letter(shelf):
    shelf.add(contract=CONTRACT, letter=LETTER)
    pair = shelf.decide("accept", clauses=["3.2"], effective_date="2026-02-01")

    assert (pair.state, pair.link.clauses) == ("linked", ["3.2"])
    [change] = shelf.passage().changed_by
    assert (change.clause, str(change.effective_date)) == ("3.2", "2026-02-01")


def test_a_termination_gives_the_contract_its_last_day(shelf):
    shelf.add(contract=CONTRACT, letter=NOTICE)
    words = shelf.words("letter", "The Agreement will terminate on 31 August 2026")
    shelf.read(kind="terminates", shown_by=words, effective={"day": "2026-08-31", "words": words})

    found = shelf.passage()
    assert (str(found.validity.last_day), found.validity.ended_by) == ("2026-08-31", "letter")
    assert (related(found), found.doubts) == ([("letter", "linked")], [])


def test_an_amendment_that_is_bound_in_is_linked_to_its_own_file(shelf):
    shelf.upload("bound-in")
    name = "contract-file.pdf"
    new = shelf.words(name, "shall not exceed £600,000")
    change = {"action": "replace", "instruction": new, "target": shelf.words(name, "shall not exceed £250,000")}
    effective = {"day": "2026-02-02", "words": shelf.words(name, "2 February 2026")}
    assert shelf.read(name, name, kind="amends", shown_by=new, effective=effective, changes=[change]).state == "linked"

    found = shelf.passage("£250,000", name)
    days = [(str(each.first_day), str(each.last_day)) for each in found.wordings]
    assert days == [
        ("None", "2026-02-01"),
        ("2026-02-02", "None"),
    ]
    assert (str(found.validity.first_day), found.related) == ("2024-03-14", [])


def test_a_link_to_a_deleted_contract_does_not_attach_to_another_under_its_id(shelf):
    shelf.add(contract=CONTRACT, letter="Fees are now due in 60 days.")
    shelf.client.update_document(shelf.name, "letter", links=[{"kind": "amends", "document_id": "contract"}])
    shelf.client.delete_document(shelf.name, "contract")

    shelf.add(contract=contract())
    assert [link.document_id for link in shelf.document("letter").links] == [None]
    shelf.add(contract=CONTRACT)
    assert [link.document_id for link in shelf.document("letter").links] == ["contract"]


def test_a_person_says_what_is_a_draft(shelf):
    shelf.add(contract=contract(), letter=f"DRAFT\n\n{amendment()}")
    found = shelf.passage("$500")
    assert (found.changed_by, found.related[0].validity.draft) == ([], True)

    shelf.client.update_document(shelf.name, "letter", draft=False)
    assert [each.doubt for each in shelf.passage("$500").wordings] == [None, None]


def test_pairs_come_in_pages(shelf):
    shelf.add(contract=CONTRACT, **{f"y{days}": LETTER.replace("60 days", f"{days} days") for days in range(61, 66)})
    first = shelf.client.list_pairs(shelf.name, limit=3)
    second = shelf.client.list_pairs(shelf.name, limit=3, cursor=first.next_cursor)

    assert [each.document_id for each in (*first.pairs, *second.pairs)] == [f"y{days}" for days in range(61, 66)]
    assert (first.matching, second.next_cursor) == (5, None)
    assert shelf.client.list_pairs(shelf.name, document_id="y62").matching == 1
