"""What a user does on the page."""

from playwright.sync_api import expect

from tests.answerer.console.scripts import QUESTION

WRITER, READER, COLLEAGUE = (f"{name}-0123456789abcdef" for name in ("writer", "reader", "colleague"))
KEYS = [
    {"name": "writer", "key": WRITER, "role": "write"},
    {"name": "reader", "key": READER, "role": "read", "collections": ["public"]},
    {"name": "colleague", "key": COLLEAGUE, "role": "read", "collections": ["public"]},
]


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def enter_key(page, key):
    page.get_by_label("API key", exact=True).fill(key)
    page.keyboard.press("Enter")


def downloaded(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return download.value.path().read_bytes()


def copied(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(page, "Copy").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def fits_a_phone(page):
    page.set_viewport_size({"width": 320, "height": 640})
    return page.evaluate("document.documentElement.scrollWidth") == 320


def start_asking(page, question=QUESTION):
    expect(page.locator("#ask .chip:is(.chosen, :has(:checked))").first).to_be_visible()
    page.get_by_role("textbox", name="Question").fill(question)
    page.keyboard.press("Enter")


def ask(page, question=QUESTION):
    """Returns once the trace is on the page, which is the last thing to come."""
    start_asking(page, question)
    expect(page.get_by_role("heading", name="Record")).to_be_visible()
    return page


def follow_up(page, question):
    page.get_by_label("Ask a follow-up").fill(question)
    page.keyboard.press("Enter")
    expect(page.locator(".run h1")).to_have_text(question)
    expect(page.get_by_role("heading", name="Record")).to_be_visible()


def open_citation(page, number=1):
    page.get_by_role("button", name=f"Citation {number}:").first.click()
    return page.get_by_role("dialog")
