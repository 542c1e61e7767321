"""The tags that the answer model reads and writes. Users' text is escaped on the way in, so it is never a tag."""

import json
import re
from collections.abc import Mapping
from html import unescape as _unescape_entity

from dossier.answerer import changes
from dossier.answerer.checks.statements import Cite
from dossier.api.facts import Change
from dossier.api.retrieve import Result

_ENTITY = r"&(?:amp|lt|gt|quot|apos|nbsp|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});"
# An ampersand that could not be read as an entity stays as it is: models copy "R&D" better than "R&amp;D".
_UNSAFE = re.compile(rf"[<>]|(?={_ENTITY})&")
_ESCAPES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_ATTRIBUTE = re.compile(r"""\b(\w++)\s*=\s*(?:["“”]([^"“”]*)["“”]|'([^']*)'|([^\s>/]+))""")
_METADATA_CHARACTERS = 1_000


def escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: _ESCAPES[match[0]], text)


def unescape(text: str) -> str:
    return re.sub(_ENTITY, lambda match: _unescape_entity(match[0]), text)


def element(tag: str, text: str, /, **attributes: object) -> str:
    written = "".join(f' {name}="{_attribute(value)}"' for name, value in attributes.items() if value not in (None, ""))
    return f"<{tag}{written}>{escape(text)}</{tag}>"


def sources_block(sources: Mapping[int, Result]) -> str:
    return "\n\n".join(source_element(number, source, sources) for number, source in sources.items())


def source_element(number: int, source: Result, others: Mapping[int, Result]) -> str:
    return element(
        "source",
        source.text,
        id=number,
        document=source.document_id,
        title=source.title,
        section=source.section,
        page=source.page,
        context=source.context,
        date=source.effective_date,
        parties="; ".join(f"{each.name} ({each.role})" if each.role else each.name for each in source.parties),
        changed="; ".join(_change_text(change, others) for change in changes.changes_of(source)),
        superseded_by=source.superseded_by and source.superseded_by.document_id,
        metadata=metadata_text(source),
    )


def _change_text(change: Change, sources: Mapping[int, Result]) -> str:
    numbers = (f"source {number}" for number, source in sources.items() if changes.holds(source, change))
    return changes.described(change, by=next(numbers, None))


def metadata_text(source: Result) -> str:
    """Bounded, since it is repeated for each passage of a document."""
    pairs = (
        f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for key, value in source.metadata.items()
    )
    return "; ".join(pair for pair in pairs if len(pair) <= _METADATA_CHARACTERS // 2)[:_METADATA_CHARACTERS]


def read_attributes(text: str) -> dict[str, str]:
    """The attributes of a tag that a model wrote, however it quoted them."""
    return {name.lower(): unescape("".join(values)) for name, *values in _ATTRIBUTE.findall(text)}


def read_cite(attributes: str, quote: str) -> Cite:
    """`source="2"`, `source=2`, `id='2'` and `source="[2]"` all name source 2."""
    return Cite(read_number(read_attributes(attributes).get("source") or attributes), quote.strip())


def read_number(text: str) -> int | None:
    match = re.search(r"\d{1,9}", text)
    return int(match[0]) if match else None


def _attribute(value: object) -> str:
    return escape(" ".join(str(value).split())).replace('"', "&quot;")
