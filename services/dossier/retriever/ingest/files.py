from dossier.retriever.ingest.decoding import decode
from dossier.retriever.ingest.formats import html, markdown
from dossier.retriever.ingest.layout import lay_out
from dossier.retriever.ingest.reading import Reading
from dossier.retriever.ingest.settings import IngestSettings
from dossier.retriever.ingest.text import read_text


def read_file(data: bytes, name: str, settings: IngestSettings) -> Reading:
    if name.lower().endswith(".md"):
        return lay_out(markdown.read(data))
    if name.lower().endswith(".html"):
        return lay_out(html.read(data))
    return read_text(decode(data))
