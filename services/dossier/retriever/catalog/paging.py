"""Pages of documents. A cursor names the last document seen, so writes between pages repeat and skip nothing."""

import base64
from bisect import bisect_right
from collections.abc import Callable, Sequence

from pydantic import TypeAdapter

from dossier.api.base import Text
from dossier.api.documents import Document
from dossier.api.errors import InvalidError

PAGE_CHARACTERS = 1_000_000
"""A page of whole documents ends with the one that takes its text past this."""

Name = tuple[str, str]
"""A collection and a document id."""

_NAME: TypeAdapter[Name] = TypeAdapter(tuple[Text, Text])


def write_cursor(name: Name) -> str:
    return base64.urlsafe_b64encode(_NAME.dump_json(name)).decode().rstrip("=")


def read_cursor(cursor: str | None) -> Name:
    """Without a cursor, a name that sorts before all others."""
    if not cursor:
        return "", ""
    try:
        return _NAME.validate_json(base64.urlsafe_b64decode(f"{cursor}=="))
    except ValueError as error:
        raise InvalidError("`cursor` must be the `next_cursor` of an earlier page.", code="invalid_cursor") from error


def fill_page(
    names: Sequence[Name], fetch: Callable[[Name], Document | None], cursor: str | None, limit: int
) -> tuple[list[Document], str | None]:
    """The next documents of `names`, which are in order, and the cursor of the page after."""
    documents: list[Document] = []
    characters = 0
    position = bisect_right(names, read_cursor(cursor))
    while position < len(names) and len(documents) < limit and characters < PAGE_CHARACTERS:
        if (document := fetch(names[position])) is not None:
            documents.append(document)
            characters += len(document.text)
        position += 1
    return documents, write_cursor(names[position - 1]) if documents and position < len(names) else None
