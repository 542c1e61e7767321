"""A file of fields and rules."""

import json
from pathlib import Path
from typing import Any

from dossier.api.errors import InvalidError


def read_playbook(path: Path | None) -> dict[str, Any]:
    """The file holds a list of fields, or the body of a POST /extract."""
    try:
        body = json.loads(path.read_bytes()) if path else {}
    except ValueError as error:
        raise InvalidError(f"{path} is not valid JSON: {error}.") from error
    return body if isinstance(body, dict) else {"fields": body}
