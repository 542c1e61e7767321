"""Amendments and later versions, through /extract and the command."""

import csv
import io
import re
from datetime import date
from pathlib import Path

import pytest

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
