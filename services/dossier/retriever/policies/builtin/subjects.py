"""Which name a document is about."""

import re
from collections.abc import Iterable

from dossier.retriever.index.chunk import Chunk
from dossier.retriever.search.wording import keywords, opening_name, spelling

_QUALIFIER = re.compile(r"(?<!\s)\s*+[(,].*|\.[a-zA-Z]{2,4}$")


def subject_among(chunk: Chunk, names: Iterable[str], text: str) -> str | None:
    """The one of `names` that the chunk's document is about. `text` is the spelling of where they were found.

    The title says so. Where that has nothing to do with the text, as with `scan_0412.pdf`, the first words often do.
    """
    file_name = (chunk.indexed_title or "").rpartition(" / ")[2]
    title = _QUALIFIER.sub("", chunk.title or file_name)
    titled = keywords(title) if spelling(title) in text else frozenset()
    untitled = chunk.index == 0 and not keywords(title) & keywords(chunk.text)
    opening = keywords(opening_name(chunk.text)) if untitled else frozenset()
    for name in names:
        words = keywords(name)
        if words and words <= titled:
            return title
        if words and (words == opening or (len(words) > 1 and words <= opening)):
            return name
    return None
