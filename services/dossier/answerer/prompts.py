"""The wording in prompts.toml, and the parts that the prompts of answers and of cells share."""

import tomllib
from collections.abc import Iterable, Mapping
from importlib.resources import files

from dossier.answerer.evidence.sources import changes_of
from dossier.answerer.evidence.tags import element
from dossier.api.retrieve import Result


def read_wording(package: str) -> Mapping[str, str]:
    written = tomllib.loads((files(package) / "prompts.toml").read_text(encoding="utf-8"))
    return {name: text.strip() for name, text in written.items()}


WORDING = read_wording("dossier.answerer")


def on_changes(sources: Iterable[Result]) -> str:
    """Empty where nothing was changed, which spares most prompts these tokens."""
    return WORDING["changes"] if any(changes_of(one) or one.superseded_by or one.related for one in sources) else ""


def instructions(text: str | None) -> str:
    return WORDING["instructions"].format(instructions=element("instructions", text)) if text else ""


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
