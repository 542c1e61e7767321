"""`dossier extract`: a table of fields from a whole collection, sent in small requests so that it can resume."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from rich.progress import MofNCompleteColumn, Progress

from dossier.answerer.extraction.grouping import RowDocuments, group
from dossier.answerer.sheets.workbook import Workbook
from dossier.api import limits
from dossier.api.answer import ModelUsage
from dossier.api.documents import Document
from dossier.api.errors import InvalidError, invalid_fields
from dossier.api.events import RowEvent
from dossier.api.extract import ExtractRequest, ExtractResponse, Row
from dossier.api.scope import ScopeRequest
from dossier.cli.extract_table import as_csv
from dossier.cli.options import AsJson, AsOf, Collections, DocumentIds, Url, Where, connect, scope_options
from dossier.cli.paid_rows import PaidRows, failed
from dossier.cli.playbooks import read_playbook
from dossier.cli.terminal import err, show
from dossier.client import Client, pages
from dossier.values.written import doubt_in

_BATCH_ROWS = 32
_BATCH_TOKENS = 300_000


def extract(
    specification: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="JSON: a list of fields, or the body of a POST /extract.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", "-f", help="NAME:TYPE or NAME:TYPE:DESCRIPTION; for an enum, NAME:enum=A|B. Repeat."),
    ] = None,
    rules: Annotated[list[str] | None, typer.Option("--rule", help="Such as 'end > start'. Repeat for more.")] = None,
    group_by: Annotated[str | None, typer.Option(help="A metadata key, where one contract is several files.")] = None,
    by_family: Annotated[
        bool, typer.Option("--by-family", help="One row for each contract and its relatives.")
    ] = False,
    instructions: Annotated[str | None, typer.Option(help="Such as 'We are the Customer.'")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "--out", "-o", help="Write here. The same command then resumes.")
    ] = None,
    collections: Collections = None,
    document_ids: DocumentIds = None,
    where: Where = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Read typed fields out of every document, and write one row for each: CSV, or a workbook for .xlsx."""
    options = {"rules": rules, "group_by": group_by, "by_family": by_family, "instructions": instructions}
    request = _request(
        specification, fields or [], {**options, **scope_options(collections, document_ids, where, as_of)}
    )
    with connect("answerer", url) as connected:
        client = connected.with_waiting()
        rows = _rows(client, request)
        paid = PaidRows(output and output.with_name(f"{output.name}.progress.jsonl"), request, rows)
        responses = _run(client, request, rows, paid)
    response = _combined([paid.rows[row.key] for row in rows if row.key in paid.rows], responses)
    _write(response, request, output, as_json)
    _report(response, reused=len(response.rows) - sum(len(part.rows) for part in responses))


def _write(response: ExtractResponse, request: ExtractRequest, output: Path | None, as_json: bool) -> None:
    if output and output.suffix.lower() == ".xlsx" and not as_json:
        with output.open("wb") as file, closing(Workbook(file, request.fields)) as workbook:
            workbook.add(response.rows)
        return
    text = response.model_dump_json(indent=2) + "\n" if as_json else as_csv(request.fields, response.rows)
    if output:
        # Excel reads a CSV file as UTF-8 only after a byte order mark.
        output.write_text(text, encoding="utf-8" if as_json else "utf-8-sig", newline="")
    else:
        sys.stdout.write(text)


def _request(specification: Path | None, fields: list[str], options: dict[str, Any]) -> ExtractRequest:
    body = read_playbook(specification)
    body = {"deadline_s": limits.DEADLINE_SECONDS, **body} | {name: value for name, value in options.items() if value}
    if fields:
        listed = body.get("fields")
        body["fields"] = [*(listed if isinstance(listed, list) else []), *map(_field, fields)]
    if not body.get("fields"):
        raise InvalidError("Name a field, as in --field 'notice:duration:Notice to terminate', or give a JSON file.")
    try:
        return ExtractRequest.model_validate(body)
    except ValidationError as error:
        raise invalid_fields(error.errors()) from error


def _field(text: str) -> dict[str, Any]:
    name, _, rest = text.partition(":")
    kind, _, description = rest.partition(":")
    kind, _, choices = kind.partition("=")
    options = [choice.strip() for choice in choices.split("|")] if choices else None
    return {"name": name.strip(), "type": kind.strip(), "description": description.strip() or None, "options": options}


def _rows(client: Client, request: ExtractRequest) -> list[RowDocuments]:
    """Without their text, which a large collection could not keep in memory."""
    documents: list[Document] = []
    for page in pages(client.scope, ScopeRequest(**request.scope_fields(), limit=200, text=False)):
        documents += page.documents
    return group(documents, request, page.as_of or date.today())


def _batches(rows: Sequence[RowDocuments]) -> Iterator[list[RowDocuments]]:
    batch: list[RowDocuments] = []
    tokens = 0
    for row in rows:
        size = sum(document.tokens for document in row.needed)
        if batch and (len(batch) == _BATCH_ROWS or tokens + size > _BATCH_TOKENS):
            yield batch
            batch, tokens = [], 0
        batch.append(row)
        tokens += size
    # An empty one too: it costs nothing, and its response names the model.
    yield batch


def _run(
    client: Client, request: ExtractRequest, rows: Sequence[RowDocuments], paid: PaidRows
) -> list[ExtractResponse]:
    responses = []
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("Extracting", total=len(rows), completed=len(paid.rows))
        for batch in _batches([row for row in rows if row.key not in paid.rows]):
            ids = sorted({document.id for row in batch for document in row.needed})
            only_these = {"document_ids": ids, "keys": [row.key for row in batch]}
            for item in client.stream(request.model_copy(update=only_these)):
                if isinstance(item, RowEvent):
                    paid.add(Row(**dict(item)))
                    progress.advance(bar)
                elif isinstance(item, ExtractResponse):
                    responses.append(item)
    return responses


def _combined(rows: list[Row], responses: list[ExtractResponse]) -> ExtractResponse:
    usage = ModelUsage.total([response.usage for response in responses])
    warnings = [warning for response in responses for warning in response.warnings]
    return ExtractResponse(rows=rows, model=responses[0].model, usage=usage, warnings=warnings)


def _report(response: ExtractResponse, reused: int) -> None:
    for warning in response.warnings:
        show(f"Warning: {warning.message}", "yellow", console=err)
    usage = response.usage
    cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.4f}"
    earlier = f" ({reused} from an earlier run)" if reused > 0 else ""
    show(f"{len(response.rows)} rows{earlier}, {usage.input_tokens + usage.output_tokens} tokens{cost}.", console=err)
    if doubtful := sum(bool(doubt_in(cell)) for row in response.rows for cell in row.cells.values()):
        show(f"{doubtful} cell(s) are in doubt. Each one's detail says why.", "yellow", console=err)
    if failures := sum(map(failed, response.rows)):
        show(
            f"{failures} row(s) have errors. With --output, the same command tries only those again.",
            "red",
            console=err,
        )
        raise typer.Exit(1)
