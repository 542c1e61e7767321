"""With no model: what may have changed a quote, and whether its words are in force."""

import json
from pathlib import Path

import pytest

AMENDMENTS = Path(__file__).parents[2] / "retriever/amendments"
CASES = [json.loads(line) for line in (AMENDMENTS / "drafts/drafts.jsonl").read_text(encoding="utf-8").splitlines()]
CAP = "What is the limit on each party's total liability?"
CONTRACT = """SERVICES AGREEMENT

This Services Agreement is made on 1 March 2022 between Quillon Ltd (the "Supplier") and Fjord AS (the "Customer").

1. Fee. The monthly fee is $500.

2. Law. The law of Norway governs.
"""
AMENDMENT = """{heading}AMENDMENT NO. 1

This Amendment No. 1 to the Services Agreement dated 1 March 2022 between Quillon Ltd and Fjord AS is made on {day}.

1. In Section 1, "$500" is replaced by "$700".

2. All other terms remain in force.
"""


@pytest.fixture(scope="module")
def client(start_module_answerer, retriever):
    client = start_module_answerer(retriever).client
    northwind = (AMENDMENTS / "northwind").glob("*.md")
    client.add_documents("northwind", [{"id": path.name, "text": path.read_text()} for path in northwind])
    return client


def claim_with(response, words):
    return next(claim for claim in response.claims if words in claim.text)


def fee(client, later, **options):
    documents = [{"id": "contract", "text": CONTRACT}, {"id": "later", "text": later}]
    return client.answer("What is the monthly fee?", documents=documents, **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_an_old_term_is_marked_and_the_new_one_is_quoted(client, case):
    for name in case["files"]:
        client.upload_file(case["name"], name, (AMENDMENTS / "drafts" / case["name"] / name).read_bytes())

    response = client.answer(case["question"], collections=[case["name"]], top_k=2, policy="single")
    quotes = {each.number: " ".join(each.quote.split()) for each in response.citations}
    assert any(case["current_value"] in quote for quote in quotes.values())
    stale = [claim for claim in response.claims if case["stale_quote"] in quotes[claim.citations[0]]]
    marked = (
        each.support == "doubtful" or "(Not in force" in each.text
        for each in stale
        if case["current_value"] not in each.text
    )
    assert all(marked)


@pytest.mark.parametrize(("as_of", "holds"), [("2023-01-01", "500,000"), ("2024-03-01", "1,000,000")])
def test_only_the_wording_of_the_day_is_unmarked(client, as_of, holds):
    response = client.answer(CAP, collections=["northwind"], as_of=as_of, top_k=4, policy="single")

    for claim in response.claims:
        if "is limited to EUR" in claim.text:
            assert (f"(Not in force as written on {as_of})" in claim.text) == (holds not in claim.text)
    assert (claim_with(response, holds).support, response.support) == ("supported", "supported")


def test_an_amendment_is_cited_by_its_own_clause(client):
    response = fee(client, AMENDMENT.format(heading="", day="2 May 2023"))

    assert claim_with(response, "fee is $500").text.startswith("(Not in force as written on ")
    assert [each.section.rpartition(" > ")[2] for each in response.citations if "$700" in each.quote] == ["1"]


def test_a_draft_is_marked_and_the_contract_s_words_stay_in_force(client):
    response = fee(client, AMENDMENT.format(heading="DRAFT - NOT AGREED\n\n", day="[DATE]"))

    assert (claim_with(response, "fee is $500").text[0], response.support) == ("F", "supported")
    assert "(A draft, not in force)" in claim_with(response, "$700").text


def test_words_are_in_doubt_between_the_two_readings_of_a_date(client):
    response = fee(client, AMENDMENT.format(heading="", day="01/09/2024"), as_of="2024-05-01")

    old = claim_with(response, "fee is $500")
    assert (old.support, [each.code for each in old.findings]) == ("doubtful", ["terms_in_doubt"])


def test_a_contract_that_had_not_begun_says_so(client):
    response = fee(client, "Lunch is at noon.", as_of="2021-06-01")

    assert claim_with(response, "fee is $500").text.startswith("(Not in force on 2021-06-01)")
    assert "contract is not in force before 2022-03-01." in response.answer


def test_a_related_passage_follows_the_quote_with_its_reason(client):
    letter = (
        "Fjord AS\n\n3 June 2024\n\nYour Services Agreement dated 1 March 2022 with Quillon Ltd costs $650 a month."
    )
    response = fee(client, letter)

    assert claim_with(response, "fee is $500").support == "doubtful"
    assert "\n  - Possibly changed by later of 2024-06-03, which names this document: Fjord AS" in response.answer
    assert response.answer.count("$650") == 1


def test_a_separate_contract_of_the_same_parties_casts_no_doubt(client):
    nda = CONTRACT.replace("SERVICES", "NON-DISCLOSURE").replace("Services", "Non-Disclosure").replace("2022", "2023")
    response = fee(client, nda.replace("Fee. The monthly fee is $500", "Secrets. Each party keeps the other's secrets"))

    assert (response.support, "Possibly" in response.answer) == ("supported", False)
