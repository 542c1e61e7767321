"""What a user does on the page."""

from playwright.sync_api import expect

from tests.answerer.console.scripts import QUESTION


def start_asking(page, question=QUESTION):
    expect(page.get_by_role("checkbox", checked=True).first).to_be_visible()
    page.get_by_role("textbox", name="Question").fill(question)
    page.keyboard.press("Enter")


def ask(page, question=QUESTION):
    """Returns once the trace is on the page, which is the last thing to come."""
    start_asking(page, question)
    expect(page.get_by_role("heading", name="Record")).to_be_visible()
    return page


def open_citation(page, number=1):
    page.get_by_role("button", name=f"Citation {number}:").first.click()
    return page.get_by_role("dialog")
