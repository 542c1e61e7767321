"""Read a field's value out of the quotes that the model pointed at. The value is always the source's own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from dossier.answerer.checks.claims import locate
from dossier.answerer.checks.quotes import cuts_a_token, find_quote
from dossier.answerer.checks.recognition import check_verbatim
from dossier.answerer.checks.verdict import Failure, Quote, Verdict
from dossier.answerer.extraction.pointers import Pointer
from dossier.answerer.extraction.window import Window
from dossier.answerer.values import Value, mentions_within, read_values, with_accounting_sign, with_header
from dossier.answerer.values.operands import duration_text
from dossier.answerer.values.rates import periods_named, periods_of
from dossier.answerer.values.tables import counts_things
from dossier.answerer.values.units import with_european_thousands
from dossier.api.extract import CellValue, ExtractField, Money
from dossier.text.words import terms

TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "✓", "✔", "☒"), True),
    **dict.fromkeys(("false", "no", "n", "✗", "✘", "☐"), False),
}
_JOINER = r"[-‐‑–_\s]+"
_KINDS = {
    "number": {"number", "percent", "money", "duration"},
    "money": {"money", "number"},
    "date": {"date"},
    "duration": {"duration"},
}


@dataclass(frozen=True)
class Finding:
    quotes: tuple[Quote, ...]
    value: CellValue | None = None
    problem: str | None = None
    """Why there is no value, in words for the model and for the user."""
    verdict: Verdict | None = None
    """Whether the quotes say so, where the value is a choice."""


def read_finding(field: ExtractField, pointer: Pointer, window: Window) -> Finding:
    located = [*(locate(cite, window.sources) for cite in pointer.cites), *map(window.cell, pointer.cells)]
    quotes = tuple(quote for quote in located if isinstance(quote, Quote))
    if failures := [failure.reason for failure in located if isinstance(failure, Failure)]:
        return Finding(quotes, problem=" ".join(failures))
    if not quotes:
        return Finding((), problem="The value has no cite.")
    if field.type == "text":
        words = _words("" if pointer.cells else pointer.stated, quotes)
        return _if_sure(words, Finding(quotes, words.text))
    if field.type == "boolean":
        return _boolean(pointer.stated, quotes)
    if field.type == "enum":
        return _option(field.options or [], pointer.stated, quotes)
    # Code reads a cell, whatever the model says that it holds.
    return _quantity(field, "" if pointer.cells else pointer.stated, quotes, window)


def is_entry(field: ExtractField, words: str) -> bool:
    """Whether these words are themselves one of a field's choices, as a table's "Yes" is."""
    choices = [option.casefold() for option in field.options] if field.options else TRUTH
    return words.strip(" .").casefold() in choices


def _if_sure(words: Quote, finding: Finding) -> Finding:
    doubt = next(check_verbatim([words]), None)
    return Finding(finding.quotes, problem=doubt.reason) if doubt else finding


def _words(stated: str, quotes: Sequence[Quote]) -> Quote:
    for quote in quotes:
        if place := find_quote(stated, quote.text):
            start, end = place
            # "5%" is no part of "1.5%".
            if not cuts_a_token(quote.source.text, quote.start + start, quote.start + end):
                return Quote(quote.source, quote.start + start, quote.start + end)
    return quotes[0]


def _boolean(stated: str, quotes: tuple[Quote, ...]) -> Finding:
    for words in (quotes[0].text, stated):
        if (truth := TRUTH.get(words.strip(" .").casefold())) is not None:
            return Finding(quotes, truth)
    return Finding(quotes, problem="The value is neither true nor false.")


def _option(options: Sequence[str], stated: str, quotes: tuple[Quote, ...]) -> Finding:
    named = [option for option in options if any(_names(quote.text, option) for quote in quotes)]
    # "non-exclusive" does not name "exclusive".
    named = [option for option in named if sum(_names(other, option) for other in named) == 1]
    chosen = [option for option in options if option.casefold().strip(".") == stated.casefold().strip(".")]
    if chosen and named and chosen[0] not in named:
        return Finding(quotes, problem=f'The quote names "{named[0]}", not "{chosen[0]}".')
    if chosen or len(named) == 1:
        return Finding(quotes, (chosen or named)[0])
    return Finding(quotes, problem="The value is none of the field's options.")


def _names(text: str, option: str) -> bool:
    """However its words are joined: "non-exclusive", "non exclusive" or "nonexclusive"."""
    if not terms(option):
        # "no later than" does not name the option "no".
        return text.strip(" .").casefold() == option.casefold()
    words = map(re.escape, re.split(_JOINER, option.casefold()))
    return re.search(rf"(?<!\w){f'(?:{_JOINER})?'.join(words)}(?!\w)", text.casefold()) is not None


def _quantity(field: ExtractField, stated: str, quotes: tuple[Quote, ...], window: Window) -> Finding:
    read = [(quote, plain, value) for quote in quotes for plain, value in _values(field, quote, window)]
    held = [(plain, value) for _, plain, value in read if fits(field, value)]
    said, unsaid = read_values(stated, loose=True), not re.search(r"\w", stated)
    candidates = [value for plain, value in held if unsaid or stated == value.iso or _is_said(said, plain, value)]
    # An amount is meant sooner than the clause number beside it, and "60 days" sooner than "a year".
    candidates = [value for value in candidates if value.kind == field.type] or candidates
    candidates = [value for value in candidates if not value.loose] or candidates
    if not candidates:
        sought = f'the value "{stated[:100]}"' if stated and held else f"a whole value of type {field.type}"
        return Finding(quotes, problem=f"The quote does not hold {sought}.")
    if len({(value.amount, value.currency or value.unit, value.dates) for value in candidates}) > 1:
        return Finding(quotes, problem=f"The quote holds more than one {field.type}, and none was singled out.")
    value = candidates[0]
    if value.readings:
        return Finding(quotes, problem=f'"{value.text}" may be {" or ".join(value.readings)}.')
    if value.rival is not None:
        return Finding(quotes, problem="The words and the digits of the value disagree.")
    source = next(quote.source for quote, _, each in read if each is value)
    wanted = periods_named(f"{field.name.replace('_', ' ')}. {field.description or ''}")
    given = periods_of(source.text, value) or periods_named(" | ".join(window.headers(source, value.start)[0]))
    if field.type in ("money", "number") and wanted and given and wanted.isdisjoint(given):
        return Finding(quotes, problem=f'"{value.text}" is per {min(given)}, and the field is per {min(wanted)}.')
    return _if_sure(Quote(source, value.start, value.end), Finding(quotes, cell_value(field, value)))


def fits(field: ExtractField, value: Value) -> bool:
    """A bare number may be money whose currency is named elsewhere. "500 GB" is not."""
    return value.kind in _KINDS[field.type] and not (field.type == "money" and value.kind == "number" and value.unit)


def _values(field: ExtractField, quote: Quote, window: Window) -> Iterator[tuple[Value, Value]]:
    """Each value as it is written, and in the unit of its table. One that the quote cuts into is left out."""
    for value in mentions_within(quote.source.text, quote.start, quote.end):
        headers, caption = window.headers(quote.source, value.start)
        in_table = with_header(value, *headers)
        # A caption speaks of the table's amounts, and not of its headcounts.
        is_amount = field.type == "money" and not (headers and counts_things(headers[0]))
        if is_amount and (captioned := with_header(value, *headers, caption)).kind in _KINDS["money"]:
            in_table = captioned
        if is_amount and in_table.kind == "number" and in_table.unit is None:
            in_table = replace(with_european_thousands(replace(in_table, kind="money")), kind="number")
        yield value, with_accounting_sign(in_table, quote.source.text)


def _is_said(said: Sequence[Value], *readings: Value) -> bool:
    def matches(told: Value, value: Value) -> bool:
        if told.kind == "date":
            return not set(told.dates).isdisjoint(value.dates)
        same_unit = told.unit is None or (told.currency or told.unit) == (value.currency or value.unit)
        return told.amount is not None and told.amount == value.amount and same_unit

    return any(matches(told, value) for told in said for value in readings)


def cell_value(field: ExtractField, value: Value) -> CellValue:
    amount = value.amount or Decimal()
    if field.type == "money":
        return Money(amount=float(amount), currency=value.currency)
    if field.type == "number":
        return int(amount) if amount == amount.to_integral_value() else float(amount)
    return value.iso or duration_text(value)
