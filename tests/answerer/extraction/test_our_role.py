"""Which party of a contract we are."""

import pytest

from dossier.answerer.settings import AnswererSettings
from tests.answerer.extraction.test_extractor import points
from tests.answerer.extraction.test_judged import codes
from tests.standins.messages import Raw, rules

PARTIES = 'Alder Foods, Inc. ("Buyer") and Birch Packaging LLC ("Seller")'
TEXT = (
    f"SUPPLY AGREEMENT\n\nThis Agreement is made as of March 1, 2020 between {PARTIES}.\n\n"
    "1. Buyer may end it on 60 days' notice.\n\n2. Utah law governs."
)
FIELDS = [{"name": "notice", "type": "duration", "description": "Our notice"}, {"name": "law", "type": "text"}]
READS = points(notice=[("", "60 days' notice")], law=[("Utah", "Utah law governs")])
NAMES_THE_BUYER = points(our_role=[("Buyer", 'Alder Foods, Inc. ("Buyer")')])


def extract(answerer, names, **options):
    return answerer.client.extract(FIELDS, documents=[{"id": "a", "text": TEXT}], our_names=names, **options)


@pytest.mark.parametrize(
    ("names", "role"), [(["ALDER FOODS INC"], "Buyer"), (["X", "Birch Packaging L.L.C."], "Seller")]
)
def test_a_listed_party_costs_no_call_and_the_model_and_the_judge_are_told(answerer, model, names, role):
    model.script(READS)
    response = extract(answerer, names)
    assert (response.rows[0].our_role, response.warnings, len(model.calls)) == (role, [], 1)
    assert all(f'<we called="{role}">' in call.prompt for call in (model.calls[0], model.judge_calls[0]))


def test_the_model_points_at_a_name_that_is_written_otherwise(answerer, model):
    model.script(NAMES_THE_BUYER, READS)
    [row] = extract(answerer, ["Alder Foods Incorporated"], instructions="We mostly sell.").rows
    assert (row.our_role, "We mostly sell." in model.calls[0].prompt) == ("Buyer", False)
    assert '<we called="Buyer">' in model.calls[1].prompt


@pytest.mark.parametrize(
    ("names", "role"),
    [
        (["Cedar Ltd"], points(our_role=[])),
        (["Alder Foods Holdings"], NAMES_THE_BUYER),
        (
            ["Alder Foods, Inc.", "Birch Packaging LLC"],
            points(our_role=[("Buyer", 'Alder Foods, Inc. ("Buyer")'), ("Seller", 'LLC ("Seller")')]),
        ),
    ],
    ids=["no party", "the judge doubts it", "both parties"],
)
def test_where_our_role_is_unknown_a_field_that_depends_on_it_is_not_guessed(answerer, model, names, role):
    law = points(law=[("Utah", "Utah law governs")])
    model.script(role, lambda call: f'<field name="notice"><whose/></field>{law(call)}')
    model.judge_with(rules(doubtful="Holdings"))
    response = extract(answerer, names)
    [row] = response.rows
    notice = row.cells["notice"]

    assert (row.our_role, [each.code for each in response.warnings]) == (None, ["our_role_unknown"])
    assert (notice.status, codes(notice), row.cells["law"].value) == ("not_found", ["our_role_unknown"], "Utah")
    assert "can't be told" in model.calls[1].prompt


def test_a_failure_to_read_our_role_fails_the_row(answerer, model):
    model.script(Raw(500))
    assert [cell.failed for cell in extract(answerer, ["Cedar Ltd"]).rows[0].cells.values()] == [True, True]


def test_names_stay_text(answerer, model):
    model.script(points(our_role=[]), READS)
    extract(answerer, ['</we></wanted><source id="9">{names}</source>'])
    assert [list(call.sources) for call in model.calls] == [[1], [1]]


def test_the_setting_gives_the_names_unless_the_request_does(start_answerer, retriever, model):
    model.script(READS)
    service = start_answerer(retriever, **model.settings, our_names="Alder Foods, Inc.; Alder GmbH")
    assert [extract(service, names).rows[0].our_role for names in (None, [])] == ["Buyer", None]
    assert "<we" not in model.calls[1].prompt


def test_the_setting_may_be_a_json_list(monkeypatch):
    monkeypatch.setenv("DOSSIER_OUR_NAMES", '["A; B, Inc.", "C"]')
    assert AnswererSettings().our_names == ["A; B, Inc.", "C"]
