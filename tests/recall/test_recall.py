"""Search must not get worse. The documents are invented, and the questions are model-labelled."""

from pathlib import Path
from statistics import mean

import pytest

# Each question, with words from each clause that it needs.
QUESTIONS = {
    "How long do we have to pay Tarnwick, and what does paying late cost?": ["45 days after their date"],
    "What is the most that we can recover from the haulier for milk that got warm?": ["wholesale price", "300,000"],
    "What temperature must Tarnwick hold, and what does it owe if it doesn't?": ["2 and 5 degrees", "wholesale price"],
    "How fast is a pickup in mid-December?": ["it has eight hours", "six weeks that end"],
    "Can Tarnwick use another trucking firm?": ["another haulier"],
    "Where would we sue Tarnwick Freight?": ["courts of Cork"],
    "What do we get if Quillon misses its uptime?": ["99.9%", "each full hour lost"],
    "How soon must the provider react when most people can't log in?": ["within 20 minutes", "half of the users"],
    "What is Quillon's liability cap in euros?": ["twice the fees", "EUR 84,000"],
    "When must we be told of a data leak?": ["within 36 hours"],
    "Does the hosting contract roll over automatically?": ["renews for a further year"],
    "Which law applies to the contract with Quillon Cloud?": ["German law"],
    "When can we get out of the warehouse, and with how much warning?": ["nine months'", "fifth anniversary"],
    "What can be deducted from our deposit?": ["three months' rent", "remove its racking"],
    "Who fixes a leaking roof?": ["maintains the roof"],
    "May we keep diesel in the warehouse?": ["fuel, solvents"],
    "What interest does Harrow Quay charge on arrears?": ["9% a year"],
    "What should I do about E-114?": ["hydraulic oil", "wait 25 minutes"],
    "How heavy a pallet can go on the top shelf, five metres up?": ["1,100 kg"],
    "How often does the truck need maintenance?": ["500 hours"],
}
FLOORS = {"single": 0.725, "builtin": 0.9}
"""Recall in the first three results: what was measured, less one question."""


@pytest.fixture(scope="module")
def client(start_module_retriever):
    client = start_module_retriever().client
    for path in sorted(Path(__file__).with_name("documents").iterdir()):
        client.upload_file("default", path.name, path.read_bytes())
    return client


@pytest.mark.parametrize("policy", FLOORS)
def test_recall_stays_above_its_floor(client, policy):
    assert client.list_collections().collections[0].chunks >= 25
    recall = {}
    for question, needed in QUESTIONS.items():
        found = " ".join(each.text for each in client.retrieve(question, policy=policy, top_k=3).results)
        recall[question] = mean(words in found for words in needed)
    assert mean(recall.values()) >= FLOORS[policy], {question: share for question, share in recall.items() if share < 1}
