"""Keeps a query or a document from closing its own tag in a prompt, and going on as instructions.

Only such tags are touched. Escaping all of the text would show a model `AT&amp;T`, which no grep would find.
"""

import re

_QUERY_TAG = re.compile(r"<(?=\s*+/?\s*+(?:query|reminder)\b)", re.IGNORECASE)
_RESULT_TAG = re.compile(r"<(?=\s*+/?\s*+(?:chunk|document|note|query|reminder)\b)", re.IGNORECASE)


def quoted_query(query: str) -> str:
    return _QUERY_TAG.sub("&lt;", query)


def quoted_passage(text: str) -> str:
    return _RESULT_TAG.sub("&lt;", text)
