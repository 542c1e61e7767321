"""The finished steps of a command's run, one a line, kept so that an interrupted run can go on."""

from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)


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


def append_record(path: Path, record: BaseModel) -> None:
    """Add a line, on a line of its own even where a crash or an editor left the last one open."""
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        opening = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(opening + record.model_dump_json(exclude_defaults=True).encode() + b"\n")
