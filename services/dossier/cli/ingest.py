"""`dossier ingest`."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from dossier.api.documents import Metadata, Scalar
from dossier.api.errors import InvalidError
from dossier.api.events import Event, ProgressEvent
from dossier.api.formats import SUPPORTED_SUFFIXES
from dossier.api.scope import DEFAULT_COLLECTION
from dossier.cli.options import AsJson, Collection, Url, connect
from dossier.cli.sources import SourceFile, find_files
from dossier.cli.terminal import err, plain, show
from dossier.cli.uploader import Upload, Uploader
from dossier.client import Client

# Enough that one file is read while another is embedded.
_PARALLEL_UPLOADS = 3


def ingest(
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Files, folders, or JSON Lines of documents.")],
    collection: Collection = DEFAULT_COLLECTION,
    metadata: Annotated[
        list[str] | None,
        typer.Option(metavar="K=V", help="""Added to each document. year=2026 is a number, year='"2026"' is text."""),
    ] = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Remove documents whose files are gone from the folders.")
    ] = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Send unchanged files too, and replace another folder's file of the same id."),
    ] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Add files to a collection. Unchanged files are skipped, so running it again resumes."""
    added: Metadata = dict(map(_pair, metadata or []))
    with connect("retriever", url) as client:
        outcomes = ingest_paths(client, paths, collection, added, sync=sync, force=force, quiet=as_json)
    if as_json:
        print(TypeAdapter(dict[str, list[Upload]]).dump_json({"documents": outcomes}, indent=2).decode())
    if any(outcome.status == "failed" for outcome in outcomes):
        raise typer.Exit(1)
    if not sync and all(outcome.status == "skipped" for outcome in outcomes):
        raise InvalidError("There is nothing to ingest in those paths.")


def ingest_paths(
    client: Client,
    paths: Sequence[Path],
    collection: str,
    metadata: Metadata | None = None,
    *,
    sync: bool = False,
    force: bool = False,
    quiet: bool = False,
) -> list[Upload]:
    outcomes: list[Upload] = []

    def report(outcome: Upload) -> None:
        outcomes.append(replace(outcome, name=plain(outcome.name).plain))
        _show(outcome)

    uploader = Uploader(client, collection, metadata or {}, force=force)
    files, listed_all = _distinct_files(paths, report)
    _send(uploader, files, report)
    if sync and listed_all:  # a folder that can't be listed has not lost its files
        for root in {path.resolve() for path in paths if path.is_dir()}:
            for outcome in uploader.remove_missing(root, {file.id for file in files}):
                report(outcome)
    if not quiet:
        counts = Counter(outcome.status for outcome in outcomes)
        show(f"{collection}: " + (", ".join(f"{count} {status}" for status, count in counts.items()) or "no files"))
    return outcomes


def _distinct_files(paths: Sequence[Path], report: Callable[[Upload], None]) -> tuple[list[SourceFile], bool]:
    """The files, one for each id, and whether every folder could be listed."""
    errors: list[OSError] = []
    files: dict[object, SourceFile] = {}
    for path in paths:
        for file in find_files(path, errors.append):
            first = files.setdefault(file.id if file.path.suffix.lower() in SUPPORTED_SUFFIXES else file.path, file)
            if first.path != file.path:
                detail = f"It would have the same id as {first.path}. Ingest the folder above both."
                report(Upload(str(file.path), "failed", detail))
    for error in errors:
        report(Upload(error.filename, "failed", f"The folder can't be listed: {error.strerror}."))
    return list(files.values()), not errors


def _send(uploader: Uploader, files: list[SourceFile], report: Callable[[Upload], None]) -> None:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("", total=len(files))

        def send(file: SourceFile) -> None:
            def on_event(event: Event) -> None:
                if isinstance(event, ProgressEvent):
                    share = f" {event.done}/{event.total}" if event.total else ""
                    progress.update(bar, description=plain(f"{file.id}: {event.stage}{share}").plain)

            for outcome in uploader.send(file, on_event):
                report(outcome)
            progress.advance(bar)

        with ThreadPoolExecutor(_PARALLEL_UPLOADS) as pool:
            list(pool.map(send, files))


def _show(outcome: Upload) -> None:
    if outcome.status in ("failed", "skipped", "removed"):
        line = f"{outcome.status.capitalize()} {outcome.name}" + (f": {outcome.detail}" if outcome.detail else "")
        show(line, "red" if outcome.status == "failed" else "yellow", console=err)
    for warning in outcome.warnings:
        show(f"Warning for {outcome.name} ({warning.code}): {warning.message}", "yellow", console=err)


def _pair(text: str) -> tuple[str, Scalar]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise InvalidError(f"--metadata takes KEY=VALUE, and got {text!r}.")
    with suppress(ValueError):
        parsed = json.loads(value)
        # Only where nothing is lost: 1.10 and 1e5 are more likely a version and a code than numbers.
        if isinstance(parsed, str | int | float) and json.dumps(parsed, ensure_ascii=False, allow_nan=False) == value:
            return key, parsed
    return key, value
