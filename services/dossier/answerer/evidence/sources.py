"""Whole documents, as the passages in which the answer model reads them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from dossier.answerer.evidence.tags import source_element
from dossier.api.base import Notice
from dossier.api.documents import UNREADABLE, Document
from dossier.api.retrieve import Result
from dossier.messages.prompt import estimate_tokens
from dossier.text.sentences import sentence_around

Sources = Mapping[int, Result]
"""By the number that the model cites."""


def passages(document: Document) -> list[Result]:
    """One for each chunk. A chunk that ends inside a sentence is read on, so that every sentence is somewhere whole."""
    found = []
    for chunk, following in zip_longest(document.chunks, document.chunks[1:]):
        _, end = sentence_around(document.text, chunk.end - 1, chunk.end)
        text = chunk.text + document.text[chunk.end : end]
        unsure = [*chunk.unsure, *(following.unsure_in(chunk.end, end) if following else ())]
        read_on = {"text": text, "end": chunk.start + len(text), "unsure": unsure}
        found.append(Result.of(document, chunk).model_copy(update=read_on))
    return found


def place(passage: Result) -> tuple[str | None, str, str, int]:
    """Which chunk it is. The ids of inline chunks last for one request only."""
    return passage.collection, passage.document_id, passage.version, passage.start


def versions(documents: Iterable[Document]) -> set[tuple[str | None, str, str]]:
    return {(document.collection, document.id, document.version) for document in documents}


def prompt_size(passage: Result) -> int:
    return estimate_tokens(source_element(999, passage, {})) + 1


def unreadable(documents: Sequence[Document]) -> list[Notice]:
    """The warnings that say that part of a file is missing from its text."""
    return [
        Notice(code=warning.code, message=f"{document.id}: {warning.message}")
        for document in documents
        for warning in document.warnings
        if warning.code.startswith(UNREADABLE)
    ]
