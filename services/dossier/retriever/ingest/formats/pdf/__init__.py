"""PDF. liteparse gives the placed text and finds the tables; the prose is put in order here."""

from dossier.retriever.ingest.formats.pdf.document import read

__all__ = ["read"]
