"""HTML: what a browser shows, less its navigation."""

from dossier.retriever.readers.formats.html.flow import read

__all__ = ["read"]
