"""The library's pairs of documents: the model reads them, and a person settles the rest."""

import threading

import pytest
from playwright.sync_api import expect

from tests.answerer.console.pages import READER, WRITER, button, fits_a_phone
from tests.answerer.linking.readings import CONTRACT, LETTER, shown, side_letter
from tests.standins.messages import Raw, Reply
from tests.support.servers import wait_until

TEXTS = {"contract.txt": CONTRACT, "letter.txt": LETTER, "<b>note</b>": LETTER.replace("Dear Sirs", "Dear all")}
DOCUMENTS = [{"id": name, "text": text} for name, text in TEXTS.items()]


@pytest.fixture
def library(answerer, open_console):
    answerer.client.add_documents("deals", DOCUMENTS)
    yield open_console(answerer, "/#/library/deals")
    answerer.client.delete_collection("deals")


def start_reading(page):
    button(page, "Link with the model").click()
    button(page, "Start").click()


def test_the_model_links_a_letter_and_a_person_names_the_clause_of_another(library, model, answerer):
    model.script(lambda call: side_letter() if "Dear Sirs" in shown(call, "later") else "<kind>unsure</kind>")
    button(library, "Link with the model").click()
    expect(library.get_by_role("dialog")).to_contain_text("Tokens")
    assert not model.calls
    button(library, "Start").click()
    expect(library.get_by_text("1 linked")).to_be_visible()

    library.get_by_role("link", name="Show them").click()
    card = library.locator(".pair", has_text="<b>note</b> may change contract.txt")
    expect(card).to_contain_text("Needs a person")
    assert fits_a_phone(library)
    button(card, "Accept").click()
    library.get_by_label("Clauses that it changes").fill("3.2; 3.1")
    library.get_by_label("In force from").fill("2026-03-01")
    button(library, "Link").click()
    expect(card).to_have_count(0)
    note = answerer.client.get_document("deals", "<b>note</b>")
    assert (note.links[0].clauses, str(note.effective_date)) == (["3.2", "3.1"], "2026-03-01")

    library.get_by_label("Show").select_option("linked")
    expect(library.locator(".pair", has_text="<b>note</b> amends")).to_contain_text("Set by a person")
    linked = library.locator(".pair", has_text="letter.txt amends contract.txt")
    expect(linked).to_contain_text("Read by a model · changes 3.2")
    button(linked, "letter.txt").click()
    expect(library.get_by_role("dialog").locator("mark")).to_have_text("We refer to the Agreement")


def test_a_run_that_fails_or_is_stopped_says_so_and_can_be_run_again(library, model):
    model.script(Raw(500))
    start_reading(library)
    expect(library.get_by_text("still unread")).to_be_visible()

    model.script(Reply([threading.Event()]))
    start_reading(library)
    wait_until(lambda: model.calls)
    button(library, "Stop").click()
    expect(library.get_by_text("What was read is kept")).to_be_visible()
    expect(button(library, "Link with the model")).to_be_enabled()
    wait_until(model.calls[0].hung_up.is_set)


def test_with_no_model_a_writer_dismisses_and_reopens_a_pair_and_a_reader_only_looks(guarded, client, open_console):
    client.add_documents("public", DOCUMENTS[:2])
    reader = open_console(guarded, "/#/library/public/links", key=READER)
    expect(reader.locator(".pair")).to_contain_text("It names this contract")
    expect(button(reader, "Accept")).to_have_count(0)

    page = open_console(guarded, "/#/library/public/links", key=WRITER)
    expect(page.locator(".pair")).to_be_visible()
    expect(button(page, "Link with the model")).to_have_count(0)
    button(page, "Dismiss for good").click()
    expect(page.get_by_text("Nothing is left to settle")).to_be_visible()
    page.get_by_label("Show").select_option("dismissed")
    button(page, "Reopen").click()
    expect(page.locator(".pair")).to_have_count(0)
    assert [each.state for each in client.list_pairs("public").pairs] == ["unread"]
