import pytest

from dossier.api.errors import InvalidError

QUESTION = "Which contracts renew automatically?"
PADDING = " The parties keep a written record of this, and either of them may ask the other for a copy of it."
SUPPLIERS = ("Tarnwick", "Quillon", "Brevane", "Ostrel")


def contract(supplier, *clauses):
    opening = f'This Agreement is made between {supplier} Ltd (the "Supplier") and Fjord AS (the "Buyer").'
    return "\n\n".join([opening, *(f"## {n}. Terms\n\n{body}{PADDING}" for n, body in enumerate(clauses, 1))])


@pytest.fixture(scope="module")
def client(start_module_retriever):
    """One family holds more good matches than a search has candidates."""
    client = start_module_retriever().client
    long = contract("Marlowe", *(f"Contract {n} renews automatically, as contracts renew." for n in range(110)))
    usual = ("Invoices are paid monthly.", "The term is extended each year, with renewal unless notice is given.")
    documents = {"long": long, "form": contract("Marlowe", "This order renews automatically.")}
    documents |= {name.lower(): contract(name, *usual, "Texas law governs.") for name in SUPPLIERS}
    client.add_documents("default", [{"id": name, "text": text} for name, text in documents.items()])
    client.update_document("default", "form", links=[{"kind": "belongs_to", "document_id": "long"}])
    return client


def families(response):
    return [each.family_id or each.document_id for each in response.results]


def test_each_family_gives_its_best_passage_before_any_gives_a_second(client):
    plain = client.retrieve(QUESTION, policy="single", top_k=8)
    spread = client.retrieve(QUESTION, spread=True, top_k=8)

    assert set(families(plain)) == {"long"}
    assert (spread.policy, families(spread)[0], len(set(families(spread)[:5]))) == ("single", "long", 5)
    assert families(spread)[5:] == families(spread)[:3]
    assert all("renew" in each.text for each in spread.results[:5])


@pytest.mark.parametrize(("top_k", "results"), [(3, 3), (30, 10)])
def test_top_k_bounds_the_families_and_none_gives_more_than_two(client, top_k, results):
    found = families(client.retrieve(QUESTION, spread=True, top_k=top_k))

    assert (len(found), len(set(found))) == (results, min(top_k, 5))


def test_spread_stays_in_the_scope(client):
    response = client.retrieve(QUESTION, spread=True, document_ids=["form", "ostrel"])

    assert {each.document_id for each in response.results} == {"form", "ostrel"}


def test_a_policy_that_can_t_spread_is_refused(client):
    with pytest.raises(InvalidError, match="spread"):
        client.retrieve(QUESTION, spread=True, policy="builtin")
