"""A file of fields and rules, and the option that says which party we are."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from dossier.api.errors import InvalidError

OurNames = Annotated[
    list[str] | None,
    typer.Option(
        "--our-name", help="A name of our company; repeat for more. Default: the answerer's DOSSIER_OUR_NAMES."
    ),
]


def read_playbook(path: Path | None) -> dict[str, Any]:
    """The file holds a list of fields, or the body of a POST /extract."""
    try:
        body = json.loads(path.read_bytes()) if path else {}
    except ValueError as error:
        raise InvalidError(f"{path} is not valid JSON: {error}.") from error
    return body if isinstance(body, dict) else {"fields": body}
