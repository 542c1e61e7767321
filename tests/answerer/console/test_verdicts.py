"""What the page makes of a draft, and of the judge's verdicts on it."""

import threading

from playwright.sync_api import expect

from tests.answerer.console.pages import ask, button, copied, start_asking
from tests.answerer.console.scripts import three_claims
from tests.standins.messages import Reply, rules

LOSES = "The employee loses the bonus"


def test_a_draft_is_shown_as_unchecked_until_claims_replace_it(answerer, open_console, model):
    rewriting, judging = threading.Event(), threading.Event()
    model.script(
        lambda call: f"It is 15% of salary. {call.cite('up to 15% of base salary')}<search>sick pay</search>",
        lambda call: Reply([rewriting, three_claims(call)]),
    )
    model.judge_with(lambda call: Reply([judging, rules()(call)]))
    page = open_console(answerer)

    start_asking(page)

    expect(page.locator(".draft")).to_have_text("Draft: not yet checkedIt is 15% of salary.")
    rewriting.set()
    expect(page.locator(".draft")).to_contain_text(LOSES)
    expect(page.locator(".draft")).not_to_contain_text("15%")
    expect(page.locator(".claim, .status")).to_have_count(0)
    judging.set()
    expect(page.locator(".claim.good")).to_have_count(3)
    expect(page.locator(".draft")).to_have_count(0)
    page.get_by_role("heading", name="Record").click()
    page.locator(".record a").click()
    expect(page.locator(".run h1")).to_have_text("sick pay")


def test_asking_twice_asks_once_and_stop_keeps_nothing_unchecked(answerer, open_console, model):
    model.judge_with(Reply([threading.Event()]))
    page, asked = open_console(answerer), []
    page.on("request", lambda request: request.url.endswith("/answer") and asked.append(request))

    start_asking(page)
    button(page, "Ask").dblclick()
    expect(page.locator(".draft")).to_contain_text(LOSES)
    button(page, "Stop").click()

    expect(page.get_by_text("You stopped this question")).to_be_visible()
    expect(page.locator(".run")).not_to_contain_text(LOSES)
    assert len(asked) == 1


def test_a_supported_answer_is_green_with_the_judges_reasons(answerer, open_console, model):
    model.judge_with(rules("The clause says just that."))

    page = ask(open_console(answerer))

    expect(page.locator(".status.good h2")).to_have_text("Answered")
    expect(page.locator(".claim.good .judged")).to_have_text(["Judge: The clause says just that."] * 3)


def test_a_doubt_is_amber_and_its_reason_is_shown_once_and_copied(answerer, open_console, model):
    reason = "The handbook allows an exception."
    model.judge_with(rules(reason, doubtful=LOSES))

    page = ask(open_console(answerer))

    expect(page.locator(".status.caution h2")).to_have_text("Doubtful")
    assert page.locator(".claim.caution").inner_text().count(reason) == 1
    assert copied(page).count(reason) == 1


def test_a_claim_without_a_verdict_is_not_green(answerer, open_console, model):
    model.judge_with("I would rather not say.")

    page = ask(open_console(answerer))

    expect(page.locator(".status.caution h2")).to_have_text("Partly answered")
    expect(page.locator(".answer .good")).to_have_count(0)


def test_with_no_judge_an_answer_is_not_green(services, start_answerer, open_console, vllm, model):
    page = ask(open_console(start_answerer(services[0], **model.settings, judge_model="off")))

    expect(page.locator(".status.info")).to_contain_text("was not checked")
    expect(page.locator(".answer .good")).to_have_count(0)


def test_an_absence_names_its_documents_and_is_out_of_date_once_another_comes(answerer, open_console, model):
    model.script("<not_found>any rule on shares</not_found>")

    page = ask(open_console(answerer), "Do employees get shares?")

    names = ["employment-agreement.md", "staff-handbook.md"]
    expect(page.locator(".answer .callout .document-link")).to_contain_text(names)
    assert all(name in copied(page) for name in names)
    answerer.client.add_documents("examples", [{"id": "plan", "text": "Each employee gets 100 shares."}])
    page.reload()
    expect(page.get_by_text("This answer may be out of date")).to_be_visible()
    expect(page.locator(".status.caution h2")).to_have_text("Absent from these documents at the time")
    answerer.client.delete_document("examples", "plan")
