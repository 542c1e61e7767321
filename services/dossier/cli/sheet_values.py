"""The numbers, dates and truths in a column of a CSV file, which a spreadsheet writes as its region shows them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import time
from decimal import Decimal

from dateutil import parser

from dossier.api.documents import Scalar
from dossier.text.dates import written_dates

_CURRENCY = r"[A-Z]{0,2}[$£¥₠-₿]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł"
_AMOUNT = re.compile(
    rf"(?P<open>[-−(])?\s*(?P<before>{_CURRENCY})?\s*(?P<inner>[-−(])?(?P<digits>\d(?:[\d.,'’\s]{{0,30}}\d)?|(?<=\s)-)"
    rf"\)?\s*(?P<after>{_CURRENCY})?\)?"
)
_DIGITS = {
    mark: re.compile(
        rf"(?P<whole>0|[1-9]\d*|[1-9]\d{{0,2}}(?:\{other}\d\d)*(?:[\{other}'’\xa0\u202f]\d{{3}})+"
        rf"|[1-9]\d{{0,2}} \d{{3}}|[1-9]\d? \d{{3}} \d{{3}})(?:\{mark}(?P<fraction>\d+))?"
    )
    for mark, other in (".,", ",.")
}
"""By the decimal mark."""
_EXPONENT = re.compile(r"-?\d(?:[.,]\d{1,15})?E[+-]\d\d")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_DAY_NUMBER = re.compile(r"[2-6]\d{4}")
"""How a date shows once its cell has lost its format."""
_VERSION = re.compile(r"\d\d?(?:\.\d\d?)?")
_TIMED = re.compile(r"(?P<day>.{6,40}?)(?:,? (?P<time>\d\d?:\d\d(?::\d\d)?(?:\s?[AP]M)?))?", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(?:[12]\d{3}|(?<=/)\d\d)")
_SHORT_DOTTED_DATE = re.compile(r"\d\d\.\d\d\.\d\d")
_WEEKDAY = re.compile(r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? ")

Readings = dict[str, Scalar]
"""What a cell means under each convention that it fits."""


class CellError(Exception):
    def __init__(self, row: int, fault: str) -> None:
        super().__init__(fault)
        self.row = row


def scalar(text: str) -> Scalar:
    """A number or a truth only where nothing is lost: 1.10 and 007 are more likely a version and a code."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text)
        if isinstance(parsed, str | int | float) and json.dumps(parsed, ensure_ascii=False, allow_nan=False) == text:
            return parsed
    return text


def column_values(cells: Mapping[int, str], delimiter: str) -> dict[int, Scalar]:
    """Of a column's filled cells, by row. The cells that can be read only one way decide how the others are read."""
    values = {row: scalar(cell.lower() if cell in ("TRUE", "FALSE") else cell) for row, cell in cells.items()}
    cells = {row: cell.translate(_FULL_WIDTH) for row, cell in cells.items()}
    dates = {row: readings for row, cell in cells.items() if (readings := _date(cell)) is not None}
    if any(dates.values()):
        for row in (row for row, cell in cells.items() if _DAY_NUMBER.fullmatch(cell)):
            raise CellError(row, f"{cells[row]!r} may be a number or a date. Write dates as 2026-01-31.")
        values |= _settled(dates, cells, None, "Write dates as 2026-01-31.")
    amounts = {row: readings for row, cell in cells.items() if (readings := _amount(cell))}
    if 2 * len(amounts) >= len(cells) and not all(_VERSION.fullmatch(cells[row]) for row in amounts):
        _check_one_currency({row: cells[row] for row in amounts})
        # Where the comma is the decimal mark, a spreadsheet parts its cells with something else.
        usual = "." if delimiter == "," and not any(re.search(r"\.\d\d0\b", cell) for cell in cells.values()) else None
        values |= _settled(amounts, cells, usual, "Save the column without thousands separators, or with two decimals.")
    return values


def _settled(
    found: Mapping[int, Readings], cells: Mapping[int, str], usual: str | None, cure: str
) -> dict[int, Scalar]:
    shown = {convention for readings in found.values() if len(readings) == 1 for convention in readings}
    convention = next(iter(shown)) if len(shown) == 1 else None if shown else usual
    values = {}
    for row, readings in found.items():
        meanings = list(dict.fromkeys(readings.values()))
        if len(meanings) != 1 and convention not in readings:
            fault = f"may be {meanings[0]} or {meanings[1]}" if meanings else "is not in the calendar"
            raise CellError(row, f"{cells[row]!r} {fault}. {cure}")
        values[row] = readings.get(convention or "", meanings[0])
    return values


def _date(cell: str) -> Readings | None:
    """None where it doesn't look like a whole date."""
    if not (parts := _TIMED.fullmatch(_WEEKDAY.sub("", cell))):
        return None
    day, readings = parts["day"], {}
    if _SHORT_DOTTED_DATE.fullmatch(day):
        day = f"{day[:6]}{parser.parserinfo().convertyear(int(day[6:]))}"
    numeric = _NUMERIC_DATE.fullmatch(day)
    whole = next((each.readings for each in written_dates(day) if (each.start, each.end) == (0, len(day))), ())
    for reading in (each for each in whole if each.year and each.day):
        # Nobody writes the month first with dots, unless the numbers leave no doubt.
        if not numeric or (reading.month == int(numeric[1]) and (numeric[2] != "." or int(numeric[3]) > 12)):
            readings["month first"] = reading.iso()
        if not numeric or reading.month == int(numeric[3]):
            readings["day first"] = reading.iso()
    try:
        clock = parser.parse(parts["time"]).time() if readings and parts["time"] else time()
    except ValueError:
        return None
    suffix = "" if clock == time() else f"T{clock.isoformat()}"
    return {order: iso + suffix for order, iso in readings.items()} if readings or numeric else None


def _amount(cell: str) -> Readings:
    if _EXPONENT.fullmatch(cell):
        number = Decimal(cell.replace(",", "."))
        return dict.fromkeys(_DIGITS, int(number) if number == int(number) else float(number))
    if not (amount := _AMOUNT.fullmatch(cell)) or cell.count("(") != cell.count(")"):
        return {}
    sign, readings = -1 if amount["open"] or amount["inner"] else 1, {}
    for mark, pattern in _DIGITS.items():
        if digits := pattern.fullmatch(amount["digits"].replace("-", "0")):  # An accountant's zero is a dash.
            whole, fraction = re.sub(r"\D", "", digits["whole"]), (digits["fraction"] or "").rstrip("0")
            readings[mark] = sign * (float(f"{whole}.{fraction}") if fraction else int(whole))
    return dict(readings)


def _check_one_currency(cells: Mapping[int, str]) -> None:
    signs = {row: found[0] for row, cell in cells.items() if (found := re.search(_CURRENCY, cell))}
    first = next(iter(signs.values()), None)
    for row, sign in signs.items():
        if sign != first:
            raise CellError(row, f"it has {sign}, and an earlier row {first}. Give the currency a column of its own.")
