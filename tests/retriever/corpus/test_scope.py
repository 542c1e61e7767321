import pytest

from dossier.api.errors import NotFoundError
from tests.retriever.corpus.probes import ids, put, reachable, scope_of

A, B, C = "Acme pays net 30.", "Bolt pays net 60.", "Crux pays net 90."


@pytest.fixture(scope="module")
def service(start_module_retriever):
    service = start_module_retriever(local_only_collections=["legal-*"])
    put(service, "sales", {"party": "acme"}, a=A)
    put(service, "sales", {"party": "bolt"}, b=B)
    put(service, "legal-eu", {"party": "acme"}, a=C)
    return service


@pytest.mark.parametrize(
    ("collections", "fields", "expected"),
    [
        (["sales"], {}, {A, B}),
        (["sales", "legal-eu"], {}, {A, B, C}),
        (["sales", "legal-eu"], {"document_ids": ["a", "unknown"]}, {A, C}),
        (["sales"], {"where": {"party": "acme"}}, {A}),
        (["sales"], {"where": {"party": "nobody"}}, set()),
        (["sales"], {"document_ids": []}, set()),
        (["sales"], {"document_ids": ["a"], "where": {"party": "bolt"}}, set()),
    ],
)
def test_tools_reach_what_the_fields_select_and_nothing_else(service, embedder, collections, fields, expected):
    scope = scope_of(service, *collections, **fields)
    read = [chunk for name in ("sales", "legal-eu") for each in "ab" for chunk in scope.read(name, each)]
    response = service.client.retrieve("Who pays?", collections=collections, policy="single", **fields)

    assert reachable(scope, embedder, "Acme Bolt Crux") == expected
    assert {chunk.text for chunk in read} == {result.text for result in response.results} == expected
    assert (scope.totals.documents, scope.totals.chunks) == (len(expected), len(expected))
    assert scope.totals.local_only == ("legal-eu" in collections)


def test_narrowing_a_scope_never_widens_it(service, embedder):
    everything = [("sales", "a"), ("sales", "b"), ("legal-eu", "a")]
    for fields in ({"document_ids": ["a"]}, {"where": {"party": "acme"}}):
        assert reachable(scope_of(service, "sales", **fields).only(everything), embedder, "pays") == {A}
    assert reachable(scope_of(service, "sales").only([("sales", "b")]).only(everything), embedder, "pays") == {B}


def test_narrowing_to_a_document_leaves_out_its_namesake_in_another_collection(service, embedder):
    assert reachable(scope_of(service, "sales", "legal-eu").only([("legal-eu", "a")]), embedder, "pays") == {C}


def test_an_unknown_collection_is_named(service):
    with pytest.raises(NotFoundError, match="'salez'"):
        scope_of(service, "sales", "salez")


def test_a_write_elsewhere_leaves_the_version_and_the_reach_of_a_scope(service, embedder, name):
    scope = scope_of(service, "sales")

    put(service, name, a="Dart pays net 10.")

    assert scope_of(service, "sales").version == scope.version
    assert reachable(scope, embedder, "Dart pays") == {A, B}


def test_a_document_that_is_relabelled_leaves_a_running_scope(service, embedder, name):
    put(service, name, {"open": True}, a=A)
    scope = scope_of(service, name, where={"open": True})
    seen = scope.read(name, "a")

    put(service, name, {"open": False}, a=A)

    assert reachable(scope, embedder, "Acme") == set()
    assert len(seen) == 1 and scope.current(seen) == []


def test_inline_documents_are_filtered_and_searched_and_not_stored(start_retriever, watched):
    service = start_retriever(embedder=watched)
    documents = [{"id": "a", "text": A, "metadata": {"year": 2025}}, {"id": "b", "text": B, "metadata": {"year": 2026}}]

    later = scope_of(service, documents=documents, where={"year": 2026})
    both = scope_of(service, documents=documents)

    assert reachable(later, watched, "Acme") == {B}
    assert ids(both.current(both.lexical("pays", 5))) == ["a", "b"]
    assert both.read(None, "b") == later.read(None, "b")
    assert both.version == scope_of(service, documents=documents).version != later.version
    assert reachable(scope_of(service, documents=[]), watched, "Acme") == set()
    assert watched.passages == [B, A]
    assert service.client.list_collections().collections == []
