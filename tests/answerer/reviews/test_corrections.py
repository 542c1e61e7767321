"""What a person says of a cell is never lost, and never hides a newer reading."""

import threading

import pytest

from dossier.api.errors import ConflictError, InvalidError
from tests.answerer.reviews.portfolio import CAP, DEADLINE, END, ESCROW, NOTICE, broken, contract, ended, read
from tests.standins.messages import Reply
from tests.support.servers import wait_until

DESCRIBED = NOTICE | {"description": "The notice to terminate"}


def test_a_correction_outlasts_runs_and_is_marked_when_its_document_changes(desk):
    review = desk.review()
    row = desk.client.correct_cell(review.id, "c0005", "notice", "two weeks", note="See the side letter.")
    cell = row.cells["notice"]
    assert (cell.value, cell.text, cell.correction.by, cell.correction.read_text) == (
        "P2W",
        "2 weeks",
        "ann",
        "60 days",
    )
    assert (broken(row), cell.correction.outdated) == ([("Escrow", "high")], False)

    desk.add(contract(5, days=45))
    assert desk.client.get_review(review.id, key="c0005").rows[0].cells["notice"].correction.outdated
    row = desk.again(review).rows[2]
    cell = row.cells["notice"]
    assert (cell.text, cell.correction.outdated, cell.correction.read_text) == ("2 weeks", True, "45 days")
    assert (broken(row), row.unchecked_rules) == ([("Escrow", "high")], ["notice <= '30 days'"])

    row = desk.client.correct_cell(review.id, "c0005", "notice", action="confirm")
    made = row.cells["notice"].correction
    assert (made.action, made.outdated, made.note, row.unchecked_rules) == (
        "correct",
        False,
        "See the side letter.",
        [],
    )
    row = desk.client.correct_cell(review.id, "c0005", "notice", action="clear")
    assert (row.cells["notice"].text, row.cells["notice"].correction, len(row.violations)) == ("45 days", None, 2)
    with pytest.raises(InvalidError, match="such as '60 days'"):
        desk.client.correct_cell(review.id, "c0005", "notice", "soon")


def test_a_correction_made_while_its_row_is_read_decides_the_rules(desk):
    gate = threading.Event()
    desk.model.script(lambda call: Reply([gate, read(call)]))
    review = desk.start()
    wait_until(lambda: len(desk.model.calls) == 3)
    desk.client.correct_cell(review.id, "c0005", "notice", "5 days")
    gate.set()
    row = ended(desk.client, review).rows[2]
    assert (row.cells["notice"].text, broken(row), len(desk.model.calls)) == ("5 days", [("Escrow", "high")], 3)


def test_a_confirmation_gives_way_to_a_new_reading_that_differs(desk):
    review = desk.review()
    for key in ("c0000", "c0001"):
        desk.client.correct_cell(review.id, key, "notice", action="confirm")
    desk.add(contract(0, more="It is signed."), contract(1, days=200))
    same, other, _ = desk.again(review).rows

    assert (same.cells["notice"].correction.outdated, same.cells["notice"].earlier_confirmation) == (True, None)
    cell = other.cells["notice"]
    assert (cell.text, cell.citations[0].quote, cell.correction) == ("200 days", "200 days' notice", None)
    assert (cell.earlier_confirmation.text, cell.earlier_confirmation.by) == ("20 days", "ann")
    assert desk.keys(review, violation="Short notice") == ["c0001", "c0005"]
    assert b"Notice was confirmed as 20 days, before a change." in desk.client.export_review(review.id, "csv")

    cell = desk.client.correct_cell(review.id, "c0001", "notice", action="confirm").cells["notice"]
    assert (cell.text, cell.correction.outdated, cell.earlier_confirmation) == ("200 days", False, None)


def test_a_value_that_another_run_has_just_changed_is_not_confirmed_unseen(desk):
    review = desk.review()
    desk.add(contract(0, days=200))
    changed = desk.again(review).rows[0]
    with pytest.raises(ConflictError, match="The row changed"):
        desk.client.correct_cell(review.id, "c0000", "notice", action="confirm", revision=review.rows[0].revision)
    for row in (changed, review.rows[1]):
        desk.client.correct_cell(review.id, row.key, "notice", action="confirm", revision=row.revision)


def test_a_cell_is_corrected_to_words(desk):
    review = desk.review([CAP], rules=["present(cap)", "cap > 'EUR 1,000'"])
    desk.client.correct_cell(review.id, "c0001", "cap", words="the fees paid")
    row = desk.client.correct_cell(review.id, "c0001", "cap", action="confirm")
    cell = row.cells["cap"]
    assert (cell.status, cell.value, cell.words, cell.correction.text) == ("present", None, *["the fees paid"] * 2)
    assert (row.violations, row.unchecked_rules) == ([], ["cap > 'EUR 1,000'"])
    assert desk.keys(review, status="present") == ["c0001"]


def test_a_correction_that_cannot_be_stored_is_refused(desk):
    review = desk.review([NOTICE, CAP, END, DEADLINE, {"name": "seats", "type": "number"}], rules=[])
    huge = "9" * 401
    for field, given in [
        ("seats", {"value": int(huge)}),
        ("seats", {"value": huge}),
        ("cap", {"value": f"EUR {huge}"}),
        ("notice", {"value": f"{huge} days"}),
        ("notice", {}),
        ("notice", {"value": "5 days", "words": "soon"}),
        ("notice", {"words": " "}),
        ("deadline", {"value": "1 May 2030"}),
    ]:
        body = {"key": "c0001", "field": field, "action": "correct"} | given
        reply = desk.answerer.http.post(
            f"/reviews/{review.id}/corrections", json=body, headers={"Authorization": "Bearer ann-secret-key"}
        )
        assert reply.status_code == 422, (field, reply.text)
    assert desk.client.get_review(review.id).rows == review.rows


@pytest.mark.parametrize("told", [{"renamed_from": "notice"}, {}])
def test_a_renamed_field_keeps_its_readings_and_corrections(desk, told):
    review = desk.review([DESCRIBED, ESCROW], rules=[])
    desk.client.correct_cell(review.id, "c0001", "notice", "5 days")
    fields = [ESCROW, DESCRIBED | {"name": "period"} | told]
    assert desk.client.estimate_run(review.id, fields=fields).rows_to_read == 0
    for _ in range(2):
        review = desk.again(review, fields=fields)
        cells = [row.cells["period"] for row in review.rows]
        assert [cell.text for cell in cells] == ["10 days", "5 days", "60 days"]
        assert (cells[1].correction.outdated, desk.model.calls) == (False, [])
    assert review.request["fields"][1] == DESCRIBED | {"name": "period"}


def test_two_fields_swap_their_names(desk):
    cap = CAP | {"description": "The cap"}
    review = desk.review([DESCRIBED, cap], rules=[])
    fields = [DESCRIBED | {"name": "cap", "renamed_from": "notice"}, cap | {"name": "notice", "renamed_from": "cap"}]
    for _ in range(2):
        cells = desk.again(review, fields=fields).rows[0].cells
        assert (cells["cap"].text, cells["notice"].text, desk.model.calls) == ("10 days", "EUR 5,000", [])


def test_a_field_that_asks_by_its_name_is_read_again_under_another_and_keeps_its_corrections(desk):
    review = desk.review([{"name": "term", "type": "duration"}], rules=[])
    desk.client.correct_cell(review.id, "c0001", "term", "5 days")
    cells = [row.cells["notice"] for row in desk.again(review, fields=[NOTICE]).rows]
    assert ([cell.text for cell in cells], cells[1].correction.outdated) == (["10 days", "5 days", "60 days"], True)


def test_a_correction_that_its_fields_new_type_cannot_hold_stays_as_words(desk):
    review = desk.review([NOTICE], rules=[])
    desk.client.correct_cell(review.id, "c0001", "notice", "2 weeks")
    for kind, expected in [("text", ("2 weeks", None)), ("date", (None, "2 weeks")), ("duration", ("P2W", None))]:
        cell = desk.again(review, fields=[NOTICE | {"type": kind}]).rows[1].cells["notice"]
        assert (cell.value, cell.words) == expected


def test_corrections_follow_an_amendment_into_its_contracts_row(desk, examples):
    agreement, amendment = (path.read_text() for path in sorted((examples / "hosting").iterdir()))
    desk.add({"id": "amendment", "text": amendment})
    review = desk.review([CAP, ESCROW], rules=[], by_family=True)
    desk.client.correct_cell(review.id, "amendment", "cap", "$7")
    desk.client.correct_cell(review.id, "amendment", "escrow", "Quagga")
    desk.add({"id": "msa", "text": agreement})
    *others, row = desk.again(review).rows
    assert (len(others), row.key, row.cells["cap"].text, row.cells["cap"].correction.outdated) == (
        3,
        "msa",
        "USD 7",
        True,
    )

    desk.client.delete_document(desk.collection, "amendment")
    assert list(desk.client.get_review(review.id, key="msa").rows[0].cells) == ["cap"]
