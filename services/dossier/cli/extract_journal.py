"""The rows that `dossier extract` has paid for, kept so that a later run asks only for the rest."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from dossier.api.documents import Document
from dossier.api.extract import ExtractRequest, Row


class _Entry(BaseModel):
    fingerprint: str
    row: Row


def failed(row: Row) -> bool:
    return any(cell.status == "error" for cell in row.cells.values())


class Journal:
    """A row is used again only where it has no error, and its documents and the fields are still the same."""

    def __init__(self, path: Path | None, request: ExtractRequest, groups: Mapping[str, Sequence[Document]]) -> None:
        self.rows: dict[str, Row] = {}
        self._path = path
        asked = request.model_dump_json(include={"fields", "rules", "group_by", "instructions"})
        self._fingerprints = {key: _fingerprint(asked, documents) for key, documents in groups.items()}
        if path is None:
            return
        # A folder that can't be written to shows now, before any token is spent.
        path.touch()
        for line in path.read_bytes().splitlines():
            # A run that was killed leaves half a line.
            with suppress(ValidationError):
                entry = _Entry.model_validate_json(line)
                if self._fingerprints.get(entry.row.key) == entry.fingerprint and not failed(entry.row):
                    self.rows[entry.row.key] = entry.row

    def add(self, row: Row) -> None:
        self.rows[row.key] = row
        if self._path:
            with self._path.open("a", encoding="utf-8") as file:
                # The line break comes first, to end a half line.
                file.write("\n" + _Entry(fingerprint=self._fingerprints[row.key], row=row).model_dump_json())


def _fingerprint(asked: str, documents: Sequence[Document]) -> str:
    versions = [(document.collection, document.id, document.version) for document in documents]
    return hashlib.sha256(json.dumps([asked, versions]).encode()).hexdigest()
