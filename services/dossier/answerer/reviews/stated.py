"""Reads the value that a person typed into a cell."""

from dossier.answerer.extraction.candidates import TRUTH, cell_value, fits
from dossier.answerer.values import read_values
from dossier.answerer.values.units import with_european_thousands
from dossier.api.errors import InvalidError
from dossier.api.extract import CellValue, ExtractField

_EXAMPLES = {"number": "12.5", "money": "EUR 5,000", "date": "31 January 2026", "duration": "60 days"}


def stated_value(field: ExtractField, stated: str | float | bool) -> CellValue:
    text = str(stated).strip()
    if field.type == "number" and not isinstance(stated, str | bool):
        return stated
    if field.type == "text" and text:
        return text
    if field.type == "boolean" and text.casefold() in TRUTH:
        return TRUTH[text.casefold()]
    for option in field.options or []:
        if option.casefold() == text.casefold():
            return option
    if field.type in _EXAMPLES:
        match read_values(text):
            case [value] if value.readings:
                raise InvalidError(f"{text!r} may be {' or '.join(value.readings)}. Write one of those.")
            case [value] if fits(field, value) and value.rival is None:
                return cell_value(field, with_european_thousands(value))
    wanted = " or ".join(field.options or []) or {"boolean": "yes or no", "text": "some words"}.get(field.type)
    cure = wanted or f"one {field.type}, such as {_EXAMPLES[field.type]!r}"
    raise InvalidError(f"{text[:200]!r} is no value for {field.name}. Write {cure}.")
