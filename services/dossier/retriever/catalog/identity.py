"""Keeps vectors of different embedders apart, since a search among them would return nonsense without an error."""

from dataclasses import dataclass

from sqlalchemy import Engine, select, update

from dossier.api.errors import UnavailableError
from dossier.retriever.catalog import changelog, database
from dossier.retriever.catalog.changelog import Head
from dossier.retriever.catalog.schema import documents, state


@dataclass(frozen=True)
class EmbedderIdentity:
    """What this process expects the catalog to say. Only `dossier reindex` sets `reindexing`."""

    name: str
    source: str
    dimensions: int
    reindexing: bool = False

    def check(self, head: Head) -> None:
        if head.reindexing and not self.reindexing:
            raise UnavailableError(
                f"The catalog is part of the way to the embedder {head.embedder_source}. "
                "Let `dossier reindex` finish, or run it again if it was stopped.",
                code="reindex_unfinished",
            )
        if head.embedder != self.name:
            raise UnavailableError(
                f"The catalog was embedded by {head.embedder_source} ({head.embedder}), and DOSSIER_EMBEDDER is "
                f"{self.source} ({self.name}). Set it back, or stop the retriever and run `dossier reindex`.",
                code="embedder_mismatch",
            )

    def adopt_if_empty(self, engine: Engine) -> None:
        self._claim(engine, only_if_empty=True)

    def impose(self, engine: Engine) -> None:
        self._claim(engine, only_if_empty=False)

    def _claim(self, engine: Engine, *, only_if_empty: bool) -> None:
        with database.writing(engine) as connection:
            changelog.advance(connection)
            if only_if_empty and connection.scalar(select(documents.c.key).limit(1)) is not None:
                connection.rollback()
                return
            connection.execute(
                update(state).values(embedder=self.name, embedder_source=self.source, reindexing=self.reindexing)
            )
