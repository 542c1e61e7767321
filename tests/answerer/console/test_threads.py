"""Conversations, and answers that are read again later, with no language model."""

import json

import pytest
from playwright.sync_api import expect

from tests.answerer.console.pages import (
    COLLEAGUE,
    WRITER,
    ask,
    button,
    copied,
    downloaded,
    fits_a_phone,
    follow_up,
    open_citation,
)

CAP, AGAIN = "What is Provider's total liability for outages limited to?", "And is that the cap for all outages?"
AGREEMENT, AMENDMENT = "hosting-agreement.md", "hosting-amendment.md"
NOTICE = "This answer may be out of date"


@pytest.fixture
def add(client, examples):
    return lambda name: client.upload_file("public", name, (examples / "hosting" / name).read_bytes())


@pytest.fixture
def page(guarded, open_console, add):
    add(AGREEMENT)
    return open_console(guarded, key=WRITER)


def set_options(page, day=None, instructions=None):
    page.locator("#options-toggle").click()
    for label, value in {"Terms as of": day, "Instructions": instructions}.items():
        if value is not None:
            page.get_by_label(label).fill(value)
    page.locator("#options-toggle").click()


def asked(page, client):
    return client.get_trace(page.url.rpartition("/")[2]).asked


def mark(page, verdict, note=""):
    button(page, f"Mark {verdict}").click()
    page.get_by_label("Note").fill(note)
    button(page, "Save").click()
    expect(page.locator(".marks")).to_contain_text(f"Marked {verdict}")


def test_a_follow_up_is_asked_for_the_date_that_options_show(page, client, add):
    add(AMENDMENT)
    expect(ask(page, CAP).locator(".answer")).to_contain_text("200,000")

    set_options(page, day="2024-03-01")
    expect(page.locator(".follow-up")).to_contain_text("terms as of Mar 1, 2024")
    follow_up(page, AGAIN)

    assert str(asked(page, client).as_of) == "2024-03-01"
    expect(page.locator(".answer")).not_to_contain_text("200,000")
    set_options(page, day="")
    follow_up(page, "And what is the cap now?")
    assert asked(page, client).as_of is None


def test_a_thread_outlasts_a_reload_and_goes_with_its_link(page, client, guarded, open_console):
    set_options(page, day="2024-03-01", instructions="We are the Customer.")
    follow_up(ask(page, CAP), AGAIN)
    button(page, "Share").click()
    button(page, "Share and copy link").click()
    expect(button(page, "Shared")).to_be_visible()

    page.reload()
    colleague = open_console(guarded, page.url.removeprefix(guarded.url), key=COLLEAGUE)

    for reader in (page, colleague):
        expect(reader.locator(".run h1")).to_have_text(AGAIN)
        expect(reader.locator(".exchange")).to_contain_text([CAP])
        expect(reader.locator(".run > header > p")).to_contain_text("Mar 1, 2024 · Instructions: We are the Customer.")
    with page.expect_request("**/answer") as sent:
        follow_up(page, "Who bears it?")
    assert [exchange["question"] for exchange in sent.value.post_data_json["history"]] == [CAP, AGAIN]
    assert (str(asked(page, client).as_of), asked(page, client).instructions) == ("2024-03-01", "We are the Customer.")
    assert fits_a_phone(page)


def test_an_answer_is_out_of_date_once_an_amendment_comes(page, examples):
    ask(page, CAP)

    page.get_by_label("Choose files").set_input_files(examples / "hosting" / AMENDMENT)

    for _ in ("at once", "opened again"):
        expect(page.locator(".callout", has_text=NOTICE)).to_contain_text(AMENDMENT)
        expect(page.locator(".status.caution")).to_be_visible()
        page.reload()
    button(page, "Ask again").click()
    expect(page.locator(".answer")).to_contain_text("200,000")
    expect(page.get_by_role("heading", name="Record")).to_be_visible()
    expect(page.get_by_text(NOTICE)).to_have_count(0)


@pytest.mark.parametrize("way_back", ["recent", "library", "focus"])
def test_the_notice_needs_no_reload(page, client, way_back):
    ask(page, CAP)
    client.upload_file("public", AGREEMENT, b"Liability for outages is unlimited.")

    if way_back == "recent":
        page.get_by_role("link", name=CAP).first.click()
    elif way_back == "library":
        page.get_by_role("link", name="Library").click()
        page.get_by_role("link", name="Ask", exact=True).click()
    else:
        page.evaluate("dispatchEvent(new Event('focus'))")

    expect(page.get_by_text(NOTICE)).to_be_visible()


def test_an_answer_on_the_page_is_erased_with_its_document(page, client):
    ask(page, CAP)
    client.delete_document("public", AGREEMENT)

    page.get_by_role("link", name=CAP).first.click()

    expect(page.get_by_text("This trace was erased")).to_be_visible()
    expect(page.get_by_role("link", name=CAP)).to_have_count(0)
    assert [words for words in ("outages", "50,000") if words in page.locator(".run").text_content()] == []


def test_a_citation_opens_after_its_documents_metadata_was_edited(page, client):
    ask(page, CAP)
    client.update_document("public", AGREEMENT, metadata={"owner": "legal"})

    page.reload()

    expect(open_citation(page).locator("mark")).to_be_visible()
    expect(page.get_by_text(NOTICE).or_(page.get_by_text("has been replaced"))).to_have_count(0)


def test_a_copy_and_a_print_say_all_that_speaks_against_an_answer(page, add):
    set_options(page, instructions="We are the Customer.")
    follow_up(ask(page, CAP), AGAIN)
    mark(page, "wrong", "It was renegotiated.")
    add(AMENDMENT)

    text = copied(page)

    page.emulate_media(media="print")
    for words in (CAP, AGAIN, "We are the Customer.", NOTICE, AMENDMENT, "Marked wrong", "It was renegotiated."):
        assert words in text
        assert words in page.locator("body").inner_text()


def test_print_looks_again_first_and_a_failed_look_is_said(page, add):
    ask(page, CAP)
    page.route("**/traces/*", lambda route: route.abort(), times=1)
    assert "It could not be checked whether this answer is still up to date" in copied(page)
    add(AMENDMENT)
    page.evaluate("void (print = () => console.log(document.body.innerText))")

    with page.expect_console_message(lambda line: CAP in line.text) as printed:
        button(page, "Print").click()

    assert NOTICE in printed.value.text


def test_answers_that_were_marked_for_two_days_download_with_their_days(page, add):
    add(AMENDMENT)
    for day in ("2024-03-01", "2025-03-01"):
        page.get_by_role("link", name="Dossier").click()
        set_options(page, day=day)
        mark(ask(page, CAP), "right")

    tasks = map(json.loads, downloaded(page, "Download marked answers").splitlines())

    assert sorted(task["as_of"] for task in tasks if task["text"] == CAP) == ["2024-03-01", "2025-03-01"]
