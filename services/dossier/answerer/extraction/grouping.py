"""Which documents make one row."""

import json
from collections import Counter
from collections.abc import Sequence

from dossier.api.documents import Document


def group(documents: Sequence[Document], group_by: str | None) -> dict[str, list[Document]]:
    """By row key: the value of `group_by`, or else the id, after its collection where two collections have it."""
    uses = Counter(document.id for document in documents)
    rows: dict[str, list[Document]] = {}
    for document in documents:
        own = document.id if uses[document.id] == 1 else f"{document.collection}/{document.id}"
        rows.setdefault(shared_key(document, group_by) or own, []).append(document)
    return rows


def shared_key(document: Document, group_by: str | None) -> str | None:
    value = document.metadata.get(group_by) if group_by else None
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
