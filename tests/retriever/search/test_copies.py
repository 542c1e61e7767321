import pytest

from dossier.answerer.evidence.sources import sources_block, with_companions

QUESTION = "How much notice is needed to terminate?"
NOTICE = "## 2. Termination\n\n2.1 Either party may terminate this Agreement on ninety (90) days of written notice."
SUPPLIERS = ("Tarnwick", "Quillon", "Brevane", "Ostrel", "Marlowe", "Pendry")
AMENDMENT = """# Amendment No. 1

This Amendment is made on 1 July 2023 between Ostrel Ltd and Fjord AS, and amends the Supply Agreement dated 4 May 2020.

1. In Section 2.1, "ninety (90) days" is replaced by "ten (10) days".
"""


def contract(number, supplier):
    opening = f'This Agreement is made on {number} May 2020 between {supplier} Ltd (the "Supplier") and Fjord AS.'
    price = f"## 1. Price\n\n1.1 The price is EUR {number},000 for each delivery."
    return f"# Supply Agreement\n\n{opening}\n\n{price}\n\n{NOTICE}"


@pytest.fixture(scope="module")
def client(start_module_retriever):
    client = start_module_retriever().client
    documents = {name.lower(): contract(number, name) for number, name in enumerate(SUPPLIERS, 1)}
    documents["amendment"] = AMENDMENT
    client.add_documents("default", [{"id": name, "text": text} for name, text in documents.items()])
    policy = "Notice Policy\n\nEmployees must give four weeks of notice to terminate."
    many = {f"copy{number}": policy for number in range(130)} | {"managers": "Managers who leave owe a month."}
    client.add_documents("many", [{"id": name, "text": text} for name, text in many.items()])
    return client


def notices(response):
    return {each.document_id: each for each in response.results if "may terminate" in each.text}


@pytest.mark.parametrize("options", [{"policy": "single"}, {"policy": "builtin"}, {"spread": True}])
def test_more_copies_than_a_search_has_candidates_take_one_place(client, options):
    first, second = client.retrieve(QUESTION, collections=["many"], top_k=5, **options).results
    assert (len(first.copies), first.copies_omitted, second.document_id) == (20, 109, "managers")
    assert all(each.same_document for each in first.copies)
    assert [each.document_id for each in with_companions([first])] == [first.document_id]


@pytest.mark.parametrize("policy", ["single", "builtin"])
def test_a_clause_that_is_amended_in_one_contract_keeps_its_own_place(client, policy):
    found = notices(client.retrieve(QUESTION, policy=policy))
    amended, [shared] = found.pop("ostrel"), found.values()
    assert (amended.copies, len(amended.changed_by)) == ([], 1)
    names = {shared.document_id, *(each.document_id for each in shared.copies)}
    assert names == {name.lower() for name in SUPPLIERS} - {"ostrel"}


def test_an_answer_can_cite_each_contract_that_has_the_clause(client):
    sources = with_companions(client.retrieve(QUESTION, policy="single").results)
    for source in sources:
        document = client.get_document("default", source.document_id)
        assert (document.text[source.start : source.end], document.parties) == (source.text, source.parties)
    assert len({each.document_id for each in sources if "may terminate" in each.text}) == len(SUPPLIERS)
    assert "also_in=" in sources_block(dict(enumerate(sources, 1)))


def test_contracts_that_the_question_is_about_keep_their_own_places(client):
    named = notices(client.retrieve("What notice terminates the Quillon and the Pendry agreements?", policy="single"))
    assert list(named)[:2] in (["quillon", "pendry"], ["pendry", "quillon"])
    assert len(notices(client.retrieve(QUESTION, spread=True, top_k=14))) == len(SUPPLIERS)


def test_the_passages_of_a_copied_document_come_from_one_of_its_copies(client):
    titles = ("Price list", "Termination notice")
    client.add_documents("twice", [{"id": title, "title": title, "text": contract(1, "Ash")} for title in titles])
    results = client.retrieve("The price, and the termination notice", collections=["twice"], policy="single").results
    assert (len(results), len({each.document_id for each in results})) == (3, 1)
    assert all(each.selected and len(each.copies) == 1 for each in results)


def test_a_copy_outside_the_scope_is_not_named(client):
    [found] = notices(client.retrieve(QUESTION, policy="single", document_ids=["quillon", "pendry"])).values()
    assert ({found.document_id, found.copies[0].document_id}, len(found.copies)) == ({"quillon", "pendry"}, 1)
    assert found.copies_omitted == 0


def test_deleting_a_copy_erases_the_trace_that_named_it(client):
    client.add_documents("pair", [{"id": name, "text": NOTICE} for name in "ab"])
    response = client.retrieve(QUESTION, collections=["pair"], policy="single")
    client.delete_document("pair", response.results[0].copies[0].document_id)
    assert client.get_trace(response.trace_id).erased
    assert client.retrieve(QUESTION, collections=["pair"], policy="single").results[0].copies == []
