"""The rows that `dossier extract` has paid for, kept so that a later run asks only for the rest."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from dossier.answerer.extraction.grouping import RowDocuments
from dossier.api.extract import ExtractRequest, Row
from dossier.journal import Journal

_FACTS = {"links", "effective_date", "superseded_by", "family", "warnings"}


class _Entry(BaseModel):
    fingerprint: str
    row: Row


def failed(row: Row) -> bool:
    return any(cell.failed for cell in row.cells.values())


class PaidRows:
    """A row is used again only where no cell has failed, and its documents and the fields are still the same."""

    def __init__(self, path: Path | None, request: ExtractRequest, rows: Sequence[RowDocuments]) -> None:
        self.rows: dict[str, Row] = {}
        self._journal: Journal[_Entry] | None = None
        # Without those that are unset, so that a file from before there were such fields still fits.
        newer = {name for name in ("as_of", "by_family") if getattr(request, name)}
        asked = request.model_dump_json(include={"fields", "rules", "group_by", "instructions", *newer})
        self._fingerprints = {row.key: _fingerprint(asked, row) for row in rows}
        if path is None:
            return
        # A folder that can't be written to shows now, before any token is spent.
        path.touch()
        self._journal = Journal(path, _Entry)
        for entry in self._journal.read():
            if self._fingerprints.get(entry.row.key) == entry.fingerprint and not failed(entry.row):
                self.rows[entry.row.key] = entry.row

    def add(self, row: Row) -> None:
        self.rows[row.key] = row
        if self._journal:
            self._journal.add(_Entry(fingerprint=self._fingerprints[row.key], row=row))


def _fingerprint(asked: str, row: RowDocuments) -> str:
    """While it stays the same, so does all that the row is read from."""
    versions = [(each.collection, each.id, each.version) for each in row.read]
    facts = [each.model_dump_json(include=_FACTS) for each in row.read if each.family_id or each.doubts]
    lapsed = [each.id for each in row.read if not each.validity.includes(row.as_of)]
    return hashlib.sha256(json.dumps([asked, [*versions, *facts, *lapsed]]).encode()).hexdigest()
