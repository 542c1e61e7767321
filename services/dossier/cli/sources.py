"""Finds the files that `dossier ingest` was pointed at, and gives each its id."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from dossier.api.documents import Metadata, NewDocument
from dossier.api.errors import InvalidError, invalid_fields

JSON_LINES = (".jsonl", ".ndjson")
SOURCE_KEY = "source_id"
"""Metadata that ties a document to the folder it was ingested from, so that `--sync` leaves all others alone."""

# Version control, Office's lock files, and what file managers leave behind.
_NOT_DOCUMENTS = (".", "~$", "__MACOSX", "Thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class SourceFile:
    root: Path
    id: str
    named: bool = False
    """It was given by name, and not found in a folder."""

    @property
    def path(self) -> Path:
        return self.root / self.id

    @property
    def metadata(self) -> Metadata:
        below = PurePosixPath(self.id).parent
        return {"folder": str(below) if below.name else self.root.name, SOURCE_KEY: source_id(self.root)}


def source_id(root: Path) -> str:
    """A digest, since the path itself would tell every reader, and the answer model, about this machine."""
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:12]


def find_files(path: Path, on_error: Callable[[OSError], None]) -> Iterator[SourceFile]:
    if not path.is_dir():
        yield SourceFile(path.parent.resolve(), path.name, named=True)
        return
    root = path.resolve()
    visited = {root}
    for folder, subfolders, names in os.walk(root, onerror=on_error, followlinks=True):
        real = {name: Path(folder, name).resolve() for name in subfolders if not name.startswith(_NOT_DOCUMENTS)}
        subfolders[:] = sorted(name for name in real if real[name] not in visited)  # a link may lead in a circle
        visited.update(real.values())
        for name in sorted(names):
            if not name.startswith(_NOT_DOCUMENTS):
                yield SourceFile(root, Path(folder, name).relative_to(root).as_posix())


def read_json_lines(path: Path, metadata: Metadata) -> Iterator[tuple[int, NewDocument | InvalidError]]:
    """Each line's number, with its document or with what is wrong with it."""
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield number, _document(line, metadata)


def _document(line: str, metadata: Metadata) -> NewDocument | InvalidError:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        return InvalidError(f"Not valid JSON: {error}. Each line holds one whole document.")
    if not isinstance(fields, dict):
        return InvalidError('A line is an object: {"id": "...", "text": "..."}.')
    if "_id" in fields and "id" not in fields:  # BEIR's spelling
        fields["id"] = fields.pop("_id")
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    if isinstance(own := fields.get("metadata") or {}, dict):
        fields["metadata"] = own | metadata
    try:
        return NewDocument.model_validate(fields)
    except ValidationError as error:
        return invalid_fields(error.errors())
