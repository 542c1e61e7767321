import pytest

from dossier.api.errors import InvalidError
from dossier.api.extract import Cell, ExtractField, Money
from dossier.rules import parse_rule

VALUES = {
    "start": ("date", "2025-01-31"),
    "end": ("date", "2026-01-31"),
    "signed": ("date", "2025-01"),
    "term": ("duration", "P1Y"),
    "notice": ("duration", "P1M"),
    "cure": ("duration", "10 business days"),
    "fee": ("money", Money(amount=0.1, currency="USD")),
    "cap": ("money", Money(amount=0.3, currency="USD")),
    "deposit": ("money", Money(amount=5, currency="EUR")),
    "seats": ("number", 0),
    "law": ("text", "New  York"),
    "renews": ("boolean", False),
    "lost": ("number", None),
}
FIELDS = [ExtractField(name=name, type=kind) for name, (kind, _) in VALUES.items()]
CELLS = {name: Cell(status="found", value=value) for name, (_, value) in VALUES.items()}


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
        ("seats > -1", True),
        ("law in ['Delaware', 'new york']", True),
        ("law not in ('New York',)", False),
        ("renews == false", True),
        ("not renews or lost > 1", True),
        ("renews or lost > 1", None),
        ("notice >= '30 days'", None),
        ("cure < term", None),
        ("cure >= '10 business days' and cure < 'fifteen (15) working days'", True),
        ("cure > '10 business days'", False),
        ("cure > '10 trading days' or notice > '10 business days'", None),
        ("start + cure < end or seats == 0", True),
        ("term == '4 quarters'", True),
        ("deposit > fee", None),
        ("signed < end", None),
        ("fee / seats > 1", None),
        ("fee / (seats - 7) > start", None),
        ("end + '9000 years' > start", None),
    ],
)
def test_a_rule_holds_fails_or_cannot_be_decided(rule, holds):
    assert parse_rule(rule, FIELDS).holds(CELLS) is holds


@pytest.mark.parametrize(
    "rule",
    [
        "end >",
        "finish > start",
        "end > fee",
        "end > 2025-10-10",
        "end > 'soon'",
        "law < 'M'",
        "seats",
        "seats ** 9 > 1",
        "law.upper() == 'X'",
        "print(law)",
        "renews is true",
        "renews or [x for x in law]",
        "not " * 450 + "renews",
        "(" * 900 + "renews" + ")" * 900,
    ],
)
def test_anything_else_is_refused(rule):
    with pytest.raises(InvalidError, match="can't be checked"):
        parse_rule(rule, FIELDS)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("start + '10 business days' < end", "business days needs a calendar"),
        ("end > '03/04/2025'", "may be 2025-03-04 or 2025-04-03"),
        ("end > 'March 2025'", "not an amount, a duration or a whole date"),
    ],
)
def test_a_value_that_a_rule_cannot_use_is_refused_with_the_cause(rule, cause):
    with pytest.raises(InvalidError, match=cause):
        parse_rule(rule, FIELDS)
