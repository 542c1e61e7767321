"""`dossier ingest`."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from dossier.api.base import Notice
from dossier.api.errors import ConflictError, DossierError, InvalidError, NotFoundError
from dossier.api.events import Event, ProgressEvent
from dossier.api.facts import LINK_WARNINGS
from dossier.api.formats import SUPPORTED_SUFFIXES
from dossier.api.scope import DEFAULT_COLLECTION
from dossier.cli.metadata_file import read_metadata_file
from dossier.cli.options import AsJson, Collection, Url, connect, metadata_pair
from dossier.cli.sources import SourceFile, find_files, is_folder
from dossier.cli.sync import Sync, plan_sync
from dossier.cli.terminal import err, plain, show
from dossier.cli.uploader import Upload, Uploader, UploadOptions
from dossier.moves import find_namesakes

# Enough that one file is read while another is embedded.
_PARALLEL_UPLOADS = 3


def ingest(
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Files, folders, zips, or JSON Lines of documents.")],
    collection: Collection = DEFAULT_COLLECTION,
    metadata: Annotated[
        list[str] | None,
        typer.Option(metavar="K=V", help="""Added to each document. year=2026 is a number, year='"2026"' is text."""),
    ] = None,
    metadata_file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A CSV with a column `file`, and one for each metadata key."),
    ] = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Follow files that moved, and remove documents whose files are gone.")
    ] = False,
    allow_mass_delete: Annotated[
        bool, typer.Option("--allow-mass-delete", help="Let --sync remove more than half of a folder's documents.")
    ] = False,
    adopt: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE_ID", help="Take over the documents of a folder that was renamed or moved here."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")] = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Send unchanged files too, and replace another folder's file of the same id."),
    ] = False,
    fail_on_skip: Annotated[
        bool, typer.Option("--fail-on-skip", help="Exit with 1 if a file was skipped because its format is not read.")
    ] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Add files to a collection. Unchanged files are skipped, so running it again resumes."""
    if adopt and sum(map(is_folder, paths)) != 1:
        raise InvalidError("--adopt needs exactly one folder, which takes the documents over.")
    labels = read_metadata_file(metadata_file) if metadata_file else {}
    options = UploadOptions(
        dict(map(metadata_pair, metadata or [])), force, dry_run, adopt or (), labels, metadata_file
    )
    with connect("retriever", url) as client:
        outcomes = ingest_paths(
            Uploader(client, collection, options), paths, sync=sync, allow_mass_delete=allow_mass_delete, quiet=as_json
        )
    if as_json:
        print(TypeAdapter(dict[str, list[Upload]]).dump_json({"documents": outcomes}, indent=2).decode())
    if any(outcome.status == "failed" or (fail_on_skip and outcome.status == "skipped") for outcome in outcomes):
        raise typer.Exit(1)
    if not sync and all(outcome.status == "skipped" for outcome in outcomes):
        raise InvalidError("There is nothing to ingest in those paths.")


def ingest_paths(
    uploader: Uploader,
    paths: Sequence[Path],
    *,
    sync: bool = False,
    allow_mass_delete: bool = False,
    quiet: bool = False,
) -> list[Upload]:
    outcomes: list[Upload] = []
    dry_run = uploader.options.dry_run

    def report(outcome: Upload) -> None:
        # What a link leads to may come later in the run, or go.
        outcome = replace(outcome, warnings=[each for each in outcome.warnings if each.code not in LINK_WARNINGS])
        outcomes.append(outcome)
        _show(outcome, dry_run)

    files, listed_all = _distinct_files(paths, report)
    if sheet := uploader.options.sheet:  # It often lies among the files that it describes.
        files = [file for file in files if file.path.resolve() != sheet.resolve()]
    # A folder that can't be listed has not lost its files.
    syncs = _plan(uploader, paths, files) if sync and listed_all else []
    gone = {name for each in syncs for name in each.gone}
    moves = uploader.find_moves(sorted(gone), files)
    gone -= set(moves.values())
    new_ids = [file.id for file in files if file.id not in uploader.stored and file.id not in moves]
    doubtful = {old: new for old, new in find_namesakes(gone, new_ids).items() if uploader.has_a_persons_work(old)}
    gone -= doubtful.keys()
    syncs = [replace(each, gone=[name for name in each.gone if name in gone]) for each in syncs]
    for each in syncs:
        if not (allow_mass_delete or dry_run):
            each.refuse_if_most_go()
        for twin in [] if uploader.options.force else each.twins:
            uploader.disputed.add(twin.source)
            report(Upload(str(each.root), "failed", twin.advice))
    _follow(uploader, moves, doubtful, report)
    files = [file for file in files if file.id not in doubtful.values()]
    uploader.claimed |= {file.id: str(file.path) for file in files if file.path.suffix.lower() in SUPPORTED_SUFFIXES}
    _send(uploader, files, report)
    for each in syncs:
        for document_id in each.gone:
            report(uploader.remove(document_id))
    for outcome in list(uploader.label(outcomes)):
        report(outcome)
    unresolved = uploader.unresolved(outcomes)
    for outcome in outcomes:
        late = unresolved.pop(outcome.name, [])
        outcome.warnings.extend(late)
        _warn(outcome.name, late)
    if not quiet:
        counts = Counter(outcome.status for outcome in outcomes)
        totals = ", ".join(f"{count} {status}" for status, count in counts.items()) or "no files"
        show(f"{uploader.collection}: {totals}" + (" (a dry run: nothing was changed)" if dry_run else ""))
    return [replace(outcome, name=plain(outcome.name).plain) for outcome in outcomes]


def _follow(
    uploader: Uploader, moves: dict[str, str], doubtful: dict[str, str], report: Callable[[Upload], None]
) -> None:
    for new, old in moves.items():
        try:
            uploader.move(old, new)
        except (ConflictError, InvalidError, NotFoundError) as error:
            report(Upload(old, "failed", f"It could not follow its file to {new}. {error.detail}"))
    for old, new in doubtful.items():
        cure = shlex.join(["dossier", "documents", "set", old, "--id", new, "-c", uploader.collection])
        detail = (
            f"It may be {old}, moved and edited, on which a person has set or corrected something. If so, run: {cure}"
        )
        report(Upload(new, "failed", f"{detail}. If not, delete that document. Then sync again."))


def _plan(uploader: Uploader, paths: Sequence[Path], files: list[SourceFile]) -> list[Sync]:
    listed = {file.id for file in files}
    roots = {path.resolve() for path in paths if is_folder(path)}
    return [plan_sync(root, uploader.stored.values(), listed, uploader.options.adopted) for root in sorted(roots)]


def _distinct_files(paths: Sequence[Path], report: Callable[[Upload], None]) -> tuple[list[SourceFile], bool]:
    """The files, one for each id, and whether every folder could be listed."""
    errors: list[Upload] = []
    files: dict[object, SourceFile] = {}
    for path in paths:
        for file in _listed(path, errors.append):
            first = files.setdefault(file.id if file.path.suffix.lower() in SUPPORTED_SUFFIXES else file.path, file)
            if first.path != file.path:
                detail = f"It would have the same id as {first.path}. Ingest the folder above both."
                report(Upload(str(file.path), "failed", detail))
    for error in errors:
        report(error)
    return list(files.values()), not errors


def _listed(path: Path, fail: Callable[[Upload], None]) -> Iterator[SourceFile]:
    def unlisted(error: OSError) -> None:
        fail(Upload(error.filename or str(path), "failed", f"The folder can't be listed: {error.strerror}."))

    for file in find_files(path, unlisted):
        try:
            yield from file.unpacked()
        except OSError as error:
            unlisted(error)
        except DossierError as error:
            fail(Upload(file.id, "failed", error.detail))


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


def _show(outcome: Upload, dry_run: bool) -> None:
    if dry_run and outcome.status in ("created", "replaced", "moved", "labelled", "removed"):
        show(f"Would be {outcome.status}: {outcome.name} {outcome.detail or ''}".rstrip(), console=err)
    elif outcome.status in ("failed", "skipped", "moved", "removed"):
        line = f"{outcome.status.capitalize()} {outcome.name}" + (f": {outcome.detail}" if outcome.detail else "")
        show(line, "red" if outcome.status == "failed" else "yellow", console=err)
    _warn(outcome.name, outcome.warnings)


def _warn(name: str, warnings: Sequence[Notice]) -> None:
    for warning in warnings:
        show(f"Warning for {name} ({warning.code}): {warning.message}", "yellow", console=err)
