"""Finds values in contract text and spells them in other ways, with no code or library of the product's reader."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal

import inflect

_ENGLISH = inflect.engine()
_SMALL = {_ENGLISH.number_to_words(number, andword=""): number for number in range(1, 1000)}
_WORD = "|".join(sorted({word for words in _SMALL for word in re.split("[ -]", words)}, key=len, reverse=True))
_WORDS = rf"\b(?:{_WORD})\b(?:[\s-]+(?:(?:and\s+)?(?:{_WORD}|thousand|million|half))\b)*"
_DIGITS = r"\d[\d,]*(?:\.\d+)?"
_PERIOD = r"[\s-]*(?:calendar\s+)?(?P<unit>(?:business\s+)?day|week|month|year)s?\b"
_MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
_FORMS = [
    (kind, re.compile(rf"(?<![\w.,/-])(?:{pattern})", re.I))
    for kind, pattern in [
        ("date", rf"(?P<month>{_MONTH})\s+(?P<day>\d\d?)(?:st|nd|rd|th)?,?\s+(?P<year>\d{{4}})"),
        ("date", rf"(?P<day>\d\d?)(?:st|nd|rd|th)?\s+(?:day\s+of\s+)?(?P<month>{_MONTH}),?\s+(?P<year>\d{{4}})"),
        ("duration", rf"(?:{_WORDS}\s*\()?(?P<digits>\d+)\)?{_PERIOD}"),
        ("duration", rf"(?P<words>{_WORDS}){_PERIOD}"),
        ("percent", rf"{_WORDS}\s+per\s?cent\s*\((?P<digits>{_DIGITS})\s?%\)"),
        ("percent", rf"(?P<digits>{_DIGITS})\s?(?:%|percent\b)"),
        ("money", rf"{_WORDS}\s+(?:U\.?S\.?\s+)?dollars\s*\((?:US)?\$\s?(?P<digits>{_DIGITS})\)"),
        ("money", rf"(?:US)?\$\s?(?P<digits>{_DIGITS})(?<!,)(?P<million>\s+million)?"),
    ]
]
_CURRENCIES = {"USD": ("$", "dollars"), "EUR": ("€", "euros"), "GBP": ("£", "pounds sterling"), "JPY": ("¥", "yen")}


@dataclass(frozen=True)
class Fact:
    kind: str
    value: Decimal | date
    unit: str = ""

    def spellings(self) -> list[str]:
        if isinstance(day := self.value, date):
            nth = _ENGLISH.ordinal(day.day)
            forms = [f"{day:%B} {day.day}, {day:%Y}", f"{day.day} {day:%B %Y}", f"{day:%b}. {nth}, {day:%Y}"]
            return [*forms, f"the {nth} of {day:%B %Y}", day.isoformat(), f"{day:%m/%d/%Y}"]
        digits, grouped = f"{self.value.normalize():f}", f"{self.value.normalize():,f}"
        words = _ENGLISH.number_to_words(digits)
        if self.kind == "percent":
            return [f"{digits}%", f"{digits} per cent", f"{words} percent", f"{words} percent ({digits}%)"]
        if self.kind == "duration":
            unit = self.unit if self.value == 1 else f"{self.unit}s"
            return [
                f"{digits} {unit}",
                f"{words} {unit}",
                f"{words} ({digits}) {unit}",
                f"a {digits}-{self.unit} period",
            ]
        sign, name = _CURRENCIES[self.unit]
        forms = [f"{sign}{grouped}", f"{self.unit} {grouped}", f"{digits} {self.unit}", f"{grouped} {name}"]
        if self.value >= 100_000:
            millions = f"{(self.value / 10**6).normalize():f}"
            forms += [f"{sign}{millions} million", f"{self.unit} {millions}m"]
        return [*forms, f"{words} {name}"]

    def corruptions(self) -> Iterator[tuple[str, "Fact"]]:
        """Facts that differ from this one in one way, each with the kind of fault."""
        if isinstance(day := self.value, date):
            for days in (1, -1, 10, 31, -61, 365):
                yield "changed date", replace(self, value=day + timedelta(days))
            return
        digits = f"{self.value.normalize():f}"
        for index in (index for index, digit in enumerate(digits) if digit != "."):
            changed = Decimal(f"{digits[:index]}{int(digits[index]) % 9 + 1}{digits[index + 1 :]}")
            yield "changed digit", replace(self, value=changed)
        yield "changed digit", replace(self, value=self.value * 10)
        others = {"duration": ["day", "business day", "week", "month", "year"], "money": [*_CURRENCIES]}
        for unit in (unit for unit in others.get(self.kind, []) if unit != self.unit):
            yield "changed unit" if self.kind == "duration" else "changed currency", replace(self, unit=unit)

    def equals(self, other: "Fact") -> bool:
        """A year is twelve months and a week seven days, so one in place of the other is no fault."""
        return self._plain() == other._plain()

    def _plain(self) -> tuple[object, str]:
        unit, factor = {"year": ("month", 12), "week": ("day", 7)}.get(self.unit, (self.unit, 1))
        return (self.value if isinstance(self.value, date) else self.value * factor), unit


def find_facts(text: str) -> dict[tuple[int, int], Fact]:
    found: dict[tuple[int, int], Fact] = {}
    for kind, form in _FORMS:
        for match in form.finditer(text):
            if not any(match.start() < end and start < match.end() for start, end in found):
                with suppress(KeyError, ValueError):
                    found[match.span()] = _fact(kind, match.groupdict())
    return found


def _fact(kind: str, parts: dict[str, str]) -> Fact:
    if kind == "date":
        return Fact(kind, datetime.strptime("{day} {month} {year}".format(**parts), "%d %B %Y").date())
    number = Decimal(parts["digits"].replace(",", "") if "digits" in parts else _SMALL[parts["words"].lower()])
    unit = {"money": "USD", "percent": "%"}.get(kind) or " ".join(parts["unit"].lower().split())
    return Fact(kind, number * (10**6 if parts.get("million") else 1), unit)
