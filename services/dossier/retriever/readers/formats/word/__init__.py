"""DOCX, read from its XML: python-docx knows nothing of numbering, tracked changes or footnotes."""

from dossier.retriever.readers.formats.word.body import read

__all__ = ["read"]
