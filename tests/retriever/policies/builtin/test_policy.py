"""Each corpus hides a chunk that shares no subject with the question, behind chunks that look closer to it."""

import pytest

from dossier.api.documents import NewDocument

ROUTINE = " The parties keep a written record of this, and either of them may ask the other for a copy of it." * 3
CONTRACT = {
    "1.1 Definitions": '"Restricted Zone" means Norway, Iceland and the Faroe Islands.',
    "2.1 Resale": "The Buyer may resell the pumps anywhere outside the Restricted Zone.",
    "2.2 Delivery": "The Seller delivers the pumps to the Buyer's warehouse within ten days.",
    "2.3 Inspection": "The Buyer may inspect the pumps, and may reject any that are damaged.",
    "2.4 Marks": "The Buyer may not remove the labels from the pumps that it sells.",
    "3.1 Late payment": "A late invoice bears interest of 2% a month, subject to Section 9.2.",
    "3.2 Invoices": "The Seller sends an invoice for payment with each delivery.",
    "3.3 Currency": "Each invoice is paid in euros, at the rate of the day.",
    "3.4 Disputes": "The Buyer may dispute an invoice within five days of payment.",
    "4.1 Warranty": "The Seller repairs any faulty pump for two years.",
    "9.2 Harbour closure": "Nothing accrues while the harbour is closed by ice.",
    "9.20 Notices": "Notices go to the registered office.",
    "9.30 Salt water": "Section 4.1 does not apply after exposure to brine.",
}
PAGES = {
    "Blue Harvest": "Blue Harvest is a 1974 film directed by Ines Okonkwo.",
    "Ines Okonkwo": "Ines Okonkwo grew up in Tavira, and studied painting.",
    "Tavira": "Tavira stands on the Gilao, which flows into the Atlantic.",
    **{
        f"{colour} Harvest": f"{colour} Harvest is a film about a director who grew up in a town by a river."
        for colour in ("Red", "Green", "Golden", "Bitter", "Late", "Winter")
    },
    **{f"Recipe {n}": f"Boil {n} eggs for {n + 3} minutes." for n in range(20)},
}


def contract(name, clauses):
    text = "\n\n".join(f"## {heading}\n\n{body}{ROUTINE}" for heading, body in clauses.items())
    preamble = f"# {name} Supply Agreement\n\nMade as of 3 May 2021 between {name} Ltd and Fjord AS.{ROUTINE}"
    return NewDocument(id=name, title=f"{name} Supply Agreement", text=f"{preamble}\n\n{text}")


def signed(name):
    """Only its preamble, its notices and its signatures name the party."""
    clauses = CONTRACT | {
        "9.20 Notices": f"Notices under this contract go to {name} Ltd, at the {name} office.",
        "10 Signatures": f"Signed for {name} Ltd, which enters into this contract.",
    }
    text = "\n\n".join(f"## {heading}\n\n{body}{ROUTINE}" for heading, body in clauses.items())
    return f"This Agreement is made between {name} Ltd, of Bergen, and Fjord AS.{ROUTINE}\n\n{text}"


@pytest.fixture(scope="module")
def client(start_module_retriever, examples):
    client = start_module_retriever().client
    client.add_documents("contract", [contract("Acme", CONTRACT)])
    client.add_documents("twins", [contract(name, CONTRACT) for name in ("Acme", "Birch", "Cobalt")])
    owners = ("Acme", "Birch Marine", "Cobalt", "Dunlin")
    unnamed = [NewDocument(id=name, title=f"scan_{n}.pdf", text=signed(name)) for n, name in enumerate(owners)]
    client.add_documents("signed", unnamed)
    client.add_documents("titled", [NewDocument(id=name, title=name, text=text) for name, text in PAGES.items()])
    scans = [NewDocument(id=name, title=f"scan_{n}.pdf", text=text) for n, (name, text) in enumerate(PAGES.items())]
    client.add_documents("scans", scans)
    client.add_documents("hr", [NewDocument(id=path.name, text=path.read_text()) for path in examples.glob("*.md")])
    return client


def ask(client, collection, query, policy="builtin", top_k=3, **options):
    return client.retrieve(query, collections=[collection], policy=policy, top_k=top_k, **options)


def holding(response, words):
    return next((result for result in response.results if words in result.text), None)


@pytest.mark.parametrize(
    ("query", "words", "justification"),
    [
        ("Where may the Buyer resell the pumps?", "Faroe Islands", "Defines “Restricted Zone”"),
        ("What interest does a late invoice bear?", "closed by ice", "Is Section 9.2"),
        ("How long will the Seller fix a broken pump?", "exposure to brine", "Refers to"),
    ],
)
def test_a_link_finds_the_clause_that_one_search_misses(client, query, words, justification):
    assert holding(ask(client, "contract", query, "single"), words) is None
    assert justification in holding(ask(client, "contract", query), words).justification


def test_a_definition_leads_back_to_the_clause_that_uses_it(client):
    assert (
        "Uses “Restricted Zone”" in holding(ask(client, "contract", "What about Iceland?"), "may resell").justification
    )


def test_a_question_about_the_document_itself_gets_its_opening(client):
    assert holding(ask(client, "contract", "Who are the parties to this contract?"), "Fjord AS")


def test_links_stay_in_the_contract_that_the_question_names(client):
    response = ask(client, "twins", "Under the Birch Supply Agreement, what does paying an invoice late cost?")

    assert holding(response, "2% a month").document_id == holding(response, "closed by ice").document_id == "Birch"


@pytest.mark.parametrize(
    "query",
    [
        "How long is the warranty in our contract with Birch Marine?",
        "Birch Marine: how long is the warranty?",
        "In the Birch Marine agreement, how long is the warranty?",
    ],
)
@pytest.mark.parametrize("policy", ["single", "builtin"])
def test_a_party_names_its_contract_where_the_title_does_not(client, query, policy):
    best = ask(client, "signed", query, policy).results[0]

    assert best.document_id == "Birch Marine"
    assert "two years" in best.text


@pytest.mark.parametrize(("cited", "found"), [("Acme Supply Agreement", ["Acme"]), ("Harbour Supply Act", [])])
def test_a_reference_to_another_document_leads_there_or_nowhere(client, cited, found):
    memo = NewDocument(id="memo", text=f"Forklift hire is governed by Section 9.2 of the {cited}.")
    documents = [memo, contract("Birch", CONTRACT), contract("Acme", CONTRACT)]

    results = client.retrieve("What governs forklift hire?", documents=documents).results

    assert [result.document_id for result in results if "Is Section 9.2" in result.justification] == found


def test_a_reference_stays_in_its_own_collection(client):
    other = CONTRACT | {"3.1 Late payment": "Fees are fixed.", "9.2 Harbour closure": "The harbour never closes."}
    client.add_documents("namesake", [contract("Acme", other)])

    response = client.retrieve("What interest does a late invoice bear?", collections=["namesake", "contract"])

    assert [result.collection for result in response.results if "Is Section 9.2" in result.justification] == [
        "contract"
    ]


@pytest.mark.parametrize("attachment", ["Attachment B", "Addendum 2", "Annexure A", "Schedule 4"])
def test_every_kind_of_attachment_is_followed(client, attachment):
    clauses = CONTRACT | {"4.2 Spares": f"Spare seals cost what {attachment} says.", attachment: "EUR 14 each."}

    response = client.retrieve("What do spare seals cost?", documents=[contract("Acme", clauses)])

    assert f"Is {attachment}" in holding(response, "EUR 14").justification


@pytest.mark.parametrize("collection", ["titled", "scans"])
def test_names_are_followed_for_two_hops_whatever_the_titles(client, collection):
    query = "Which river runs through the town where the director of Blue Harvest grew up?"

    assert holding(ask(client, collection, query, "single", top_k=5), "Gilao") is None
    response = ask(client, collection, query, top_k=5)
    assert [result.document_id for result in response.results[:2]] == ["Blue Harvest", "Ines Okonkwo"]
    assert "Is about Tavira" in holding(response, "Gilao").justification


def test_a_link_never_leaves_the_scope(client):
    inside = ["Blue Harvest", "Red Harvest"]
    response = ask(client, "titled", "Where did the director of Blue Harvest grow up?", document_ids=inside)

    turns = client.get_trace(response.trace_id).turns[:-1]
    assert {ref.document_id for turn in turns for result in turn.observation.results for ref in result.chunks} == {
        *inside
    }


def test_each_part_of_a_compound_question_gets_its_clause(client):
    response = ask(client, "hr", "How much can I spend on a hotel, and when is my salary reviewed?", top_k=2)

    assert holding(response, "$220 a night")
    assert holding(response, "reviewed every April")


def test_the_example_needs_three_clauses_in_two_documents(client):
    response = ask(client, "hr", "If an employee resigns tomorrow, what happens to their bonus?")

    assert holding(response, "only if the Employee is in Good Standing")
    assert holding(response, "The Notice Period starts")
    assert "Defines “Good Standing”" in holding(response, "not serving a\nNotice Period").justification


@pytest.mark.parametrize(
    ("collection", "query"),
    [
        ("hr", "If an employee resigns tomorrow, what happens to their bonus?"),
        ("signed", "Where may we resell pumps under the Cobalt contract?"),
    ],
)
def test_each_result_came_from_a_call_in_the_trace(client, collection, query):
    response = ask(client, collection, query, top_k=10)

    turns = client.get_trace(response.trace_id).turns[:-1]
    returned = {ref.chunk_id for turn in turns for result in turn.observation.results for ref in result.chunks}
    assert returned >= {result.chunk_id for result in response.results}


def test_the_trace_says_where_a_name_led_and_what_was_asked_there(client):
    response = ask(client, "signed", "Under the Cobalt contract, how long is the warranty?")

    first = client.get_trace(response.trace_id).turns[0].action
    assert first.reasoning == "Search for the question, first in Cobalt, as “how long is the warranty?”"


def test_a_simple_lookup_takes_one_search_and_still_fills_top_k(client):
    response = ask(client, "hr", "How much are meals on a business trip repaid?", top_k=8)

    assert (response.usage.tool_calls, len(response.results)) == (1, 8)
    assert "$70 a day" in response.results[0].text


def test_the_turn_limit_keeps_what_was_found(start_retriever):
    documents = [contract("Acme", CONTRACT)]
    response = start_retriever(max_turns=2).client.retrieve("What does a late invoice cost?", documents=documents)

    assert (response.stop_reason, response.results[0].selected) == ("turn_limit", True)
    assert "2% a month" in response.results[0].text
