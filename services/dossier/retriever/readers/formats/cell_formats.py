"""Writes a spreadsheet's value as its cell shows it: 0.125 may be 12.5%, and 1200 may be $1,200.00."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].'
    r"|(?P<digits>[0#?,.]*[0#?][0#?,.]*)|(?P<general>(?i:general)|@)|(?P<plain>.)"
)
_SECTIONS = re.compile(r';(?=(?:[^"]*"[^"]*")*[^"]*$)')
_NOT_POSITIONAL = re.compile(r"[0#][Ee][+-]|[?#0]\s*/\s*[?#\d]|\[[<>=]")
"""Exponents, fractions and conditions: the plain number says the same."""
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


def shown(value: object, number_format: str) -> str:
    """Dates are written as ISO dates, since 01/02/2024 is another day to another reader."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(Decimal(value if isinstance(value, int) else f"{value:.15g}"), number_format)
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case datetime():
            return value.isoformat(" ", "seconds" if value.second else "minutes")
        case time():
            return value.isoformat("seconds" if value.second else "minutes")
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case date():
            return value.isoformat()
    return str(value)


def _number(value: Decimal, number_format: str) -> str:
    sections = _SECTIONS.split(number_format.replace(r"#\,#", "#,#"))  # Lakhs are written as thousands.
    tokens = list(_TOKEN.finditer(sections[1] if value < 0 and len(sections) > 1 else sections[0]))
    patterns = [token["digits"] for token in tokens if token["digits"]]
    if _NOT_POSITIONAL.search(number_format) or not (patterns or any(token["general"] for token in tokens)):
        return f"{value:f}"
    size = abs(value).scaleb(2 * sum(token["plain"] == "%" for token in tokens))
    numbers = iter(_in_groups(size, patterns) if len(patterns) > 1 else [_digits(size, *patterns)])
    text = "".join(
        next(numbers, "")
        if token["digits"] or token["general"]
        else token["quoted"] or token["escaped"] or token["currency"] or token["plain"] or ""
        for token in tokens
    ).strip()
    # A format may mark a negative number by its colour alone.
    return f"-{text}" if value < 0 and not (len(sections) > 1 and ("-" in text or "(" in text)) else text


def _digits(size: Decimal, pattern: str | None = None) -> str:
    if pattern is None:
        return f"{size:f}"
    trimmed = pattern.rstrip(",")
    size = size.scaleb(-3 * (len(pattern) - len(trimmed)))  # Each comma at the end stands for a thousand.
    whole, _, fraction = trimmed.partition(".")
    rounded = _ROUNDING.quantize(size, Decimal(1).scaleb(-len(fraction)))
    integer, _, decimals = format(rounded, ",f" if "," in whole else "f").partition(".")
    decimals = decimals.rstrip("0").ljust(fraction.count("0"), "0")
    return integer.zfill(whole.count("0")) + (f".{decimals}" if decimals else "")


def _in_groups(size: Decimal, patterns: list[str]) -> list[str]:
    """The parts of a code or a phone number, as in 000-00-0000."""
    digits = f"{size:.0f}".zfill("".join(patterns).count("0"))
    groups: list[str] = []
    for pattern in reversed(patterns[1:]):
        digits, group = digits[: -len(pattern)], digits[-len(pattern) :]
        groups.insert(0, group)
    return [digits, *groups]
