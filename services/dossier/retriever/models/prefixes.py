"""The words that an embedder was trained to see before a query and before a passage."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

_CONFIG = "config_sentence_transformers.json"


@dataclass(frozen=True)
class Prefixes:
    query: str = ""
    passage: str = ""


_E5 = Prefixes("query: ", "passage: ")
# These families need prefixes, and say so only in the prose of their model cards.
_BY_NAME = {
    r"(?<![a-z0-9])e5-(small|base|large)(?!-instruct)": _E5,
    r"bge-(small|base|large)-en": Prefixes("Represent this sentence for searching relevant passages: "),
    r"nomic-embed-text": Prefixes("search_query: ", "search_document: "),
}
# The default model is known by its weights too, since it may be copied to a folder of any name.
_BY_FINGERPRINT = {"6b2ff97bfdb533c2": _E5}


def find_prefixes(name: str, folder: Path, fingerprint: str = "") -> Prefixes:
    """Those that the model in `folder` declares, or else those of its family."""
    prompts = _read_config(folder).get("prompts") or {}
    declared = Prefixes(prompts.get("query") or "", prompts.get("document") or prompts.get("passage") or "")
    if declared != Prefixes():
        return declared
    named = (prefixes for pattern, prefixes in _BY_NAME.items() if re.search(pattern, name.lower()))
    return _BY_FINGERPRINT.get(fingerprint) or next(named, declared)


def record_prefixes(name: str, folder: Path) -> None:
    """Declares the prefixes in the folder, so that they don't depend on what it is called."""
    prefixes = find_prefixes(name, folder)
    if prefixes != Prefixes():
        config = _read_config(folder)
        config["prompts"] = (config.get("prompts") or {}) | {"query": prefixes.query, "document": prefixes.passage}
        (folder / _CONFIG).write_text(json.dumps(config, indent=2))


def _read_config(folder: Path) -> dict[str, dict[str, str]]:
    path = folder / _CONFIG
    return dict(json.loads(path.read_bytes())) if path.exists() else {}
