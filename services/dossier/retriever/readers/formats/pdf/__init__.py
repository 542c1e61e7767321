"""PDF. liteparse gives the placed text and lines, and their order and tables are worked out here.

Its own blocks take justified columns and numbered lines for tables, and hold Markdown.
"""

from dossier.retriever.readers.formats.pdf.document import read

__all__ = ["read"]
