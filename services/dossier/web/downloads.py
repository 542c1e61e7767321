"""Replies that are files."""

import re
from urllib.parse import quote


def attachment(name: str) -> dict[str, str]:
    """Headers that make a browser save the reply under `name`, and never run it as a page."""
    plain = re.sub(r"[^A-Za-z0-9 ._()-]", "_", name)
    return {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}",
        "X-Content-Type-Options": "nosniff",
    }
