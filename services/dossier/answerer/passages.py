"""Whole documents, as the passages and windows in which the answer model reads them."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from itertools import zip_longest

from dossier.answerer.markup.tags import source_element
from dossier.api.base import Notice
from dossier.api.documents import UNREADABLE, Document
from dossier.api.retrieve import Result
from dossier.api.scope import ScopeFields, ScopePage, ScopeRequest
from dossier.client import AsyncClient
from dossier.messages.prompt import estimate_tokens
from dossier.text.sentences import sentence_around

_PAGE_DOCUMENTS = 100


async def scope_pages(retriever: AsyncClient, scope: ScopeFields) -> AsyncGenerator[ScopePage, None]:
    cursor = None
    while True:
        page = await retriever.scope(ScopeRequest(**scope.scope_fields(), limit=_PAGE_DOCUMENTS, cursor=cursor))
        yield page
        if (cursor := page.next_cursor) is None:
            return


def passages(document: Document) -> list[Result]:
    """One for each chunk. A chunk that ends inside a sentence is read on, so that every sentence is somewhere whole."""
    found = []
    for chunk, following in zip_longest(document.chunks, document.chunks[1:]):
        _, end = sentence_around(document.text, chunk.end - 1, chunk.end)
        text = chunk.text + document.text[chunk.end : end]
        found.append(
            Result(
                **chunk.model_dump(include={"chunk_id", "section", "page", "start", "context", "ocr"}),
                unsure=[*chunk.unsure, *(following.unsure_in(chunk.end, end) if following else ())],
                collection=document.collection,
                document_id=document.id,
                version=document.version,
                title=document.title,
                metadata=document.metadata,
                end=chunk.start + len(text),
                text=text,
            )
        )
    return found


def place(passage: Result) -> tuple[str | None, str, str, int]:
    """Which chunk it is. The ids of inline chunks last for one request only."""
    return passage.collection, passage.document_id, passage.version, passage.start


def versions(documents: Iterable[Document]) -> set[tuple[str | None, str, str]]:
    return {(document.collection, document.id, document.version) for document in documents}


def prompt_size(passage: Result) -> int:
    return estimate_tokens(source_element(999, passage)) + 1


def windows(in_order: Iterable[Result], tokens: int) -> list[dict[int, Result]]:
    """Numbered sources, for one call each."""
    cut: list[dict[int, Result]] = []
    room = 0
    for passage in in_order:
        size = prompt_size(passage)
        if size > room:
            cut.append({})
            room = tokens
        cut[-1][len(cut[-1]) + 1] = passage
        room -= size
    return cut


def unreadable(documents: Sequence[Document]) -> list[Notice]:
    """The warnings that say that part of a file is missing from its text."""
    return [
        Notice(code=warning.code, message=f"{document.id}: {warning.message}")
        for document in documents
        for warning in document.warnings
        if warning.code.startswith(UNREADABLE)
    ]
