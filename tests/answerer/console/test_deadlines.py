"""Computed columns and ranges: which contracts must we give notice on?"""

import csv
import io
import json
import re
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from tests.answerer.console.pages import button, downloaded, fits_a_phone
from tests.answerer.console.suppliers import US, agreement, amendment, reader, twentieth, written
from tests.answerer.reviews.portfolio import ended
from tests.standins.messages import rules

FILES = {
    # The 20th is from 11 days before today to 19 days after it, so each of these holds on any day.
    "alder.md": agreement("Alder", 2, 36, "45 days' notice"),  # in its first term: due in 3 to 36 days
    "birch.md": agreement("Birch", -21, 12, "60 days' notice"),  # renewed 21 and 9 months ago: 18 to 51 days
    "cedar.md": agreement("Cedar", 5, 36, "30 days' notice"),
    "cedar-amendment.md": amendment("Cedar", 5, 36, "90 days' notice"),  # 49 to 82 days
    "damson.md": agreement("Damson", 5, 24, "90 days' notice"),
    "damson-amendment.md": amendment("Damson", 5, 24, "30 days' notice"),  # no longer due: 109 days at least
    "elm.md": agreement("Elm", 2, 24, "120 days' notice"),  # ends soon, but this year's day has passed
    "fir.md": agreement("Fir", 9, 24, "60 days' notice"),  # not yet
    "gorse.md": agreement("Gorse", 2, 12, None),  # ends soon, and needs no notice
    "hazel.md": agreement("Hazel", 3, 24, "reasonable notice"),  # no day can be worked out
}


@pytest.fixture(scope="module")
def answerer(browser, standins, start_module_retriever, start_module_answerer):
    return start_module_answerer(start_module_retriever(), **standins[1].settings, answer_retries=0)


def column(page, name):
    """The cells under a heading."""
    heading = page.locator(f".grid th[data-sort={name}]")
    return page.locator(f".grid tbody td:nth-child({heading.evaluate('cell => cell.cellIndex') + 1})")


def names(page):
    return page.locator(".grid tbody th strong")


def soon(page, label):
    return button(page.get_by_role("group", name="In the next 90 days"), label)


def test_from_the_shipped_playbook_to_the_contracts_whose_notice_is_due(answerer, open_console, model, examples):
    shipped = examples / "playbooks/commercial.json"
    model.script(reader(json.loads(shipped.read_text())))
    due = {
        "Alder": twentieth(2) - timedelta(45),
        "Birch": twentieth(3) - timedelta(60),
        "Cedar": twentieth(5) - timedelta(90),
    }
    page = open_console(answerer)
    page.get_by_label("To collection").fill("suppliers")
    page.get_by_label("Choose files").set_input_files(
        [{"name": name, "mimeType": "text/markdown", "buffer": text.encode()} for name, text in FILES.items()]
    )
    expect(page.locator("#upload-summary")).to_contain_text("10 stored")
    expect(page.locator("#ask .chip:has(:checked)")).to_have_text("suppliers10")

    page.get_by_role("link", name="Reviews").click()
    page.get_by_role("link", name="New review").click()
    page.get_by_label("Open playbook").set_input_files(shipped)
    expect(page.get_by_label("Rule's name").first).to_be_visible()
    page.get_by_label("Name", exact=True).fill("Suppliers")
    page.get_by_label("Our company's names").fill(US)
    button(page, "Estimate and run").click()
    button(page, "Start").click()
    expect(page.locator(".titled .tag")).to_have_text("Done")
    expect(names(page)).to_have_count(8)
    soon(page, "Notice deadline").click()

    expect(names(page)).to_have_text([f"{name} Services Agreement" for name in due])
    expect(column(page, "notice_deadline").locator(".value")).to_have_text([written(day) for day in due.values()])
    expect(column(page, "notice_deadline").first).to_be_in_viewport()
    expect(column(page, "term_end").locator(".value")).to_have_text([written(twentieth(each)) for each in (2, 3, 5)])
    expect(column(page, "first_term_end").nth(1)).to_have_text(written(twentieth(-21)))
    expect(page.locator(".grid tbody th").first).to_contain_text("Our role: Customer")

    button(page, "Calendar").click()
    events = re.findall(r"DTSTART;VALUE=DATE:(\d+)", downloaded(page, "Export").decode())
    assert events == [f"{day:%Y%m%d}" for day in due.values()]

    column(page, "notice_deadline").last.click()
    expect(page.locator(".formula p").first).to_contain_text("90 days")
    expect(page.locator(".cell .sources").first).to_contain_text("cedar-amendment.md")
    button(page, "Close").click()

    expect(page.locator(".omissions")).to_contain_text("1 row could not be decided")
    button(page, "List it").click()
    expect(names(page)).to_have_text(["Hazel Services Agreement"])
    expect(column(page, "renewal_notice")).to_have_text("reasonable noticeIn words")


ENDS = {"a": "31 May 2025", "b": "1 June 2025", "c": "30 August 2025", "d": "31 August 2025"}
FIELDS = [
    {"name": "end", "type": "date", "description": "The last day"},
    {"name": "fee", "type": "money", "description": "The yearly fee"},
    {"name": "notice", "type": "duration", "description": "The notice"},
    {"name": "deadline", "type": "date", "formula": "end - notice"},
]


@pytest.fixture
def page(answerer, open_console, model):
    """As of 1 June 2025. The fees are EUR 1,000 to 4,000, and the notices 10 to 40 days, the last in doubt."""
    patterns = {"end": r"\d+ \w+ 2025", "fee": r"EUR [\d,]+", "notice": r"\d+ days"}
    model.script(
        lambda call: "\n".join(
            f'<field name="{name}">{call.cite(re.search(pattern, " ".join(call.sources.values()))[0])}</field>'
            for name, pattern in patterns.items()
        )
    )
    model.judge_with(rules("Another clause shortens it.", doubtful="40 days"))
    documents = [
        {"id": name, "text": f"The last day is {end}. The fee is EUR {number},000 a year. Notice is {number}0 days."}
        for number, (name, end) in enumerate(ENDS.items(), 1)
    ]
    client = answerer.client
    client.add_documents("leases", documents)
    review = ended(client, client.create_review("Leases", FIELDS, collections=["leases"], as_of=date(2025, 6, 1)))
    page = open_console(answerer, f"/#/reviews/{review.id}", locale="en-GB")
    expect(names(page)).to_have_text(list(ENDS))
    return page


def filter_by(page, label, least="", most=""):
    button(page, "Filter by range").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Column").select_option(label)
    dialog.get_by_label("From").fill(least)
    dialog.get_by_label("To", exact=True).fill(most)
    button(dialog, "Filter").click()


def test_ranges_count_from_the_reviews_day_and_are_kept_in_the_address_and_the_export(page):
    expect(page.locator(".review")).to_contain_text("As of 1 Jun 2025")
    soon(page, "End").click()
    expect(names(page)).to_have_text(["b", "c"])
    soon(page, "End").click()

    filter_by(page, "Fee", "a lot")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("a lot")
    page.keyboard.press("Escape")
    filter_by(page, "Fee", "EUR 2,000")
    expect(names(page)).to_have_text(["b", "c", "d"])
    filter_by(page, "Notice", most="5 weeks")
    expect(names(page)).to_have_text(["b", "c"])
    filter_by(page, "Deadline", "2025-07-01", "2025-07-31")
    expect(names(page)).to_have_text(["c"])
    page.reload()

    expect(names(page)).to_have_text(["c"])
    assert fits_a_phone(page)
    button(page, "Remove: Deadline from 1 Jul 2025 to 31 Jul 2025").click()
    page.get_by_role("columnheader", name="Deadline").click()
    expect(names(page)).to_have_text(["c", "b"])
    lines = list(csv.reader(io.StringIO(downloaded(page, "CSV").decode("utf-8-sig"))))
    assert [line[0] for line in lines[1:]] == ["c", "b"]


def test_a_computed_cell_shows_its_working_and_follows_a_correction_of_its_input(page, model):
    calls = len(model.calls)
    column(page, "deadline").first.click()
    expect(page.locator(".cell-value")).to_have_text("21 May 2025")
    expect(page.locator(".formula")).to_contain_text(re.compile("31 May 2025.*10 days"))
    expect(page.locator(".cell blockquote")).to_have_text(["31 May 2025", "10 days"])
    expect(button(page, "Correct")).to_have_count(0)

    button(page.locator(".inputs"), "Notice").click()
    page.get_by_label("Value", exact=True).fill("3 weeks")
    page.keyboard.press("Enter")
    expect(button(page, "Back to Deadline")).to_be_focused()
    page.keyboard.press("Enter")

    expect(page.locator(".cell-value")).to_contain_text("10 May 2025")
    page.keyboard.press("Escape")
    expect(column(page, "deadline").first).to_contain_text("10 May 2025")
    assert len(model.calls) == calls
    expect(column(page, "deadline").last).to_have_text("22 July 2025Doubtful")
    column(page, "deadline").last.click()
    expect(page.locator(".cell .callout")).to_contain_text("Another clause shortens it.")


def test_a_formula_is_added_at_no_cost_and_a_faulty_one_is_refused_in_plain_words(page):
    page.get_by_role("link", name="Change columns").click()
    button(page, "Add column").click()
    page.keyboard.insert_text("Three years")
    page.get_by_label("Type").last.select_option("Money")
    page.get_by_label("Filled by").last.select_option("A formula")
    page.get_by_label("Formula", exact=True).last.fill("3 * fees")
    button(page, "Estimate and run").click()
    expect(page.get_by_role("alert").locator("p").first).to_contain_text(re.compile(r"^[^`]*fees[^`]*$"))

    page.get_by_label("Formula", exact=True).last.fill("fee ** 3")
    button(page, "Estimate and run").click()
    expect(page.get_by_role("alert").locator("p").first).to_contain_text("A if CONDITION else B, brackets")

    page.get_by_label("Formula", exact=True).last.fill("3 * fee")
    page.get_by_label("Column", exact=True).nth(1).fill("price")
    page.get_by_label("Column", exact=True).nth(3).fill("due")
    button(page, "Estimate and run").click()
    expect(page.get_by_role("dialog")).to_contain_text("0 of 4")
    button(page, "Run").click()

    expect(column(page, "due").first).to_have_text("21 May 2025")
    expect(column(page, "three_years")).to_have_text(["EUR 3,000", "EUR 6,000", "EUR 9,000", "EUR 12,000"])
