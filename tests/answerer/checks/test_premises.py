"""What the entailment model is given to read, and the exceptions that code finds without it."""

import pytest

from dossier.answerer.checks.exceptions import check_exceptions
from dossier.answerer.checks.readings import readings_of
from tests.answerer.checks.test_figures import ORDER, verdict

PARTIES = [{"name": "Northwind Logistics GmbH", "role": "Customer"}, {"name": "Brightline Ltd", "role": "Supplier"}]


def readings(claim, text, quote=None, **fields):
    checked = verdict(claim, text, quote, **fields)
    return readings_of(checked, [checked.quotes[0].source], [])


@pytest.mark.parametrize(
    ("text", "quote", "premise"),
    [
        ("Rent is due. Pets are allowed if small. Bins go out.", "Pets are allowed", "Pets are allowed if small."),
        ("Pets are allowed. However, dogs are not.", "Pets are allowed", "Pets are allowed. However, dogs are not."),
        ("Tenant shall not:\n\n(a) smoke;\n\n(b) keep pets.", "keep pets", "Tenant shall not: (b) keep pets."),
        (
            ORDER,
            "| Premium | 1 |",
            "For Premium, the Quantity is 1; the Unit price per year is 9,500 EUR; the Annual total is 9,500 EUR.",
        ),
    ],
    ids=["its whole sentence", "the exception after it", "its list's lead-in", "its table's header"],
)
def test_a_quote_is_read_with_what_gives_it_its_meaning(text, quote, premise):
    assert readings("It is so.", text, quote)[0][0] == premise


def test_the_wider_reading_has_the_cited_clause_inside_the_sentence_that_limits_it():
    text = "8.2 Liability is capped.\n\n8.3 Section 8.2 does not apply to fraud."
    _, (wide, _) = readings("Fraud is not capped.", text, "does not apply to fraud", title="Terms")
    assert wide == "From Terms: 8.3 Section 8.2 (Liability is capped) does not apply to fraud."


@pytest.mark.parametrize(
    ("claim", "worded"),
    [
        ("Brightline must pay Northwind.", "Supplier must pay Customer."),
        ("Yes, Northwind pays (Section 3).", "Customer pays."),
        ('Northwind pays <derived sum="$5 + $6">$11</derived>.', "Customer pays a certain amount."),
    ],
)
def test_the_claim_is_put_in_the_quote_s_words_and_without_what_code_has_checked(claim, worded):
    assert readings(claim, "3. Customer shall pay Supplier $5 and $6.", parties=PARTIES)[0][1] == worded


@pytest.mark.parametrize(
    ("rest", "claim", "dropped"),
    [
        (", except to a rival.", "Tenant can sublet.", True),
        (" if the rent is paid.", "Tenant can sublet.", True),
        (" subject to a deposit.", "Tenant can sublet.", True),
        (" if the rent is paid.", "Tenant can sublet once the rent is paid.", False),
        (", except to a rival.", "Tenant can generally sublet.", False),
        (" subject to the terms hereof.", "Tenant can sublet.", False),
        (" and keep pets. If not, Tenant leaves.", "Tenant can sublet.", False),
    ],
)
def test_a_quote_may_not_stop_before_a_condition_that_its_claim_ignores(rest, claim, dropped):
    doubts = check_exceptions(verdict(claim, f"Tenant may sublet{rest}", "Tenant may sublet"))
    assert [doubt.code for doubt in doubts] == ["exception_dropped"] * dropped
