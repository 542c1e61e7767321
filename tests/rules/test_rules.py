from datetime import date

import pytest

from dossier.api.answer import Finding
from dossier.api.errors import InvalidError
from dossier.api.extract import Cell, ExtractField, Money
from dossier.rules import Playbook

TODAY = date(2025, 12, 1)


def found(value, **more):
    return Cell(status="found", value=value, **more)


DRAFT = {"support": "doubtful", "findings": [Finding(code="not_in_force", message="A draft.")]}
ROW = {
    "start": ("date", found("2025-01-31")),
    "end": ("date", found("2026-01-31")),
    "signed": ("date", found("2025-01")),
    "review": ("date", found("--03-01")),
    "term": ("duration", found("P1Y")),
    "notice": ("duration", found("P1M")),
    "cure": ("duration", found("10 business days")),
    "leave": ("duration", found("120 business days")),
    "odd": ("duration", found("P1.5M")),
    "fee": ("money", found(Money(amount=0.1, currency="USD"))),
    "cap": ("money", found(Money(amount=0.3, currency="USD"))),
    "deposit": ("money", found(Money(amount=5000, currency="EUR"))),
    "seats": ("number", found(0)),
    "uplift": ("number", found(5)),
    "huge": ("number", found(10**400)),
    "law": ("text", found("New  York")),
    "renews": ("boolean", found(False)),
    "from": ("boolean", found(True)),
    "lost": ("number", Cell(status="unverified")),
    "escrow": ("boolean", Cell(status="absent")),
    "credit": ("money", Cell(status="absent")),
    "audit": ("boolean", Cell(status="absent", support="doubtful")),
    "damages": ("money", Cell(status="present", words="the fees paid")),
    "payment": ("duration", found("P30D", support="doubtful")),
    "disputed": ("duration", Cell(status="conflict", candidates=["P120D", "P6M"], support="doubtful")),
    "shaky": (
        "number",
        Cell(status="conflict", candidates=[1, 2], support="doubtful", findings=[Finding(code="x", message="x")]),
    ),
    "drafted": ("number", found(1, **DRAFT)),
    "undrafted": ("number", Cell(status="absent", **DRAFT)),
    "lapsed": ("number", Cell(status="absent", earlier=[{"value": 1}], **DRAFT)),
    "waived": ("duration", Cell(status="conflict", support="doubtful")),
}
FIELDS = [ExtractField(name=name, type=kind) for name, (kind, _) in ROW.items()]
CELLS = {name: cell for name, (_, cell) in ROW.items()}


def applied(rule):
    return Playbook(FIELDS, [rule]).apply(CELLS, TODAY)


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("end > start", True),
        ("start + term == end", True),
        ("end - start >= '365 days'", True),
        ("start + '1 month' == '2025-02-28'", True),
        ("'2020-01-01' < end < '1 January 2026'", False),
        ("term == '12 months' and term > notice and notice > 'P27D'", True),
        ("cap == 3 * fee and cap < '$1.5 million'", True),
        ("seats > -1 and uplift < 1e+1  # a comment", True),
        ("law in ['Delaware', 'new york']", True),
        ("law not in ('New York',)", False),
        ("uplift in [5,100,200]", True),
        ("renews == false and from == True", True),
        ("term == '4 quarters'", True),
        ("term / 2 == 6 months and term / notice == 12", True),
        ("min(term, notice, 2 years) == notice and max(credit, fee, cap) == cap", True),
        # With no quotes.
        ("notice <= 90 days", True),
        ("notice<=P90D", True),
        ("deposit >= EUR 1 million", False),
        ("deposit == €5,000 and deposit > 4,999.5 and cap < $1.5m", True),
        ("end == 2026-01-31 and end == 31 January 2026 and end == 31/01/2026", True),
        ("today <= end <= today + 90 days", True),
        ("term in [one year, 24 months]", True),
        ("uplift == 5% and uplift + 1% == 6% and deposit * 10% == 500 and deposit * (1 + 10%) == 5500", True),
        # Three values.
        ("not renews or lost > 1", True),
        ("renews or lost > 1", None),
        ("renews and lost > 1", False),
        ("(1 if lost > 1 else 1) == 1", True),
        ("(1 if lost > 1 else 2) == 1", None),
        # Every reading agrees, or not.
        ("notice >= 20 days and notice < 32 days", True),
        ("notice >= 30 days", None),
        ("notice != 29 days", None),
        ("leave <= 90 days", False),
        ("leave > 3 months and leave < 1 year", True),
        ("leave < 6 months", None),
        ("cure < term and cure < notice", True),
        ("cure <= 14 days", None),
        ("cure >= '10 business days' and cure < 'fifteen (15) working days'", True),
        ("cure > 10 business days", False),
        ("cure > 10 trading days", None),
        ("start + cure < end and 2 * cure == 20 business days", True),
        ("40 days < odd < 50 days", True),
        ("signed < end", True),
        ("signed < start", None),
        ("review < end", None),
        ("deposit > fee", None),
        ("disputed <= 90 days", False),
        ("disputed >= 90 days", True),
        ("disputed <= 150 days", None),
        ("disputed < 130 days or disputed > 130 days", True),
        ("waived <= 90 days", None),
        # No value.
        ("present(escrow) and escrow", False),
        ("escrow", None),
        ("credit > 0", None),
        ("first(credit, 0) == 0", True),
        ("present(damages) and not found(damages)", True),
        ("damages >= 0", None),
        ("first(damages, 0) >= 0", None),
        ("present(lost)", None),
        # Doubt breaks a rule, and passes none that needs it.
        ("payment >= 30 days", None),
        ("payment >= 45 days", False),
        ("payment >= 30 days or not renews", True),
        ("not present(audit)", None),
        ("shaky < 3", None),
        ("drafted < 3 and not present(undrafted)", True),
        ("not present(lapsed)", None),
        ("present(waived)", None),
        # Out of range.
        ("fee / seats > 1", None),
        ("huge > 1", None),
        ("end + 9000 years > start", None),
        ("end - 9000 years < start", None),
        ("term * 1e29 > notice", None),
        ("9000 years > 8999 years", True),
        ("1e29 * 1e29 * uplift > 1", None),
        ("renews_on(start, 0 days) > today", None),
    ],
)
def test_a_rule_holds_fails_or_is_undecided(rule, holds):
    row = applied(rule)
    assert row.verdicts == [holds]
    assert (len(row.violations), row.undecided) == (holds is False, [rule] * (holds is None))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("today <= end <= today + 90 days", True),
        ("credit > 0", False),
        ("12 * credit > 0", False),
        ("credit != 5", True),
        ("credit + fee > 0", None),
        ("escrow", False),
        ("not escrow", True),
        ("damages > 0", None),
        ("payment == 30 days", True),
        ("payment > 30 days", None),
    ],
)
def test_a_filter_leaves_out_what_is_absent_and_not_what_is_in_doubt(condition, holds):
    playbook = Playbook(FIELDS)
    assert playbook.apply(CELLS, TODAY).holds(playbook.condition(condition)) is holds


def test_a_field_that_is_not_read_yet_decides_nothing():
    assert Playbook(FIELDS, ["present(escrow)", "seats > 1"]).apply({}, TODAY).verdicts == [None, None]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("notice > term", "notice is 1 month, term is 1 year"),
        ("signed > end and review < end", "signed is January 2025, end is 31 January 2026, review is 1 March"),
        ("disputed < 1 day", "disputed is 120 days or 6 months"),
        ("not present(damages) or present(escrow)", "damages is “the fees paid”, escrow is absent"),
        ("payment > 30 days and lost > 1", "payment is 30 days (doubtful)"),
    ],
)
def test_a_violation_gives_values_as_people_write_them(rule, message):
    assert applied(rule).violations[0].message == f"It does not hold: {message}."


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("end >", "Compare fields"),
        ("law = 'X'", "with == !="),
        ("law == 'X", "Compare fields"),
        ("finish > start", "no field 'finish'. The fields are: start, end"),
        ("law == New York", "Text goes in quotes"),
        ("notice 90 days", "no field 'notice 90 days'"),
        ("cap > 12 fee", "'12 fee' is not an amount"),
        ("end > fee", "a date against an amount of money"),
        ("notice <= 90", "needs its unit"),
        ("end + start > end", "A date can't be added to a date"),
        ("fee / (seats - 7) > start", "against a date"),
        ("end > 'soon'", "not an amount, a duration or a whole date"),
        ("end > 'March 2025'", "not an amount, a duration or a whole date"),
        ("end > 2025-02-30", "not an amount, a duration or a whole date"),
        ("end > 03/04/2025", "may be 2025-03-04 or 2025-04-03"),
        ("law < 'M'", "Only == and !="),
        ("seats", "a number where a condition is needed"),
        ("cap == none", "not present"),
        ("present(cap + 1)", r"present\(FIELD\)"),
        ("notice_by(end, term) > today", r"notice_by\(DATE, DURATION, DURATION\)"),
        ("renews_on(end, 2) > today", r"renews_on\(DATE, DURATION\)"),
        ("print(law)", "no function 'print'"),
        ("seats > " + "9" * 401, "too large"),
        ("seats > 1e999", "too large"),
        ("notice > 99999999 years", "too large"),
        ("seats ** 9 > 1", "Compare fields"),
        ("law.upper() == 'X'", "no function"),
        ("renews is true", "no field"),
        ("renews or [x for x in law]", "Compare fields"),
        ("not " * 450 + "renews", "too long"),
        ("(" * 900 + "renews" + ")" * 900, "Compare fields"),
    ],
    ids=lambda each: each[:30],
)
def test_a_faulty_rule_is_refused_with_the_cause(rule, cause):
    with pytest.raises(InvalidError, match=f"can't be checked.*{cause}") as refusal:
        applied(rule)
    assert refusal.value.code == "invalid_rule"
