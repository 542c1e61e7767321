"""Gives back the disk space of removed documents, which the catalog and Chroma otherwise only use again."""

import logging

from dossier.retriever.catalog import database
from dossier.retriever.catalog.directory import index_folder, open_catalog, require_catalog
from dossier.retriever.catalog.settings import CorpusSettings
from dossier.retriever.index.chroma import UNREACHABLE, choose_chroma

logger = logging.getLogger(__name__)


def compact(settings: CorpusSettings) -> None:
    """The next start fills Chroma again, from the catalog's vectors."""
    require_catalog(settings)
    with open_catalog(settings) as engine:
        # First, since rewriting the catalog needs room.
        chroma = choose_chroma(settings, index_folder(settings))
        try:
            if chroma.served:
                chroma.open()
            chroma.discard()
        except UNREACHABLE as error:
            logger.warning("The Chroma server can't be reached, and keeps its copy: %r", error)
        finally:
            chroma.close(sound=False)
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM" if database.is_embedded(engine) else "VACUUM FULL")
