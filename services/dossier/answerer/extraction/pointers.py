"""Read the model's reply: for each field, where it says that the value stands."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dossier.answerer.checks.statements import Cite
from dossier.answerer.evidence.tags import read_attributes, read_cite, unescape
from dossier.answerer.values import read_values

_FLAGS = re.IGNORECASE | re.DOTALL
_THINKING = re.compile(r"<think(?:ing)?>.*?(?:</think(?:ing)?>|\Z)", _FLAGS)
_FIELD = re.compile(r"<field\b([^<>]*)>(.*?)(?:</field>|(?=<field\b)|\Z)", _FLAGS)
_CITE = re.compile(r"<cite\b([^<>]*)>(.*?)(?:</cite>|(?=<cite\b)|\Z)", _FLAGS)
_CELL = re.compile(r"""<cell\b((?:"[^"]*"|[^<>"])*)>""", _FLAGS)
_NOT_FOUND = re.compile(r"<not[_-]?found\b[^<>]*>(?:[^<]*</not[_-]?found>)?", _FLAGS)
_WRAPPED = re.compile(r'^["“*]{1,8}([^"“”*]*)["”*]{1,8}$')
_ANY_TAG = re.compile(r"</?[a-z_]+\b[^<>]*>", _FLAGS)


@dataclass(frozen=True)
class Pointer:
    stated: str
    """The value in the model's words. It only chooses among the values that the quotes hold."""
    cites: tuple[Cite, ...]
    cells: tuple[Mapping[str, str], ...]


def read_pointers(reply: str, names: Sequence[str]) -> dict[str, list[Pointer]]:
    """A field that was not found has an empty list, and one that the model passed over has no entry."""
    reply = _THINKING.sub("", reply)
    parts = [(read_attributes(attributes).get("name", ""), inside) for attributes, inside in _FIELD.findall(reply)]
    # Beside other words, a not_found tag may be about only one of the fields.
    if not parts and (len(names) == 1 or _NOT_FOUND.fullmatch(reply.strip())):
        parts = [(name, reply) for name in names]
    by_spelling = {name.casefold(): name for name in names} | {name: name for name in names}
    found: dict[str, list[Pointer]] = {}
    for written, inside in parts:
        if (name := by_spelling.get(written) or by_spelling.get(written.casefold())) and inside.strip():
            found.setdefault(name, []).extend(_pointers(inside))
    return found


def _pointers(inside: str) -> list[Pointer]:
    cites = tuple(read_cite(attributes, quote) for attributes, quote in _CITE.findall(inside))
    cells = tuple(map(read_attributes, _CELL.findall(inside)))
    stated = _ANY_TAG.sub("", _CELL.sub("", _NOT_FOUND.sub("", _CITE.sub("", inside))))
    if _NOT_FOUND.search(inside) and not (cites or cells or read_values(stated)):
        return []
    return [Pointer(_WRAPPED.sub(r"\1", unescape(stated).strip()), cites, cells)]
