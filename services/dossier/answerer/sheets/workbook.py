"""An Excel workbook, written a row at a time."""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import cache
from typing import IO, Any

import xlsxwriter

from dossier.answerer.sheets import lines
from dossier.answerer.sheets.lines import AnyRow, Entry, Rules
from dossier.api.extract import ExtractField, Money

_FIRST_DAY = date(1900, 3, 1)
"""Excel has no earlier one that it counts right."""
_WIDTHS = {"Document": 36, "Title": 36, "File": 36, "Quote": 80, "Remarks": 50, "Result": 50, "Page": 7}
_WIDTHS |= {"Violations": 36, "Undecided rules": 36, "Working": 60, "About this export": 120}
_USUAL_WIDTH = 22


class _Sheet:
    def __init__(self, book: Any, name: str, header: Sequence[str]) -> None:
        self.cells = book.add_worksheet(name)
        self.line = 0
        self._last_column = len(header) - 1
        bold = book.add_format({"bold": True, "bottom": 1, "bg_color": "#EEEEEE", "text_wrap": True})
        for column, title in enumerate(header):
            self.cells.set_column(column, column, _WIDTHS.get(title, _USUAL_WIDTH))
            self.cells.write_string(0, column, title, bold)
        self.cells.freeze_panes(1, 1)

    def finish(self) -> None:
        self.cells.autofilter(0, 0, self.line, self._last_column)


class Workbook:
    def __init__(
        self, file: IO[bytes], fields: Sequence[ExtractField], rules: Rules = (), about: Sequence[str] = ()
    ) -> None:
        self._book = xlsxwriter.Workbook(file, {"constant_memory": True})
        self._fields, self._rules = fields, rules
        self._values = _Sheet(self._book, "Values", lines.value_header(fields))
        self._sources = _Sheet(self._book, "Sources", lines.SOURCE_HEADER)
        self._violations = _Sheet(self._book, "Violations", lines.VIOLATION_HEADER)
        self._format = cache(self._new_format)
        if about:
            sheet = _Sheet(self._book, "About", ["About this export"])
            for line in about:
                self._append(sheet, [Entry(line)])

    def add(self, rows: Iterable[AnyRow]) -> None:
        for row in rows:
            self._append(self._values, lines.value_line(self._fields, self._rules, row))
            for line in lines.source_lines(self._fields, row):
                self._append(self._sources, map(_plain, line))
            for line in lines.violation_lines(self._rules, row):
                self._append(self._violations, map(_plain, line))

    def close(self) -> None:
        for sheet in (self._values, self._sources, self._violations):
            sheet.finish()
        self._book.close()

    def _append(self, sheet: _Sheet, entries: Iterable[Entry]) -> None:
        sheet.line += 1
        for column, entry in enumerate(entries):
            match entry.typed:
                case Money(amount=amount, currency=currency):
                    code = f'"{currency}" ' if currency and currency.isalpha() else ""
                    digits = "#,##0" if amount == int(amount) else "#,##0.00##"
                    sheet.cells.write_number(sheet.line, column, amount, self._format(code + digits))
                case date() as day if day >= _FIRST_DAY:
                    sheet.cells.write_datetime(sheet.line, column, day, self._format("d mmmm yyyy"))
                case int() | float() as number:
                    sheet.cells.write_number(sheet.line, column, number, self._format("General"))
                case _ if entry.text:  # never `write`, which takes text for a formula or a link
                    sheet.cells.write_string(
                        sheet.line, column, _unmarked(entry.text), self._format("@", entry.settled)
                    )

    def _new_format(self, number_format: str, settled: bool = True) -> Any:
        colour = {} if settled else {"bg_color": "#FFF2CC"}
        return self._book.add_format({"num_format": number_format, "text_wrap": True, "valign": "top", **colour})


def _plain(value: str | int | None) -> Entry:
    return Entry(str(value), value) if isinstance(value, int) else Entry(value or "")


def _unmarked(text: str) -> str:
    """XlsxWriter takes text between these tags for its own rich text, and writes it unescaped."""
    return f" {text}" if text.startswith("<r>") and text.endswith("</r>") else text
