"""CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from io import TextIOWrapper
from typing import IO

from dossier.answerer.sheets.lines import AnyRow, Rules, value_header, value_line
from dossier.api.extract import ExtractField

# Also after a semicolon, where a spreadsheet in a European locale starts a new cell.
_FORMULA = re.compile(r"(^|;)(?=[ \"]*+[=+\-@＝＋－＠])")
_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def inert(value: str | float | None) -> str | float | None:
    """A spreadsheet runs text that begins like a formula. A negative number stays a number."""
    return _FORMULA.sub(r"\1'", _CONTROLS.sub(" ", value)) if isinstance(value, str) else value


class ValuesCsv:
    """The sheet of values alone. What it is `about` heads a last, empty column, so that each other line is a row."""

    def __init__(
        self, file: IO[bytes], fields: Sequence[ExtractField], rules: Rules = (), about: Sequence[str] = ()
    ) -> None:
        # Excel reads a CSV file as UTF-8 only after a byte order mark.
        self._text = TextIOWrapper(file, encoding="utf-8-sig", newline="")
        self._writer = csv.writer(self._text)
        self._fields, self._rules = fields, rules
        self._padding = [""] if about else []
        self._writer.writerow([*value_header(fields), *([inert(" ".join(about))] if about else [])])

    def add(self, rows: Iterable[AnyRow]) -> None:
        for row in rows:
            line = value_line(self._fields, self._rules, row)
            values = (each.typed if isinstance(each.typed, int | float) else inert(each.text) for each in line)
            self._writer.writerow([*values, *self._padding])

    def close(self) -> None:
        self._text.detach()
