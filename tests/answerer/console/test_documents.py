"""Keys, uploads and the document panel, with no language model."""

import pytest
from playwright.sync_api import Error, expect

from tests.answerer.console.pages import ask, start_asking
from tests.support.processes import free_port

WRITER, READER = "writer-0123456789abcdef", "reader-0123456789abcdef"
MARKUP = '<img src="x" onerror="alert(1)"><script>alert(1)</script>'


@pytest.fixture(scope="module")
def guarded(browser, start_module_retriever, start_module_answerer):
    keys = [
        {"name": "writer", "key": WRITER, "role": "write"},
        {"name": "reader", "key": READER, "role": "read", "collections": ["public"]},
    ]
    return start_module_answerer(start_module_retriever(api_keys=keys))


@pytest.fixture
def client(guarded):
    """It leaves no collection behind, so the page always starts on the test's own."""
    client = guarded.client.with_key(WRITER)
    yield client
    for collection in client.list_collections().collections:
        client.delete_collection(collection.name)


def enter_key(page, key):
    page.get_by_label("API key", exact=True).fill(key)
    page.keyboard.press("Enter")
    return page


def open_first_quote(page):
    page.locator(".sources .document-link").first.click()
    return page.get_by_role("dialog")


def test_a_key_is_asked_for_kept_for_the_tab_and_can_be_forgotten(guarded, client, open_console):
    for collection in ("public", "private"):
        client.add_documents(collection, [{"id": "terms", "text": "Payment is net 30."}])
    page = open_console(guarded)

    enter_key(page, "not-a-key")
    expect(page.get_by_text("The service refused that key")).to_be_visible()
    enter_key(page, READER).reload()

    expect(page.locator(".chip")).to_have_text(["public1"])
    assert page.evaluate("localStorage.length") == 0
    page.get_by_role("button", name="Change key").click()
    page.get_by_role("button", name="Forget key").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("A key is needed")).to_be_visible()
    expect(page.locator(".chip")).to_have_count(0)


def test_chosen_and_dropped_files_are_reported_one_by_one_and_can_be_asked_about(guarded, client, open_console):
    page = enter_key(open_console(guarded), WRITER)
    expect(page.get_by_text("No collections yet")).to_be_visible()
    page.get_by_label("To collection").fill("contracts")
    terms = {"name": "terms #1?.md", "mimeType": "text/markdown", "buffer": b"Payment is due within 30 days."}

    page.get_by_label("Choose files").set_input_files([{**terms, "name": "setup.exe"}, terms])
    dropped = page.evaluate_handle(
        "() => { const data = new DataTransfer(); data.items.add(new File(['Hello.'], 'note.txt')); return data; }"
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dropped})

    expect(page.locator(".uploads li")).to_contain_text(["note.txtAdded", "terms #1?.mdAdded", "not supported"])
    expect(page.locator(".chip:has(:checked)")).to_have_text("contracts2")
    expect(ask(page, "When is payment due?").locator(".status h2")).to_have_text("Passages only")
    with page.expect_download() as download:
        open_first_quote(page).get_by_role("button", name="Original file").click()
    assert download.value.path().read_bytes() == terms["buffer"]


def test_a_dropped_folder_keeps_its_paths_as_ids(guarded, client, open_console, tmp_path):
    for name in ("acme/msa.txt", "globex/msa.txt", ".hidden.txt"):
        (tmp_path / "clients" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clients" / name).write_text("Payment is net 30.")
    page = enter_key(open_console(guarded), WRITER)
    expect(page.get_by_text("No collections yet")).to_be_visible()

    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path / "clients")], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 500, "data": data})

    expect(page.locator(".uploads li")).to_contain_text(["Added", "Added"])
    stored = {document.id: document.metadata["folder"] for document in client.list_documents("default").documents}
    assert stored == {"clients/acme/msa.txt": "clients/acme", "clients/globex/msa.txt": "clients/globex"}


def test_markup_stays_text_and_the_highlight_counts_code_points(guarded, client, open_console):
    quote = f"The 𠮷田 fee is {MARKUP} payable yearly."
    text = f"{'🎉' * 40}\n\n{quote}"
    client.add_documents("public", [{"id": f"a/{MARKUP}", "title": MARKUP, "text": text}])
    question = f"When is the fee payable? {MARKUP}"

    page = ask(enter_key(open_console(guarded), READER), question)
    page.locator(".sources li", has_text="payable yearly").get_by_role("button").click()

    expect(page.locator("mark")).to_be_visible()
    assert page.locator("mark").text_content() == quote
    assert page.locator(".document-text").text_content() == text
    expect(page.get_by_role("dialog").get_by_role("heading")).to_have_text(MARKUP)
    expect(page.locator(".run h1")).to_have_text(question)
    expect(page.locator("body script, body img:not(.brand img)")).to_have_count(0)


def test_the_browser_refuses_to_parse_a_string_as_html(guarded, browser):
    with browser.new_page() as page:
        page.goto(guarded.url)

        with pytest.raises(Error, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>text</b>'")


def test_a_long_document_opens_at_its_quote_and_grows_on_request(guarded, client, open_console):
    text = "It begins here." + " \n" * 30_000 + "The fee is payable yearly."
    client.add_documents("public", [{"id": "long", "text": text}])
    page = ask(enter_key(open_console(guarded), READER), "When is the fee payable?")

    page.locator(".sources li", has_text="payable yearly").get_by_role("button").click()

    expect(page.locator("mark")).to_be_in_viewport()
    assert "It begins here." not in page.locator(".document-text").text_content()
    page.get_by_role("button", name="Show earlier text").click()
    assert page.locator(".document-text").text_content() == text


def test_a_replaced_document_is_explained_and_a_deleted_one_erases_its_trace(guarded, client, open_console):
    client.add_documents("public", [{"id": "terms", "text": "Payment is net 30."}])
    page = ask(enter_key(open_console(guarded), READER), "When is payment due?")
    client.add_documents("public", [{"id": "terms", "text": "Payment is net 60."}])

    panel = open_first_quote(page)

    expect(panel).to_contain_text("This document has been replaced")
    expect(panel.locator("blockquote")).to_have_text("Payment is net 30.")
    panel.get_by_role("button", name="Open the current version").click()
    expect(panel).to_contain_text("The cited words are no longer in it.")
    expect(panel.locator(".document-text")).to_have_text("Payment is net 60.")
    expect(panel.locator("mark")).to_have_count(0)

    client.delete_document("public", "terms")
    page.keyboard.press("Escape")
    expect(open_first_quote(page)).to_contain_text("This document has been deleted")
    page.reload()
    expect(page.get_by_text("This trace was erased")).to_be_visible()
    expect(page.get_by_role("link", name="Erased question").first).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("ayment")


def test_a_retriever_that_is_down_is_explained_and_the_page_recovers(start_answerer, start_retriever, open_console):
    port = free_port()
    answerer = start_answerer(f"http://127.0.0.1:{port}")
    page = open_console(answerer)
    expect(page.get_by_role("alert")).to_contain_text("The collections can't be listed")

    start_retriever(port=port).client.add_documents("public", [{"id": "terms", "text": "Payment is net 30."}])
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_label("public")).to_be_checked()

    answerer.stop()
    start_asking(page)
    expect(page.get_by_role("alert")).to_contain_text("The service can't be reached")
