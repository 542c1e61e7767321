"""Finds the files that `dossier ingest` was pointed at, and gives each its id."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO, TextIOWrapper
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from pydantic import ValidationError

from dossier.api.documents import SOURCE_KEY, Metadata, NewDocument
from dossier.api.errors import InvalidError, invalid_fields
from dossier.api.formats import is_clutter
from dossier.archives import UNPACKED_MB, Member, is_archive, members
from dossier.web.settings import Settings

JSON_LINES = (".jsonl", ".ndjson")


class _Limits(Settings):
    max_unpacked_mb: int = UNPACKED_MB


@dataclass(frozen=True)
class SourceFile:
    root: Path
    id: str
    named: bool = False
    """It was given by name, and not found in a folder."""
    archive: Path | None = None
    """The zip file that it lies in. Its `path` goes through that as through a folder."""

    @property
    def path(self) -> Path:
        return self.root / self.id

    @property
    def metadata(self) -> Metadata:
        below = PurePosixPath(self.id).parent
        return {"folder": str(below) if below.name else self.root.name, SOURCE_KEY: source_id(self.root)}

    def open(self) -> BinaryIO:
        if self.archive:
            if member := _members(self.archive).get(self.path.relative_to(self.archive).as_posix()):
                return BytesIO(member.read())
            raise InvalidError("Its archive was changed while it was being sent.")
        if not self.path.is_file():
            raise InvalidError("It is a broken link, or not a regular file.")
        return self.path.open("rb")

    def unpacked(self) -> list["SourceFile"]:
        """Itself, or the files in it if it is a zip. One that was given by name is their root, as a folder would be."""
        if not (is_archive(self.id) and self.path.is_file()):
            return [self]
        if self.named:
            archive = self.path.resolve()
            return [SourceFile(archive, path, archive=archive) for path in _members(archive)]
        return [SourceFile(self.root, f"{self.id}/{path}", archive=self.path) for path in _members(self.path)]


def is_folder(path: Path) -> bool:
    return path.is_dir() or is_archive(path.name)


def _members(archive: Path) -> dict[str, Member]:
    return _members_as_of(archive, archive.stat().st_mtime_ns)


@lru_cache(maxsize=8)  # Each holds its archive open.
def _members_as_of(archive: Path, _changed: int) -> dict[str, Member]:
    return {member.path: member for member in members(archive, _Limits().max_unpacked_mb)}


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
        real = {name: Path(folder, name).resolve() for name in subfolders if not is_clutter(name)}
        subfolders[:] = sorted(name for name in real if real[name] not in visited)  # a link may lead in a circle
        visited.update(real.values())
        for name in sorted(names):
            if not is_clutter(name):
                yield SourceFile(root, Path(folder, name).relative_to(root).as_posix())


def read_json_lines(file: SourceFile, metadata: Metadata) -> Iterator[tuple[int, NewDocument | InvalidError]]:
    """Each line's number, with its document or with what is wrong with it."""
    with TextIOWrapper(file.open(), encoding="utf-8-sig") as lines:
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
