"""A CSV of metadata for each file, as a spreadsheet saves it."""

import csv
import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import StringIO
from pathlib import Path, PurePosixPath

import chardet

from dossier.api.documents import Metadata, Scalar
from dossier.api.errors import InvalidError

_FILE_COLUMNS = ("file", "filename", "file name", "path", "id")
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
_DELIMITERS = "\t;,"


def scalar(text: str) -> Scalar:
    """A number or a truth only where nothing is lost: 1.10 and 007 are more likely a version and a code."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
        if isinstance(parsed, str | int | float) and json.dumps(parsed, ensure_ascii=False, allow_nan=False) == text:
            return parsed
    return text


def read_metadata_file(path: Path) -> dict[str, Metadata]:
    """By the file's name as the sheet gives it. Its column is called `file` or the like, or is the first."""
    rows = _rows(path)
    header = next(rows, (0, []))[1]
    if len(header) < 2 or len(set(filter(None, header))) < len(list(filter(None, header))):
        raise InvalidError(f"{path} needs a header with a column for the file and one for each key, each named once.")
    folded = [name.casefold() for name in header]
    named = next((folded.index(name) for name in _FILE_COLUMNS if name in folded), 0)
    found: dict[str, Metadata] = {}
    for line, cells in rows:
        filled = {column: cell for column, cell in enumerate(cells) if cell}
        name = _normal(filled.pop(named, ""))
        if not name or name in found:
            raise InvalidError(f"{path}, line {line}: " + (f"{name} is there twice." if name else "it names no file."))
        if any(column >= len(header) or not header[column] for column in filled):
            raise InvalidError(f"{path}, line {line}: a value stands in a column that has no header.")
        found[name] = {header[column]: _value(cell) for column, cell in filled.items()}
    return found


def match_names(names: Iterable[str], document_ids: Iterable[str]) -> dict[str, list[str]]:
    """The ids that each name may mean: its own, or else those of files that are called so, in any folder."""
    exact, by_file_name = {}, defaultdict(list)
    for document_id in document_ids:
        exact[_normal(document_id)] = [document_id]
        by_file_name[PurePosixPath(_normal(document_id)).name].append(document_id)
    return {name: exact.get(name) or by_file_name[name] for name in names}


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    data = path.read_bytes()
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InvalidError(f"{path} is not text. Save it as CSV.")
    text = data.decode(encoding)
    delimiter = max(_DELIMITERS, key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, strict=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InvalidError(f"{path}, line {reader.line_num}: {error}.") from error


def _value(cell: str) -> Scalar:
    return scalar(cell.lower() if cell in ("TRUE", "FALSE") else cell)


def _normal(name: str) -> str:
    """Windows writes paths with backslashes, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name.replace("\\", "/")).removeprefix("./")
