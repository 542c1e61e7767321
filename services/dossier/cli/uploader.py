"""Sends files to a collection. One file's failure is reported, and the rest go on."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Literal, NoReturn

from dossier.api.base import Notice, Open
from dossier.api.documents import SOURCE_KEY, DocumentSummary, IfExists, Metadata, NewDocument, WrittenDocument
from dossier.api.errors import (
    ConflictError,
    DossierError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    UnauthorizedError,
)
from dossier.api.events import Emit
from dossier.api.facts import LINK_UNRESOLVED
from dossier.api.formats import SUPPORTED_SUFFIXES
from dossier.cli.metadata_file import match_names
from dossier.cli.sources import JSON_LINES, SourceFile, read_json_lines
from dossier.client import Client, pages
from dossier.moves import find_moves

_BATCH_DOCUMENTS = 100
_BATCH_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Upload:
    name: str
    status: Open[Literal["created", "replaced", "unchanged", "moved", "labelled", "removed", "skipped", "failed"]]
    detail: str | None = None
    warnings: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class UploadOptions:
    metadata: Metadata = field(default_factory=dict)
    force: bool = False
    dry_run: bool = False
    adopted: Sequence[str] = ()
    """Sources whose documents now belong to the folder that is ingested."""
    labels: Mapping[str, Metadata] = field(default_factory=dict)
    """A sheet's metadata, by the name that it gives each file."""
    sheet: Path | None = None


class Uploader:
    def __init__(self, client: Client, collection: str, options: UploadOptions) -> None:
        self.client = client.with_waiting()
        self.collection = collection
        self.options = options
        self.stored = {document.id: document for document in self._list_stored()}
        self.disputed: set[str] = set()
        """Sources that keep their documents until a person says whose they are, so that each run asks again."""
        self.moved: dict[str, str] = {}
        """The old id of each document that this run has moved."""
        self.claimed: dict[str, str] = {}
        """Which file of this run gave each id."""

    def send(self, file: SourceFile, on_event: Emit) -> Iterator[Upload]:
        suffix = file.path.suffix.lower()
        try:
            if suffix in JSON_LINES:
                yield from self._send_lines(file, on_event)
            elif suffix in SUPPORTED_SUFFIXES or file.named:
                yield self._send_file(file, on_event)
            else:
                yield Upload(file.id, "skipped", f"Dossier does not read {suffix or 'extensionless'} files.")
        except UnicodeError:
            yield Upload(file.id, "failed", "Its name or its text is not UTF-8. Rename it, or save it as UTF-8.")
        except OSError as error:
            yield Upload(file.id, "failed", f"It can't be read: {error.strerror}.")
        except DossierError as error:
            if isinstance(error, UnauthorizedError | ForbiddenError) or error.code == "unreachable":
                raise  # every other file would fail alike
            yield Upload(file.id, "failed", error.detail)

    def find_moves(self, gone: Sequence[str], files: Sequence[SourceFile]) -> dict[str, str]:
        """Each new id's old one. An earlier run without `--sync` may have stored the file under its new id already."""
        digests = {name: self.stored[name].file_sha256 for name in gone}
        new: dict[str, str | None] = {}
        copies: dict[str, str | None] = {}
        for file in files if gone else ():
            if stored := self.stored.get(file.id):
                copies[file.id] = None if stored.set_by_person else stored.file_sha256
            elif file.path.suffix.lower() in SUPPORTED_SUFFIXES:
                with suppress(OSError, DossierError), file.open() as content:  # Sending it will report that.
                    new[file.id] = _sha256(content)
        moves = find_moves(digests, new)
        left = {name: digests[name] for name in digests.keys() - moves.values()}
        # A copy that was there first is no move, and the file that is gone was a duplicate.
        later = find_moves(left, copies).items()
        return moves | {name: old for name, old in later if self.stored[name].updated_at > self.stored[old].updated_at}

    def has_a_persons_work(self, document_id: str) -> bool:
        is_set = self.stored[document_id].set_by_person
        return bool(is_set or self.client.foresee_erasure(self.collection, document_id).corrections)

    def move(self, old: str, new: str) -> None:
        if not self.options.dry_run:
            self.client.update_document(self.collection, old, id=new)
        self.stored[new], self.moved[new] = self.stored.get(new) or self.stored[old], old
        del self.stored[old]

    def remove(self, document_id: str) -> Upload:
        if not self.options.dry_run:
            with suppress(NotFoundError):
                self.client.delete_document(self.collection, document_id)
        lost = ", ".join(self.stored[document_id].set_by_person).replace("_", " ")
        return Upload(document_id, "removed", f"with what a person had set: {lost}" if lost else None)

    def label(self, outcomes: Sequence[Upload]) -> Iterator[Upload]:
        """Sets the sheet's metadata as a person would, so that a later run without the sheet leaves it."""
        written = {each.name for each in outcomes if each.status in ("created", "replaced")}
        removed = {each.name for each in outcomes if each.status == "removed"}
        for name, ids in match_names(self.options.labels, (self.stored.keys() | written) - removed).items():
            if len(ids) == 1:
                yield from self._label(ids[0], self.options.labels[name])
            else:
                cause = f"{len(ids)} files are called so. Give its folder too" if ids else "no document has this name"
                yield Upload(name, "failed", f"Its row of the metadata file was not used: {cause}.")

    def _label(self, document_id: str, metadata: Metadata) -> Iterator[Upload]:
        stored = self.stored.get(document_id)
        if not metadata or (stored and metadata.items() <= stored.metadata.items()):
            return
        try:
            if not self.options.dry_run:
                self.client.update_document(self.collection, document_id, metadata=metadata)
            yield Upload(document_id, "labelled")
        except InvalidError as error:
            yield Upload(document_id, "failed", f"Its row of the metadata file was not used: {error.detail}")

    def unresolved(self, outcomes: Sequence[Upload]) -> dict[str, list[Notice]]:
        """Each document's warnings of links that lead nowhere, now that `outcomes` have happened."""
        wrote = not self.options.dry_run and any(
            each.status in ("created", "replaced", "moved", "removed") for each in outcomes
        )
        documents = self._list_stored() if wrote else self.stored.values()
        return {
            document.id: [each for each in document.warnings if each.code == LINK_UNRESOLVED] for document in documents
        }

    def _send_file(self, file: SourceFile, on_event: Emit) -> Upload:
        stored, old_id = self.stored.get(file.id), self.moved.get(file.id)
        sent = (stored.sent_metadata or stored.metadata) if stored else {}
        own = sent.get(SOURCE_KEY) in (file.metadata[SOURCE_KEY], *self.options.adopted)
        with file.open() as content:
            same_bytes = stored is not None and stored.file_sha256 == _sha256(content)
            if stored and not (own or same_bytes or self.options.force):
                _refuse_anothers_id(sent, file)
            # What an earlier run's --metadata added stays, unless this is another file in its place.
            metadata = (sent if own or same_bytes else {}) | file.metadata | self.options.metadata
            metadata = {key: value for key, value in metadata.items() if value is not None}
            if sent.get(SOURCE_KEY) in list(self.disputed):
                metadata |= {key: sent.get(key) for key in ("folder", SOURCE_KEY)}
            if stored and same_bytes and sent == metadata and not (stored.outdated or self.options.force or old_id):
                return Upload(file.id, "unchanged", warnings=stored.warnings)
            if self.options.dry_run:
                outcome = self._foreseen(file.id)
            else:
                outcome = self._upload(
                    file, content, metadata, "replace" if stored or self.options.force else "refuse", on_event
                )
        return replace(outcome, status="moved", detail=f"from {old_id}") if old_id else outcome

    def _upload(
        self, file: SourceFile, content: BinaryIO, metadata: Metadata, if_exists: IfExists, on_event: Emit
    ) -> Upload:
        reply = self.client.upload_file(
            self.collection,
            file.path.name,
            content,
            document_id=file.id,
            metadata=metadata,
            if_exists=if_exists,
            on_event=on_event,
        )
        return _written(reply.documents[0])

    def _foreseen(self, document_id: str) -> Upload:
        return Upload(document_id, "replaced" if document_id in self.stored else "created")

    def _send_lines(self, file: SourceFile, on_event: Emit) -> Iterator[Upload]:
        lines: dict[str, int] = {}
        batch: list[NewDocument] = []
        for number, document in read_json_lines(file, self.options.metadata):
            if isinstance(document, InvalidError):
                yield Upload(f"{file.id}, line {number}", "failed", document.detail)
            elif (first := lines.setdefault(document.id, number)) != number:
                yield Upload(f"{file.id}, line {number}", "failed", f"Line {first} has the same id.")
            elif (other := self.claimed.setdefault(document.id, str(file.path))) != str(file.path):
                yield Upload(f"{file.id}, line {number}", "failed", f"{other} gives the same id.")
            else:
                batch.append(document)
            if len(batch) == _BATCH_DOCUMENTS or sum(len(item.text) for item in batch) > _BATCH_CHARACTERS:
                yield from self._send_batch(batch, on_event)
                batch = []
        if batch:
            yield from self._send_batch(batch, on_event)

    def _send_batch(self, batch: list[NewDocument], on_event: Emit) -> Iterator[Upload]:
        if self.options.dry_run:
            return (self._foreseen(document.id) for document in batch)
        reply = self.client.add_documents(self.collection, batch, on_event=on_event)
        return map(_written, reply.documents)

    def _list_stored(self) -> Iterator[DocumentSummary]:
        with suppress(NotFoundError):  # the first write creates the collection
            for page in pages(self.client.list_documents, self.collection, limit=500):
                yield from page.documents


def _sha256(content: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := content.read(1 << 20):
        digest.update(block)
    return digest.hexdigest()


def _refuse_anothers_id(sent: Metadata, file: SourceFile) -> NoReturn:
    """Two customers' folders may each hold an `msa.pdf`. One must not silently replace the other."""
    if SOURCE_KEY not in sent:
        raise ConflictError("The id belongs to a different document, which came from no folder. --force replaces it.")
    adopt = f" If that is this folder before it was renamed or moved, add --adopt {sent[SOURCE_KEY]}."
    raise ConflictError(
        f"The id belongs to a different file, from another folder ({sent.get('folder')!r})."
        f"{'' if file.named else adopt} To keep both, ingest the folder above both, so that their ids differ. "
        "To replace it, pass --force."
    )


def _written(document: WrittenDocument) -> Upload:
    return Upload(document.id, document.status, warnings=document.warnings)
