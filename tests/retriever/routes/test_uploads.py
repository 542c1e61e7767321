"""No upload overwrites another unasked, and a zip that is sent again replaces all that it held."""

import io
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from dossier.api.errors import ConflictError, InvalidError


@pytest.fixture(scope="module")
def service(start_module_retriever):
    return start_module_retriever()


class Shelf:
    def __init__(self, service):
        self.client, self.name = service.client, uuid.uuid4().hex

    def send(self, name, content, **options):
        return self.client.upload_file(
            self.name, name, zipped(content) if isinstance(content, dict) else content, **options
        )

    def texts(self):
        return {each.id: each.text for each in self.client.scope(collections=[self.name]).documents}

    def metadata(self, document_id):
        return self.client.get_document(self.name, document_id).metadata


@pytest.fixture
def shelf(service):
    return Shelf(service)


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize("on_event", [None, print])
@pytest.mark.parametrize(
    ("name", "first", "second"), [("a.txt", "One", "Two"), ("a.zip", {"b.txt": "One"}, {"c.txt": "Two"})]
)
def test_a_taken_id_can_be_refused(shelf, name, first, second, on_event):
    shelf.send(name, first, if_exists="refuse")
    with pytest.raises(ConflictError) as refusal:
        shelf.send(name, second, if_exists="refuse", on_event=on_event)
    assert (refusal.value.code, list(shelf.texts().values())) == ("document_exists", ["One"])


def test_keeping_both_loses_no_file_of_a_batch_that_is_sent_at_once(shelf):
    shelf.send("msa.txt", "Stored")
    files = [("msa.txt", "Second"), ("msa (2).txt", "Third"), ("msa.txt", "Fourth")]
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda file: shelf.send(*file, if_exists="keep_both"), files))
    ids = [reply.documents[0].id for reply in replies]
    assert shelf.texts() == {"msa.txt": "Stored"} | dict(zip(ids, ("Second", "Third", "Fourth"), strict=True))


def test_both_zips_can_be_kept(shelf):
    for text in ("One", "Two"):
        shelf.send("deal.zip", {"a.txt": text}, if_exists="keep_both")
    assert shelf.texts() == {"deal.zip/a.txt": "One", "deal (2).zip/a.txt": "Two"}


def test_an_id_with_no_room_for_a_number_is_refused(shelf):
    shelf.send(name := "a" * 508 + ".txt", "One")
    with pytest.raises(InvalidError, match="shorter id"):
        shelf.send(name, "Two", if_exists="keep_both")


def test_a_zip_sent_again_replaces_its_files_and_keeps_their_metadata(shelf):
    shelf.send("deal.zip2/c.txt", "Another's")
    inner = zipped({"d.txt": "Inner"})
    shelf.send("deal.zip", {"a.txt": "One", "b.txt": "Two", "c.txt": "Three", "in.zip": inner}, metadata={"year": 2025})
    shelf.client.update_document(shelf.name, "deal.zip/a.txt", metadata={"owner": "legal"})

    reply = shelf.send("deal.zip", {"a.txt": "New", "c.txt": "", "in.zip": b"damaged"})

    assert (reply.removed, [each.id for each in reply.refused]) == (
        ["deal.zip/b.txt"],
        ["deal.zip/c.txt", "deal.zip/in.zip"],
    )
    assert sorted(shelf.texts().values()) == ["Another's", "Inner", "New", "Three"]
    assert shelf.metadata("deal.zip/a.txt") == {"folder": "deal.zip", "year": 2025, "owner": "legal"}


def test_a_zip_that_is_unpacked_into_a_folder_removes_and_moves_only_its_own_files(shelf):
    shelf.send("msa.txt", "One", document_id="acme/msa.txt", metadata={"folder": "acme"})
    shelf.client.add_documents(shelf.name, [{"id": "acme/notes", "text": "Ours"}])
    assert shelf.send("deal.zip", {"a.txt": "One", "b.txt": "Two"}, document_id="acme").removed == []
    assert shelf.send("deal.zip", {"a.txt": "One"}, document_id="acme").removed == ["acme/b.txt"]
    assert list(shelf.texts()) == ["acme/a.txt", "acme/msa.txt", "acme/notes"]


def test_a_file_that_moved_within_its_zip_keeps_what_was_set_on_it(shelf):
    shelf.send("deal.zip", {"a.txt": "One", "b.txt": "Two"}, metadata={"year": 2025})
    shelf.client.update_document(shelf.name, "deal.zip/a.txt", metadata={"owner": "legal"})
    assert shelf.send("deal.zip", {"old/a.txt": "One", "b.txt": "Two"}).removed == []
    assert list(shelf.texts()) == ["deal.zip/b.txt", "deal.zip/old/a.txt"]
    assert shelf.metadata("deal.zip/old/a.txt") == {"folder": "deal.zip/old", "year": 2025, "owner": "legal"}


def test_a_file_that_may_have_been_moved_and_edited_within_its_zip_waits_for_a_person(shelf):
    shelf.send("deal.zip", {"may/a.txt": "One", "may/b.txt": "Two"})
    shelf.client.update_document(shelf.name, "deal.zip/may/a.txt", metadata={"owner": "legal"})
    files = {"june/a.txt": "One, edited", "june/b.txt": "Two, edited"}

    reply = shelf.send("deal.zip", files)

    assert [(each.id, each.code) for each in reply.refused] == [("deal.zip/june/a.txt", "maybe_moved")]
    assert list(shelf.texts()) == ["deal.zip/june/b.txt", "deal.zip/may/a.txt"]
    shelf.client.update_document(shelf.name, "deal.zip/may/a.txt", id="deal.zip/june/a.txt")
    assert shelf.send("deal.zip", files).refused == []
    assert shelf.metadata("deal.zip/june/a.txt")["owner"] == "legal"


def test_a_rename_overwrites_no_other_document(shelf):
    shelf.send("a.txt", "One")
    shelf.send("b.txt", "Two")
    with pytest.raises(ConflictError, match="already has"):
        shelf.client.update_document(shelf.name, "a.txt", id="b.txt")
    assert shelf.texts() == {"a.txt": "One", "b.txt": "Two"}
