"""What the page says of whether a source is in force, with no language model."""

import re

import pytest
from playwright.sync_api import expect

from tests.answerer.console.pages import WRITER, ask, button, copied, fits_a_phone, open_citation

CAP = "What is Provider's total liability for outages limited to?"
AGREEMENT = "hosting-agreement.md"
LETTER = """Sample Cloud Inc., to Example Retail Ltd

12 January 2026

Hosting Agreement dated 1 February 2023

We are content that our total liability for outages and lost data goes up to $90,000 from now on.
"""


@pytest.fixture
def page(guarded, client, open_console, examples):
    client.upload_file("public", AGREEMENT, (examples / "hosting" / AGREEMENT).read_bytes())
    return open_console(guarded, key=WRITER)


def cap(page):
    return page.locator(".answer .sources > li", has_text="limited to $50,000")


def test_a_later_letter_is_listed_under_the_quote_with_its_reason_and_opens(page, client):
    client.add_documents("public", [{"id": "letter", "text": LETTER}])
    ask(page, CAP)

    cap(page).get_by_text("1 later document may bear on this").click()

    expect(cap(page).locator(".related")).to_contain_text("It names this contract")
    assert fits_a_phone(page)
    assert re.search("May bear on it: letter .* It names this contract", copied(page))
    button(cap(page), "letter").click()
    expect(page.locator("mark")).to_contain_text("$90,000")


@pytest.mark.parametrize(
    ("day", "label", "why"),
    [
        ("2022-01-01", "Not yet in force", "It is in force only from Feb 1, 2023."),
        ("2026-07-01", "Ended", "Its last day was Jun 30, 2026, and notice ended it."),
    ],
)
def test_a_quote_says_that_its_contract_had_not_begun_or_has_ended(page, client, day, label, why):
    client.add_documents("public", [{"id": "notice", "text": "We are leaving."}])
    ending = {"decision": "accept", "kind": "terminates", "effective_date": "2026-06-30"}
    client.decide_pair("public", document_id="notice", target_id=AGREEMENT, **ending)
    button(page, "Options").click()
    page.get_by_label("Terms as of").fill(day)

    ask(page, CAP)

    expect(cap(page).locator(".tag", has_text=label)).to_be_visible()
    expect(cap(page)).to_contain_text(why)
    assert why in copied(page)
    expect(open_citation(page).locator(".callout", has_text=label)).to_contain_text(why)


def test_a_document_that_a_person_calls_a_draft_is_marked_everywhere(page):
    page.get_by_role("link", name="Library").click()
    page.locator(".documents .document-link").click()
    button(page, "Details").click()
    button(page, "Edit").click()
    page.get_by_label("It is a draft").check()

    button(page, "Save").click()

    expect(page.locator(".pane")).to_contain_text("Draft (set by a person)")
    button(page, "Close").click()
    expect(page.locator(".documents .tag")).to_have_text(["Draft"])
    page.get_by_role("link", name="Ask", exact=True).click()
    expect(cap(ask(page, CAP))).to_contain_text("It is a draft that was not agreed")


def test_a_doubt_about_a_document_marks_its_quote_and_is_spelt_out_once(page, client):
    client.add_documents("public", [{"id": "note", "text": "Everything is different now."}])
    client.update_document("public", "note", links=[{"kind": "amends", "document_id": AGREEMENT}])
    doubt = "could be tied to a clause"

    ask(page, CAP)

    expect(cap(page).locator(".tag", has_text="In doubt")).to_be_visible()
    assert page.locator(".run").inner_text().count(doubt) == 1
    cap(page).locator(".marker").click()
    expect(page.locator(".pane .callout", has_text=doubt)).to_have_count(1)
