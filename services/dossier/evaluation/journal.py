"""The finished steps of a run, kept so that an interrupted one can go on."""

from contextlib import suppress
from pathlib import Path
from typing import Generic

from pydantic import ValidationError

from dossier.evaluation.lines import Model, append_record


class Journal(Generic[Model]):
    def __init__(self, path: Path, kind: type[Model]) -> None:
        self._path = path
        self._kind = kind

    def read(self) -> list[Model]:
        records = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            # A line that a crash cut short is a step to do again.
            with suppress(ValidationError):
                records.append(self._kind.model_validate_json(line))
        return records

    def add(self, record: Model) -> None:
        append_record(self._path, record)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
