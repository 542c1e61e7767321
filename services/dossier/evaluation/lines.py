"""Files of one record a line. An error names the file and the line."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from dossier.api.errors import InvalidError

Model = TypeVar("Model", bound=BaseModel)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number."""
    with path.open("rb") as file:
        for number, raw in enumerate(file, 1):
            try:
                line = raw.decode("utf-8-sig").strip()
            except UnicodeDecodeError as error:
                raise line_error(path, number, "is not UTF-8. Save the file as UTF-8") from error
            if line:
                yield number, line


def read_records(path: Path, kind: type[Model]) -> Iterator[tuple[int, Model]]:
    for number, line in read_lines(path):
        try:
            yield number, kind.model_validate_json(line)
        except ValidationError as error:
            raise line_error(path, number, describe(error)) from error


def describe(error: ValidationError) -> str:
    first = error.errors()[0]
    if not first["loc"] and first["type"] != "value_error":
        return f"must be one whole JSON object ({first['msg'].replace('at line 1 column', 'at column')})"
    return f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}".removeprefix(": ")


def line_error(path: Path, number: int, problem: str) -> InvalidError:
    return InvalidError(f"{path}, line {number}: {problem}.", code="invalid_dataset")
