"""Amendments and later versions, through /extract and the command."""

import csv
import io
import re
from datetime import date
from pathlib import Path

import pytest

from tests.retriever.amendments.members import amendment, contract
from tests.retriever.amendments.test_wordings import BODY, CAP, numbered
from tests.support.processes import run_dossier

NORTHWIND = Path(__file__).parents[2] / "retriever/amendments/northwind"
MSA, FIRST, SECOND = "msa.md", "amendment-1.md", "amendment-2.md"
OLD_POLICY, NEW_POLICY = "policy-2024.md", "policy-2026.md"


@pytest.fixture(scope="module")
def retriever(start_module_retriever):
    service = start_module_retriever()
    documents = [{"id": path.name, "text": path.read_text()} for path in NORTHWIND.glob("*.md")]
    service.client.add_documents("default", documents)
    return service


PATTERNS = {
    "cap": r"(?<=limited to )EUR [\d,]+\d|(?<=\")EUR [\d,]+",
    "notice": r"(?<=Supplier )\w+ \(\d+\) days|one hundred and twenty \(120\)",
    "report": r"(?<=Northwind within )[\w-]+ \(\d+\) hours",
    "payment": r"[\w-]+ \(\d+\) days(?= of receipt)",
}
FIELDS = [{"name": name, "type": "money" if name == "cap" else "duration"} for name in PATTERNS]


def points_at(patterns):
    """A model that points at every value of a field, and knows nothing of amendments."""

    def step(asked):
        tags = []
        for name, pattern in patterns.items():
            found = [(number, words) for number, text in asked.sources.items() for words in re.findall(pattern, text)]
            pointers = [f'{words} <cite source="{number}">{words}</cite>' for number, words in found]
            tags += [f'<field name="{name}">{inside}</field>' for inside in pointers or ["<not_found/>"]]
        return "\n".join(tags)

    return step


def rows(service, fields=FIELDS, **options):
    return {row.key: row for row in service.client.extract(fields, **options).rows}


@pytest.mark.parametrize("by_family", [False, True])
@pytest.mark.parametrize(("as_of", "count"), [("2022-12-31", 1), ("2024-03-01", 2), (None, 3)])
def test_a_cell_has_the_value_in_force_and_the_earlier_ones(answerer, model, by_family, as_of, count):
    model.script(points_at(PATTERNS))
    row = rows(answerer, as_of=as_of, by_family=by_family)[MSA]
    days = [date(2022, 3, 1), date(2023, 7, 1), date(2025, 1, 15)][:count]
    cap, notice = ([*row.cells[name].earlier, row.cells[name]] for name in ("cap", "notice"))
    assert [(each.value.amount, each.effective_date) for each in cap] == list(
        zip([5e5, 1e6, 2.5e6], days, strict=False)
    )
    assert [each.value for each in notice] == ["P30D", "P60D", "P120D"][:count]
    assert [each.citations[0].document_id for each in notice] == [MSA, FIRST, SECOND][:count]


def test_code_applies_the_changes_that_the_model_overlooks(answerer, model):
    model.script(points_at({"cap": "EUR 500,000", "notice": r"thirty \(30\) days' written"}))
    row = rows(answerer, FIELDS[:2])[MSA]
    assert (row.cells["cap"].value.amount, row.cells["notice"].value) == (2.5e6, "P120D")
    assert row.amended_by == [FIRST, SECOND]


def test_a_family_is_one_row_where_a_later_version_wins_and_an_order_form_does_not(answerer, model):
    model.script(points_at(PATTERNS))
    found = rows(answerer, by_family=True)
    report = found[OLD_POLICY].cells["report"]
    assert (len(found), found[MSA].cells["payment"].status) == (2, "conflict")
    assert (report.status, report.value, [each.value for each in report.earlier]) == ("found", "PT24H", ["PT72H"])


def test_a_row_says_that_it_is_superseded_or_that_its_amendments_are_hidden(answerer, model):
    model.script(points_at(PATTERNS))
    old = rows(answerer)[OLD_POLICY]
    alone = answerer.client.extract(FIELDS, document_ids=[MSA])
    assert (old.superseded_by, old.cells["report"].support) == (NEW_POLICY, "doubtful")
    assert (alone.rows[0].cells["cap"].support, alone.warnings[0].code) == ("doubtful", "amendment_hidden")


def amended(instruction):
    opening = (NORTHWIND / FIRST).read_text().partition("1. Section")[0]
    return [{"id": MSA, "text": (NORTHWIND / MSA).read_text()}, {"id": FIRST, "text": f"{opening}1. {instruction}"}]


@pytest.mark.parametrize(
    ("instruction", "status", "amount", "doubtful"),
    [
        ("Section 8.2 is deleted.", "absent", None, False),
        ('Section 8.2 is replaced with: "Liability shall not exceed the Fees paid."', "unverified", None, False),
        ("The parties agree that liability is from now on limited to EUR 750,000.", "found", 750_000, True),
    ],
)
def test_a_value_that_was_taken_away_is_never_found(answerer, model, instruction, status, amount, doubtful):
    model.script(points_at({"cap": PATTERNS["cap"]}))
    cell = rows(answerer, FIELDS[:1], documents=amended(instruction))[MSA].cells["cap"]
    assert (cell.status, cell.value and cell.value.amount, cell.support == "doubtful") == (status, amount, doubtful)
    assert [each.value.amount for each in cell.earlier] == [500_000]
    assert FIRST in cell.detail


def test_the_command_takes_a_day_and_families(answerer, model):
    model.script(points_at({"cap": PATTERNS["cap"]}))
    done = run_dossier("extract", "-f", "cap:money", "--by-family", "--as-of", "2024-03-01", answerer_url=answerer.url)
    assert {row["key"]: row["cap"] for row in csv.DictReader(io.StringIO(done.stdout))}[MSA] == "1000000.0"


CAP_ANEW = 'Section 8.2 is replaced with: "Liability is limited to $200,000."'
CAPS = points_at({"cap": r"\$\d+,000"})


def cap(answerer, model, *amendments, step=CAPS, **options):
    model.script(step)
    texts = {"base": contract(body=BODY)} | {f"a{number}": text for number, text in enumerate(amendments, 1)}
    documents = [{"id": name, "text": text} for name, text in texts.items()]
    return rows(answerer, FIELDS[:1], documents=documents, keys=["base"], **options)["base"].cells["cap"]


def summary(cell):
    return cell.status, cell.value and cell.value.amount, cell.support, [each.value.amount for each in cell.earlier]


def test_words_that_an_amendment_only_adds_to_stay_in_force(answerer, model):
    cell = cap(answerer, model, amendment('The following is added to the end of Section 8.2: "This excludes fraud."'))
    assert (summary(cell), cell.detail) == (("found", 50_000, "supported", []), None)


def test_an_added_value_does_not_overtake_the_first(answerer, model):
    added = 'The following is added to the end of Section 8.2: "Liability is limited to $70,000."'
    assert cap(answerer, model, amendment(added)).status == "conflict"


@pytest.mark.parametrize("by_family", [False, True])
def test_a_drafts_value_is_not_in_force_and_is_mentioned(answerer, model, by_family):
    cell = cap(answerer, model, f"DRAFT - NOT AGREED\n\n{amendment(CAP, day='[DATE]')}", by_family=by_family)
    assert summary(cell) == ("found", 50_000, "supported", [])
    assert cell.detail == "a1 gives USD 200,000, but it is a draft, and not in force."


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (amendment(f"{CAP}\n\n2. This Amendment is conditional upon completion of the merger."), "condition"),
        (amendment(CAP, day="[DATE]"), "no date"),
        (amendment(CAP, cites="the Supply Agreement dated April 1, 2020"), "this contract"),
    ],
)
def test_a_wordings_doubt_shows_in_the_cell(answerer, model, text, doubt):
    cell = cap(answerer, model, text)
    assert (cell.status, cell.support, doubt in cell.detail) == ("conflict", "doubtful", True)


@pytest.mark.parametrize("ending", ["rescinded", "expired"])
def test_the_first_value_returns_when_its_amendment_ends(answerer, model, ending):
    amendments = {
        "rescinded": [numbered(1, CAP, "June 1, 2021"), numbered(2, "Amendment No. 1 is rescinded.", "May 1, 2022")],
        "expired": [amendment(f"{CAP}\n\n2. This Amendment expires on April 30, 2022.")],
    }[ending]
    cell = cap(answerer, model, *amendments)
    assert (summary(cell), cell.effective_date) == (("found", 50_000, "supported", [200_000]), date(2022, 5, 1))
    then = cap(answerer, model, *amendments, as_of="2022-01-01")
    assert (then.value.amount, cell.changes_on) == (200_000, None)
    if ending == "expired":
        assert then.changes_on == date(2022, 5, 1)


def test_a_change_that_is_yet_to_come_only_gives_its_day(answerer, model):
    cell = cap(answerer, model, amendment(CAP, day="June 1, 2091"))
    assert (summary(cell), cell.changes_on) == (("found", 50_000, "supported", []), date(2091, 6, 1))
    assert cell.detail == "Its clause changes on 1 June 2091."


def test_the_row_of_an_amendment_that_is_yet_to_come_has_its_value_in_doubt(answerer, model):
    model.script(CAPS)
    documents = [{"id": "base", "text": contract(body=BODY)}, {"id": "a", "text": amendment(CAP, day="June 1, 2091")}]
    assert summary(rows(answerer, FIELDS[:1], documents=documents)["a"].cells["cap"]) == ("found", 2e5, "doubtful", [])


def test_a_change_to_a_part_of_the_clause_gives_the_new_value(answerer, model):
    cell = cap(answerer, model, amendment("Section 8.2 is amended by raising the limit to $90,000."))
    assert (cell.value.amount, [each.value.amount for each in cell.earlier]) == (90_000, [50_000])


def test_a_value_that_an_amendment_recites_and_then_changes_is_history(answerer, model):
    text = amendment(CAP).replace("NOW, THEREFORE", "WHEREAS, the limit is $50,000;\n\nNOW, THEREFORE")
    assert summary(cap(answerer, model, text)) == ("found", 200_000, "supported", [50_000])


def test_a_contract_that_had_not_begun_says_so(answerer, model):
    cell = cap(answerer, model, as_of="2019-01-01")
    assert (summary(cell), cell.findings[0].code) == (("found", 50_000, "doubtful", []), "not_in_force")
    assert "2020-03-01" in cell.detail


UNLIMITED = 'Section 8.2 is replaced with: "Liability is unlimited."'
CAPS_OR_NONE = points_at({"cap": r"\$\d+,000|unlimited"})


def test_a_figure_is_amended_to_words_and_back(answerer, model):
    amendments = [numbered(1, UNLIMITED, "June 1, 2021"), numbered(2, CAP_ANEW, "May 1, 2022")]
    between = cap(answerer, model, *amendments, step=CAPS_OR_NONE, as_of="2022-01-01")
    assert summary(between) == ("present", None, "supported", [50_000])
    assert (between.words, between.effective_date) == ("unlimited", date(2021, 6, 1))

    now = cap(answerer, model, *amendments, step=CAPS_OR_NONE)
    assert (now.status, now.value.amount, now.words) == ("found", 200_000, None)
    assert [each.words or each.value.amount for each in now.earlier] == [50_000, "unlimited"]


def test_a_value_that_also_rests_on_a_deleted_clause_is_in_doubt(answerer, model):
    def both(call):
        cites = [call.cite("$50,000"), call.cite("Delaware law")]
        return f'<field name="cap">{"".join(cites) if all(cites) else "<not_found/>"}</field>'

    cell = cap(answerer, model, amendment("Section 9.1 is deleted."), step=both)
    assert (summary(cell), "9.1 is deleted" in cell.detail) == (("found", 50_000, "doubtful", []), True)


def test_a_substitution_alone_gives_its_value_the_unit_of_its_sentence(answerer, model):
    model.script(points_at({"notice": r"one hundred and twenty \(120\)"}))
    cell = rows(answerer, FIELDS[1:2], keys=[MSA])[MSA].cells["notice"]
    assert (cell.value, cell.support) == ("P120D", "supported")


def test_words_are_substituted_in_a_text_value(answerer, model):
    model.script(points_at({"law": "Delaware law"}))
    change = amendment('In Section 9.1, the word "Delaware" is replaced by "Utah".')
    documents = [{"id": "base", "text": contract(body=BODY)}, {"id": "a", "text": change}]
    cell = rows(answerer, [{"name": "law", "type": "text"}], documents=documents)["base"].cells["law"]
    assert (cell.value, [each.value for each in cell.earlier]) == ("Utah law", ["Delaware law"])
