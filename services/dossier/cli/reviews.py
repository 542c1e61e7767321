"""`dossier reviews`."""

import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from dossier.api.errors import InvalidError
from dossier.api.events import ProgressEvent
from dossier.api.reviews import Estimate, Review, ReviewSummary
from dossier.cli.options import AsJson, AsOf, Collections, DocumentIds, OnlyEstimate, Url, Where, connect, scope_options
from dossier.cli.playbooks import read_playbook
from dossier.cli.progress import progress_bar, show_estimate
from dossier.cli.terminal import err, show
from dossier.client import Client, pages

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Put the same questions to every contract.")

_POLL_S = 1
_PLAYBOOK = ("fields", "rules", "instructions")

ReviewId = Annotated[str, typer.Argument(metavar="ID")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow it to its end. Ctrl-C leaves it running.")]


@app.command()
def start(
    name: str,
    playbook: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="JSON: fields and rules.")],
    collections: Collections = None,
    document_ids: DocumentIds = None,
    where: Where = None,
    as_of: AsOf = None,
    by_family: Annotated[bool, typer.Option("--by-family", help="One row for a contract and its relatives.")] = False,
    only_estimate: OnlyEstimate = False,
    wait: Wait = False,
    url: Url = None,
) -> None:
    """Start a review, and print its id. It runs on the answerer."""
    given = {**scope_options(collections, document_ids, where, as_of), "by_family": by_family}
    body: dict[str, Any] = read_playbook(playbook) | {option: value for option, value in given.items() if value}
    fields = body.pop("fields", [])
    with connect("answerer", url) as client:
        _show_estimate(client.estimate_review(fields, **body))
        if not only_estimate:
            review = client.create_review(name, fields, **body)
            show(review.id)
            _follow(client, review, wait)


@app.command()
def run(
    review_id: ReviewId,
    playbook: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="In place of its fields and rules.")
    ] = None,
    only_estimate: OnlyEstimate = False,
    wait: Wait = False,
    url: Url = None,
) -> None:
    """Read what is new, changed or failed, and any field that was added."""
    changes = {name: value for name, value in read_playbook(playbook).items() if name in _PLAYBOOK}
    with connect("answerer", url) as client:
        _show_estimate(client.estimate_run(review_id, **changes))
        if not only_estimate:
            _follow(client, client.run_review(review_id, **changes), wait)


@app.command("list")
def list_reviews(as_json: AsJson = False, url: Url = None) -> None:
    """The reviews that the key may read, newest first."""
    with connect("retriever", url) as client:
        reviews = [review for page in pages(client.list_reviews) for review in page.reviews]
    if as_json:
        print(json.dumps({"reviews": [review.model_dump(mode="json") for review in reviews]}, indent=2))
    for review in [] if as_json else reviews:
        show(f"{review.id}  {_state(review)}")


@app.command()
def export(
    review_id: ReviewId,
    output: Annotated[Path, typer.Argument(help=".xlsx or .csv for its rows; .json for its fields and rules.")],
    url: Url = None,
) -> None:
    """Save a review's results, or its playbook for another review."""
    with connect("answerer", url) as client:
        match output.suffix.lower():
            case ".xlsx":
                output.write_bytes(client.export_review(review_id, "xlsx"))
            case ".csv":
                output.write_bytes(client.export_review(review_id, "csv"))
            case ".json":
                request = client.get_review(review_id, limit=0).request
                playbook = {name: request[name] for name in _PLAYBOOK if name in request}
                output.write_text(json.dumps(playbook, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
            case _:
                raise InvalidError(f"{output.name} must end in .xlsx, .csv or .json.")


@app.command()
def stop(review_id: ReviewId, url: Url = None) -> None:
    """Stop a review. Finished rows stay."""
    with connect("retriever", url) as client:
        show(_state(client.stop_review(review_id)))


@app.command()
def delete(review_id: ReviewId, url: Url = None) -> None:
    """Delete a review, with its corrections."""
    with connect("retriever", url) as client:
        client.delete_review(review_id)


def _show_estimate(estimate: Estimate) -> None:
    rows = f"{estimate.rows_to_read:,} of {estimate.rows:,} rows"
    show_estimate(f"{estimate.documents:,} documents. Reading {rows}", estimate)


def _follow(client: Client, review: Review, wait: bool) -> None:
    with progress_bar() as emit:
        while wait and review.state == "running":
            time.sleep(_POLL_S)
            review = client.with_waiting().get_review(review.id, limit=0)
            emit(ProgressEvent(stage="extracting", done=review.progress.done, total=review.progress.total))
    show(_state(review), console=err)
    if review.state == "interrupted" or (wait and review.progress.failed):
        raise typer.Exit(1)


def _state(review: ReviewSummary) -> str:
    progress = review.progress
    failed = f", {progress.failed} with errors" if progress.failed else ""
    rows = f"{progress.done} of {progress.total} rows{failed}"
    outdated = f"{review.outdated_rows} row(s) may be out of date." if review.outdated_rows else None
    new = f"{review.new_documents} document(s) are in no row yet." if review.new_documents else None
    cure = "Run it again." if (outdated or new) and review.state == "done" else None
    return " ".join(filter(None, (f"{review.name}: {review.state}, {rows}.", review.detail, outdated, new, cure)))
