"""The second release's answers and reviews know whether they are still true, and outlast new metadata."""

import pytest

from dossier.api.errors import InvalidError
from tests.answerer.reviews.portfolio import NOTICE, contract, ended, read
from tests.standins.messages import MessagesStandin

CONTRACT = "hosting-agreement.md"
FAULTY = "cap / 0 > notice"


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
        for past in (client.get_trace(trace_id), *client.get_review(review_id).rows):
            assert [(each.code, each.document_id) for each in past.outdated] == [
                ("relative_changed", "hosting-amendment.md")
            ]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_its_reviews_open_with_their_corrections_and_no_row_is_paid_for_again_unasked(
    stored, start_retriever, start_answerer, database
):
    def kept(rows):
        return {
            (row["key"], name): (
                *(cell[each] for each in ("status", "value", "text")),
                [citation["quote"] for citation in cell["citations"]],
                (made := cell["correction"]) and [made[each] for each in ("note", "at", "outdated")],
                [violation["name"] for violation in row["violations"]],
            )
            for row in rows
            for name, cell in row["cells"].items()
        }

    def doubted(review):
        cells = ((row.key, name, cell) for row in review.rows for name, cell in row.cells.items())
        return {(key, name) for key, name, cell in cells if cell.support == "doubtful"}

    folder, url, ids = stored
    retriever = start_retriever(data_dir=folder / database, database_url=url if database == "postgresql" else None)
    with MessagesStandin() as model:
        client = start_answerer(retriever, **model.settings, our_names=["Example Retail Ltd"]).client
        for then in ids[database]["portfolio"]:
            model.script(read)
            opened = client.get_review(then["id"])
            assert (opened.state, opened.outdated_rows, client.estimate_run(opened.id).rows_to_read) == ("done", 0, 0)
            again = ended(client, client.run_review(opened.id))
            assert (again.state, model.calls, model.judge_calls) == ("done", [], [])
            for review in (opened, again):
                assert kept(review.model_dump(mode="json")["rows"]) == kept(then["rows"])
                actions = [
                    cell.correction.action for row in review.rows for cell in row.cells.values() if cell.correction
                ]
                assert actions == ["correct", "correct", "confirm", "correct"]
                assert (review.rule_counts[-1].rule, review.rule_counts[-1].undecided) == (FAULTY, review.matching)
            for change in (client.estimate_run, client.run_review):
                with pytest.raises(InvalidError, match="cap > notice"):
                    change(opened.id, rules=[FAULTY, "cap > notice"])

            # It called "the fees paid" absent, and did not read the letter with the agreement.
            assert {name for key, name in doubted(opened) if key in ("fees", CONTRACT)} == {"notice", "cap"}
            assert {name for key, name in doubted(again) if key in ("fees", "c0000")} == {"cap"}
            assert (CONTRACT, "escrow") in doubted(again)
            estimate = client.estimate_run(opened.id, reread_doubtful=True)
            assert estimate.rows_to_read == len({key for key, _ in doubted(again)})
            assert doubted(ended(client, client.run_review(opened.id, reread_doubtful=True))) == set()


def test_its_client_runs_corrects_and_exports_todays_reviews(second_release, start_retriever, start_answerer):
    with MessagesStandin(read) as model:
        answerer = start_answerer(start_retriever(), **model.settings)
        answerer.client.add_documents("default", [contract(0), contract(5)])
        twice = {"name": "twice", "type": "duration", "formula": "2 * notice"}
        ours = ended(answerer.client, answerer.client.create_review("Ours", [NOTICE, twice]))
        answerer.client.correct_cell(ours.id, "c0000", "notice", words="reasonable notice")
        assert second_release.run("use_reviews.py", answerer.url, ours.id) == {
            "statuses": [["present", "not_found"], ["found", "found"]],
            "broken": ["c0005"],
            "corrected": ["5 days", []],
            "to read": 2,
            "exported": ["Document", "Title", "Notice", "Cap", "Violations", "Remarks"],
        }


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_delete_reaches_its_traces_that_saw_the_document_only_as_a_note(stored, start_retriever, database):
    folder, url, ids = stored
    client = start_retriever(data_dir=folder / database, database_url=url if database == "postgresql" else None).client
    assert "$200,000" in client.get_trace(ids[database]["noted"]).model_dump_json()
    client.delete_document("noted", "hosting-amendment.md")
    assert "$200,000" not in client.get_trace(ids[database]["noted"]).model_dump_json()
