"""The second release's answers and reviews know whether they are still true, and outlast new metadata."""

import pytest

from tests.answerer.reviews.portfolio import ended
from tests.standins.messages import MessagesStandin

CONTRACT = "hosting-agreement.md"


@pytest.fixture(scope="module")
def stored(second_release, postgres, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("stored"), postgres.new_database()
    return folder, url, second_release.run("fill_reviews.py", folder, url)


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_its_citations_readings_and_confirmations_stand_until_their_documents_change(
    stored, start_retriever, start_answerer, database
):
    folder, url, ids = stored
    retriever = start_retriever(data_dir=folder / database, database_url=url if database == "postgresql" else None)
    with MessagesStandin() as model:
        client = start_answerer(retriever, **model.settings).client
        trace_id, review_id = ids[database]["fresh"]
        for document in client.list_documents("fresh").documents:
            client.update_document("fresh", document.id, metadata={"owner": "legal"})
            file = client.download_file("fresh", document.id)
            client.upload_file("fresh", document.id, file, metadata={"folder": "2025"})

        trace = client.get_trace(trace_id)
        assert (trace.outdated, trace.asked.question) == ([], "What is the cap on liability?")
        [citation] = trace.answer.citations
        assert citation.quote in client.get_document("fresh", citation.document_id, version=citation.version).text
        assert client.get_review(review_id).outdated_rows == 0
        [row] = ended(client, client.run_review(review_id), key=CONTRACT).rows
        assert (row.cells["cap"].value.amount, row.cells["cap"].correction.outdated, model.calls) == (
            200_000,
            False,
            [],
        )

        trace_id, review_id = ids[database]["stale"]
        for read in (client.get_trace(trace_id), *client.get_review(review_id).rows):
            assert [(each.code, each.document_id) for each in read.outdated] == [
                ("relative_changed", "hosting-amendment.md")
            ]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_delete_reaches_its_traces_that_saw_the_document_only_as_a_note(stored, start_retriever, database):
    folder, url, ids = stored
    client = start_retriever(data_dir=folder / database, database_url=url if database == "postgresql" else None).client
    assert "$200,000" in client.get_trace(ids[database]["noted"]).model_dump_json()
    client.delete_document("noted", "hosting-amendment.md")
    assert "$200,000" not in client.get_trace(ids[database]["noted"]).model_dump_json()
