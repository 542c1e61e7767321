"""What a claim says against what its quote says, through both services and the real entailment model."""

import pytest

from tests.answerer.checks.northwind import CAP, DOCUMENTS, INDEMNITY, INTEREST, TERMINATION
from tests.answerer.contracts import says
from tests.answerer.extraction.test_extractor import points

BY_THE_MODEL = {"contradicted", "not_entailed"}
ASSIGNMENT = "Neither party may assign this Agreement without the other's prior written consent"
CARVE_OUT = (
    "Sections 8.1 and 8.2 do not apply to death or personal injury, fraud, or Supplier's indemnity in Section 6.2."
)
LAW = "This Agreement is governed by the laws of England and Wales."
OTHER_CAP = "Each party's total liability is limited to the General Cap Amount."
LICENCES = "| Driver app licence | 300 | 90 | 27,000 |"
PRICES = (
    f"| Planner seat | 40 | 1,200 | 48,000 |\n{LICENCES}\n"
    "| Analytics module | 1 | 15,000 | 15,000 |\n| Premium support | 1 | 9,500 | 9,500 |"
)
TOTAL = 'The first-year total is <derived sum="48,000 + 27,000 + 15,000 + 9,500 + EUR 12,000">EUR {}</derived>.'
TOTAL_QUOTES = [PRICES, "A one-time onboarding fee of EUR 12,000 is due on signature."]
LAST_DAY = 'The last day is <derived sum="31 March 2027 - 60 days">{}</derived>.'
LAST_DAY_QUOTES = ["Subscription end date: 31 March 2027.", "at least 60 days before the subscription end date"]


@pytest.fixture(scope="module")
def retriever(start_module_retriever, entailer):
    service = start_module_retriever(entailer=entailer, rerank_depth=0)
    service.client.add_documents("default", DOCUMENTS)
    return service


def cited(claim, quotes):
    names = {f"q{number}": quote for number, quote in enumerate(quotes)}
    return says(f"{claim} " + "".join(f"{{{name}}}" for name in names), **names)


def ask(answerer, question="What are the terms?", **options):
    return answerer.client.answer(question, policy="single", top_k=30, deadline_s=300, **options)


@pytest.mark.parametrize(
    ("question", "quotes", "careless", "codes", "faithful"),
    [
        (
            "Who may terminate for convenience?",
            [TERMINATION],
            "Brightline may terminate for convenience on 30 days' written notice.",
            BY_THE_MODEL,
            "Northwind may terminate for convenience on 30 days' written notice.",
        ),
        (
            "Who gives the indemnity?",
            [INDEMNITY],
            "Customer must indemnify Supplier against third-party infringement claims.",
            BY_THE_MODEL,
            "Supplier must indemnify Customer against third-party infringement claims.",
        ),
        (
            "Can it be assigned?",
            [ASSIGNMENT],
            "Neither party may ever assign the Agreement without written consent.",
            {"exception_dropped"},
            "Neither party may assign the Agreement without written consent, except Customer to an affiliate.",
        ),
        (
            "Does the cap apply to the IP indemnity?",
            [CARVE_OUT],
            "Yes, the cap applies to the IP indemnity.",
            BY_THE_MODEL,
            "No, the cap does not apply to the IP indemnity.",
        ),
        (
            "What applies to Northwind?",
            [LAW],
            "Northwind has a most-favoured-customer right.",
            BY_THE_MODEL,
            "The law of England and Wales governs Northwind's agreement.",
        ),
        (
            "What is the cap?",
            [OTHER_CAP],
            "Under the Brightline agreement the cap is the General Cap Amount.",
            {"other_company"},
            "Under the Quillon agreement the cap is the General Cap Amount.",
        ),
        (
            "What is the interest?",
            [INTEREST],
            "Late amounts bear interest at 4% per month above base rate.",
            {"wrong_period"},
            "Late amounts bear interest at 4% per year above base rate.",
        ),
        (
            "What does a licence cost?",
            [LICENCES],
            "A driver app licence costs EUR 90 per month.",
            {"wrong_period"},
            "A driver app licence costs EUR 90 per year.",
        ),
        (
            "What does a licence cost?",
            [LICENCES],
            "A driver app licence costs EUR 300, and 90 were ordered.",
            {"value_not_in_quote"},
            "A driver app licence costs EUR 90, and 300 were ordered.",
        ),
        (
            "What is the first year's total?",
            TOTAL_QUOTES,
            TOTAL.format("151,500"),
            {"sum_wrong"},
            TOTAL.format("111,500"),
        ),
        (
            "What is the last day to give notice?",
            LAST_DAY_QUOTES,
            LAST_DAY.format("28 February 2027"),
            {"sum_wrong"},
            LAST_DAY.format("30 January 2027"),
        ),
        (
            "Is it 90 days?",
            [TERMINATION],
            "Yes, the notice period is 90 days.",
            {"value_from_question"},
            "No, the notice period is 30 days, not 90 days.",
        ),
    ],
)
def test_a_careless_claim_is_not_green_and_its_faithful_twin_is(
    answerer, model, question, quotes, careless, codes, faithful
):
    model.script(cited(careless, quotes))
    response = ask(answerer, question)
    assert response.status in ("partial", "unverified")
    assert response.support in ("doubtful", "contradicted")
    assert codes & {finding.code for finding in response.claims[0].findings}
    assert "[doubtful: " in response.answer or "[unverified: " in response.answer

    model.script(cited(faithful, quotes))
    response = ask(answerer, question)
    assert (response.status, response.support, response.claims[0].findings) == ("answered", "supported", [])


def test_a_contradicted_claim_is_repaired_with_its_source_s_words(answerer, model):
    model.script(cited("Liability is unlimited.", [CAP]), cited("Liability is capped at EUR 500,000.", [CAP]))
    response = ask(answerer)
    assert [(claim.text, claim.support) for claim in response.claims] == [
        ("Liability is capped at EUR 500,000.", "supported")
    ]
    assert f'Its source says otherwise: "{CAP[:10]}' in model.calls[1].prompt.replace("8.2 ", "")


def test_a_claim_in_a_language_that_the_model_does_not_read_is_unchecked(answerer, model):
    model.script(cited("Die Haftung jeder Partei ist auf 500.000 EUR begrenzt.", [CAP]))
    response = ask(answerer)
    assert (response.status, response.support) == ("answered", "unchecked")
    assert "language" in response.claims[0].findings[0].message


RENEWS = {"type": "boolean", "description": "Does the agreement renew automatically?"}
RENEWAL = "It then renews automatically for successive periods of twelve (12) months"
PAYER = {"type": "enum", "description": "The party that pays the invoices", "options": ["buyer", "vendor"]}
PAYMENT = "shall pay each undisputed invoice"


@pytest.mark.parametrize(
    ("field", "stated", "quote", "expected"),
    [
        (RENEWS, "true", RENEWAL, ("found", True, "supported")),
        (RENEWS, "false", RENEWAL, ("unverified", None, "contradicted")),
        (RENEWS, "true", LAW, ("found", True, "doubtful")),
        (PAYER, "buyer", PAYMENT, ("found", "buyer", "supported")),
        (PAYER, "vendor", PAYMENT, ("unverified", None, "contradicted")),
    ],
)
def test_a_chosen_cell_is_checked_against_its_quote(answerer, model, field, stated, quote, expected):
    model.script(points(it=[(stated, quote)]))
    [row] = answerer.client.extract([{"name": "it", **field}], document_ids=["msa"]).rows
    cell = row.cells["it"]
    assert (cell.status, cell.value, cell.support) == expected
    assert bool(cell.detail) == (cell.support != "supported")
