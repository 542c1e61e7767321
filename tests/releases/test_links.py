"""What a person set in the second release still holds, and its documents gain what this one reads."""


def test_its_links_dates_parties_and_clauses_carry_over(second_release, start_retriever, tmp_path):
    said = second_release.run("fill_links.py", tmp_path)
    client = start_retriever(data_dir=tmp_path, database_url=None).client

    for name, then in said.items():
        now = client.get_document("c", name).model_dump(mode="json")
        kept = ("version", "parties", "effective_date", "clauses", "set_by_person")
        assert {field: now[field] for field in kept} == {field: then[field] for field in kept}
    [link] = client.get_document("c", "letter").links
    assert (link.document_id, link.set_by, link.clauses) == ("contract.docx", "person", ["3.1"])
    changes = (change for chunk in client.get_document("c", "contract.docx").chunks for change in chunk.changed_by)
    assert {(each.document_id, each.clause) for each in changes} == {("letter", "3.1"), ("amendment.txt", "3.2")}

    client.add_documents("c", [{"id": "gone", "text": "Another contract."}])
    assert [link.document_id for link in client.get_document("c", "orphan").links] == [None]
