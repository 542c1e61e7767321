"""Checks the names of the `DOSSIER_*` variables, since a misspelt one would silently leave its default in force."""

import os
import re
from difflib import SequenceMatcher, get_close_matches
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

from dotenv.parser import parse_stream

from dossier.api.errors import InvalidError
from dossier.web.settings import Settings

PREFIX = "DOSSIER_"
RETIRED = frozenset({"ENTAILMENT_MODEL", "ENTAILMENT_LANGUAGES"})

_NEARLY = 0.8
# For a service named `dossier` or `dossier-retriever`, Kubernetes sets such variables in every pod.
_OF_A_SERVICE = re.compile(r"(?:^|_)(?:SERVICE_HOST|SERVICE_PORT(?:_\w+)?|PORT(?:_\d+_\w+)?)$")
# Other programs have a LOG_LEVEL or an API_KEY too. This name is ours even without the prefix, and a slip in it leaks.
_GUARDS_PRIVACY = re.compile(r"^(?:DOSSIER)?LOCAL.?ONLY.?COLLECTIONS?$")


def check_variables() -> list[str]:
    """Refuses a name that is nearly a setting's, and returns a note for each other one that Dossier doesn't read."""
    # Both services' names, since they share one `.env`, and the answerer can't import the retriever's settings.
    known = files("dossier.web").joinpath("variables.txt").read_text().split()
    notes = []
    for name in sorted({name.upper() for name, value in (_dotenv() | os.environ).items() if value}):
        first, _, rest = name.replace("-", "_").replace(".", "_").partition("_")
        ours = name.startswith(PREFIX)
        if ours and name.removeprefix(PREFIX) in known:
            continue
        if _GUARDS_PRIVACY.search(name) and not ours:
            rest = "LOCAL_ONLY_COLLECTIONS"
        elif SequenceMatcher(a=first, b="DOSSIER").ratio() < _NEARLY:
            continue
        if rest in RETIRED:
            notes.append(f"{name} is no longer a setting. Remove it.")
        elif meant := _nearest(rest, known):
            raise InvalidError(f"{name} is not a setting. Did you mean {PREFIX}{meant}? Correct it, or remove it.")
        elif ours and not rest.startswith("TEST_"):
            notes.append(f"{name} is not a setting, and is ignored.")
    return notes


def _nearest(name: str, known: list[str]) -> str | None:
    """One that is spelt much alike, or that has all of its words, joined or not."""
    if _OF_A_SERVICE.search(name):
        return None
    words = set(name.split("_"))
    fuller = [each for each in known if (len(words) > 1 and words <= set(each.split("_"))) or name in _joined(each)]
    meant = next(iter(get_close_matches(name, known, 1, _NEARLY) or fuller), None)
    # People keep their keys as DOSSIER_HR_API_KEY and the like, and one that is not sent is refused loudly.
    return None if meant == "API_KEY" and words > {"API", "KEY"} else meant


def _joined(name: str) -> set[str]:
    return {first + second for first, second in pairwise(name.split("_"))}


def _dotenv() -> dict[str, str | None]:
    """A line that can't be parsed is an error here. The settings would skip it."""
    name = Settings.model_config.get("env_file")
    if not isinstance(name, str) or not Path(name).is_file():
        return {}
    try:
        with Path(name).open(encoding=Settings.model_config["env_file_encoding"]) as file:
            lines = list(parse_stream(file))
    except UnicodeError:
        raise InvalidError(f"{name} is not UTF-8. Save it as that.") from None
    for line in lines:
        if line.error and (found := re.search(rf"(?i){PREFIX}\w+", line.original.string)):
            raise InvalidError(f"In {name}, the line with {found[0]} can't be read. Write NAME=value, or NAME='value'.")
    return {line.key: line.value for line in lines if line.key}
