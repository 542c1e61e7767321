"""What a release stored opens whole."""

import pytest

from dossier.retriever.catalog.backup import restore
from dossier.retriever.catalog.settings import CorpusSettings

DATABASES = ["sqlite", "postgresql"]


@pytest.fixture(scope="module")
def stored(release, postgres, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("stored"), postgres.new_database()
    return folder, url, release.run("fill_catalogs.py", folder, url)


def like(old, new):
    """`new` with only the fields that `old` has."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: like(value, new[name]) for name, value in old.items() if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(like, old, new))
    return new


def assert_whole(retriever, said):
    assert (len(said["json"]), len(said["files"])) == (10, 3)
    for path, reply in said["json"].items():
        assert like(reply, retriever.http.get(path).json()) == reply, path
    for path, content in said["files"].items():
        assert retriever.http.get(path).content.hex() == content
    client = retriever.client
    assert "net 30" in client.retrieve("When is payment due?", collections=["legal"], policy="single").results[0].text
    assert client.get_document("hr", "employment-agreement.md").clauses
    found = client.retrieve("What is the cap?", collections=["hosting"], policy="single").results
    assert {change.new for result in found for change in result.changed_by} == {"$200,000"}

    client.delete_collection("hr")
    old_traces = [client.get_trace(each["id"]) for each in said["json"]["/traces"]["traces"]]
    assert [trace.erased for trace in old_traces] == [True, True]


@pytest.mark.parametrize("database", DATABASES)
def test_its_catalog_opens_whole(stored, start_retriever, database):
    folder, url, said = stored
    retriever = start_retriever(data_dir=folder / database, database_url=url if database == "postgresql" else None)
    assert_whole(retriever, said[database])


@pytest.mark.parametrize("target", DATABASES)
@pytest.mark.parametrize("source", DATABASES)
def test_its_backup_restores_whole(stored, start_retriever, postgres, tmp_path, source, target):
    folder, _, said = stored
    place = {"data_dir": tmp_path / "data", "database_url": postgres.new_database() if target == "postgresql" else None}
    restore(CorpusSettings(**place), folder / f"{source}-backup")
    assert_whole(start_retriever(**place), said[source])
