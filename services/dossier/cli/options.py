"""Options that several commands share, and the client that they lead to."""

import json
from typing import Annotated, Any, Literal

import typer

from dossier.api.documents import Scalar
from dossier.api.errors import InvalidError
from dossier.cli.sheet_values import scalar
from dossier.client import AsyncClient, Client
from dossier.client.options import ScopeOptions
from dossier.client.settings import ClientSettings

Url = Annotated[
    str | None,
    typer.Option("--url", help="The service's address, in place of DOSSIER_RETRIEVER_URL or DOSSIER_ANSWERER_URL."),
]
Collection = Annotated[str, typer.Option("--collection", "-c", help="The collection.")]
Collections = Annotated[
    list[str] | None,
    typer.Option("--collection", "-c", help="A collection to search; repeat for more. Default: default."),
]
DocumentIds = Annotated[list[str] | None, typer.Option("--document", help="Only this document id; repeat for more.")]
Where = Annotated[str | None, typer.Option("--where", help="""A filter on metadata, as JSON: '{"year": 2026}'.""")]
AsOf = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Use the terms in force on this day.")]
OnlyEstimate = Annotated[bool, typer.Option("--estimate", help="Say what it would take, and start nothing.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the response as JSON.")]


def connect(service: Literal["retriever", "answerer"], url: str | None = None) -> Client:
    """A client for `service`, with DOSSIER_API_KEY. The key has no flag, which would show it in `ps`."""
    settings = ClientSettings()
    # The answerer passes the retriever's routes through, so its address alone is enough.
    only_answerer = settings.model_fields_set & {"retriever_url", "answerer_url"} == {"answerer_url"}
    default = settings.answerer_url if service == "answerer" or only_answerer else settings.retriever_url
    return Client(url or default, settings.api_key.get_secret_value() if settings.api_key else None)


def connect_async(service: Literal["retriever", "answerer"], url: str | None = None) -> AsyncClient:
    with connect(service, url) as client:
        return AsyncClient(str(client.http.base_url), client.api_key)


def scope_options(
    collections: list[str] | None, document_ids: list[str] | None, where: str | None, as_of: str | None = None
) -> ScopeOptions:
    return {
        "collections": collections or None,
        "document_ids": document_ids or None,
        "where": conditions(where),
        "as_of": as_of,
    }


def conditions(where: str | None) -> Any:
    try:
        return None if where is None else json.loads(where)
    except ValueError as error:
        raise InvalidError(f"--where is not valid JSON: {error}. Put it in single quotes.") from error


def metadata_pair(text: str) -> tuple[str, Scalar | None]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise InvalidError(f"--metadata takes KEY=VALUE, and got {text!r}.")
    return key, None if value == "null" else scalar(value)
