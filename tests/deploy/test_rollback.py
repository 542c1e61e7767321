"""The manual restores into a volume that still holds the indexes of a later catalog, beside a Chroma that does too."""

from contextlib import ExitStack

import pytest

from dossier.retriever.catalog.backup import back_up, restore
from tests.support.stores import ChromaServer, Postgres


@pytest.mark.parametrize("into", ["sqlite", "postgres"])
def test_a_restore_over_newer_indexes_serves_the_backup_and_takes_writes(start_retriever, tmp_path, into):
    with ExitStack() as servers:
        stores = {"data_dir": tmp_path, "chroma_url": servers.enter_context(ChromaServer()).url}
        newer = start_retriever(**stores)
        newer.client.add_documents("default", [{"id": "terms", "text": "Payment is due net 30."}])
        back_up(newer.settings, tmp_path / "before-upgrade")
        newer.client.add_documents("default", [{"id": "terms", "text": "Payment is due net 60."}])
        newer.stop()

        if into == "postgres":
            stores["database_url"] = servers.enter_context(Postgres()).new_database()
        else:
            (tmp_path / "newer").mkdir()
            for file in tmp_path.glob("catalog.sqlite3*"):
                file.rename(tmp_path / "newer" / file.name)
        restore(type(newer.settings)(**stores), tmp_path / "before-upgrade")
        retriever = start_retriever(**stores)
        servers.callback(retriever.stop)
        retriever.client.add_documents("default", [{"id": "late", "text": "Late payment bears interest."}])

        found = {result.text for result in retriever.client.retrieve("payment", policy="single").results}
        assert found == {"Payment is due net 30.", "Late payment bears interest."}
