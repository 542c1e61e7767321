"""`dossier documents`."""

import json
from typing import Annotated, get_args

import typer

from dossier.api.documents import Document
from dossier.api.errors import InvalidError
from dossier.api.facts import Link, LinkKind, Settable
from dossier.api.scope import DEFAULT_COLLECTION
from dossier.cli.options import AsJson, AsOf, Collection, Url, connect, metadata_pair
from dossier.cli.terminal import show
from dossier.client.options import PatchOptions
from dossier.text.clauses import clause_name

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="See and correct what is stored.")

DocumentId = Annotated[str, typer.Argument(metavar="ID", help="The document's id.")]
Targets = list[str] | None

_NONE = "none"


@app.command("show")
def show_document(
    document_id: DocumentId,
    collection: Collection = DEFAULT_COLLECTION,
    as_of: AsOf = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Print a document's parties, date, links and family."""
    with connect("retriever", url) as client:
        _print(client.get_document(collection, document_id, as_of=as_of), as_json)


@app.command("set")
def set_document(
    document_id: DocumentId,
    collection: Collection = DEFAULT_COLLECTION,
    new_id: Annotated[str | None, typer.Option("--id", help="Rename it. All that refers to it follows.")] = None,
    amends: Annotated[Targets, typer.Option(metavar="ID", help="A document that it amends.")] = None,
    clause: Annotated[
        list[str] | None, typer.Option(metavar="NUMBER", help="With --amends: a clause that it changes, such as 8.2.")
    ] = None,
    supersedes: Annotated[Targets, typer.Option(metavar="ID", help="An earlier version of it.")] = None,
    belongs_to: Annotated[Targets, typer.Option(metavar="ID", help="Its master agreement.")] = None,
    no_links: Annotated[bool, typer.Option("--no-links", help="It has no links.")] = False,
    party: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=ROLE]", help=f"A party; repeat for each, or give '{_NONE}'.")
    ] = None,
    effective_date: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help=f"Or '{_NONE}'.")] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="JSON or text. KEY=null removes the key.")
    ] = None,
    reset: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help=f"Forget what was set: {', '.join(get_args(Settable))}.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Correct what was read from a document. It outlasts every later upload and sync.

    The links that are given take the place of all that it has, and so do the parties.
    """
    if clause and len(amends or []) != 1:
        raise InvalidError("--clause goes with one --amends.")
    targets: dict[LinkKind, Targets] = {"amends": amends, "supersedes": supersedes, "belongs_to": belongs_to}
    links = [
        {"kind": kind, "document_id": target, "clauses": (clause or []) if kind == "amends" else []}
        for kind, ids in targets.items()
        for target in ids or []
    ]
    if links and no_links:
        raise InvalidError("Give links or --no-links, not both.")
    fields: PatchOptions = {"id": new_id} if new_id else {}
    if links or no_links:
        fields["links"] = links
    if party:
        named = (each.partition("=") for each in party if each != _NONE)
        fields["parties"] = [{"name": name, "role": role or None} for name, _, role in named]
    if effective_date:
        fields["effective_date"] = None if effective_date == _NONE else effective_date
    if metadata:
        fields["metadata"] = dict(map(metadata_pair, metadata))
    if reset:
        fields["reset"] = reset
    if not fields:
        raise InvalidError("Nothing to set. See `dossier documents set --help`.")
    with connect("retriever", url) as client:
        _print(client.update_document(collection, document_id, **fields), as_json)


def _print(document: Document, as_json: bool) -> None:
    if as_json:
        print(document.model_dump_json(indent=2))
        return

    def field(label: str, name: Settable, lines: list[str]) -> None:
        show(label + (" (set by a person)" if name in document.set_by_person else ""), "bold")
        show("\n".join(lines) or _NONE, indent=2)

    show(f"{document.id}: {document.title}" if document.title else document.id, "bold")
    show(f"Version {document.version}, {len(document.chunks)} chunks, {len(document.clauses)} clauses", "dim")
    field("Parties", "parties", [f"{each.name} ({each.role})" if each.role else each.name for each in document.parties])
    field("Effective date", "effective_date", [str(document.effective_date or _NONE)])
    field("Metadata", "metadata", [f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in document.metadata.items()])
    field("Links", "links", [line for link in document.links for line in _link(link)])
    if document.family:
        show("Family", "bold")
    for each in document.family:
        link = f", {each.kind.replace('_', ' ')} {each.linked_to}" if each.kind else ""
        show(f"{each.effective_date or 'undated   '}  {each.document_id}{link}", indent=2)
    if document.superseded_by:
        show(f"Superseded by {document.superseded_by.document_id}.", "yellow")
    for warning in document.warnings:
        show(f"Warning ({warning.code}): {warning.message}", "yellow")


def _link(link: Link) -> list[str]:
    quote = f": “{' '.join(link.quote.split())}”" if link.quote else ""
    edits = [
        f"  {each.action} {clause_name(each.clause) if each.clause else '(no clause named)'}" for each in link.changes
    ]
    return [f"{link.kind.replace('_', ' ')} {link.document_id or '(not found)'}{quote}", *edits]
