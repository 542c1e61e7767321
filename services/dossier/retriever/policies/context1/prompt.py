"""The wording that Context-1 reads: the packaged file, with an operator's own laid over it."""

import hashlib
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError, model_validator

from dossier.api.base import Input
from dossier.api.errors import UnavailableError
from dossier.retriever.policies.quoting import quoted_query

BATCH = "multi_tool_use"
PARAMETERS = {
    "search_corpus": "query",
    "grep_corpus": "pattern",
    "read_document": "doc_id",
    BATCH: "tool_calls",
    "prune_chunks": "chunk_ids",
}
"""Each tool's one parameter. Names and order are those that the model was trained on."""


class ToolWording(Input):
    description: str
    parameters: dict[str, str] = {}


class BudgetWording(Input):
    soft: str
    hard: str
    usage: str


class Prompt(Input):
    task: str
    more_matches: str
    budget: BudgetWording
    tools: dict[str, ToolWording]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if "{query}" not in self.task:
            raise ValueError("`task` must hold {query}, where the query goes")
        for name, tool in self.tools.items():
            if name not in PARAMETERS:
                raise ValueError(f"there is no tool {name!r}; the tools are {', '.join(PARAMETERS)}")
            if set(tool.parameters) - {PARAMETERS[name]}:
                raise ValueError(f"the only parameter of {name} is {PARAMETERS[name]}")
        return self

    @property
    def version(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    def task_for(self, query: str) -> str:
        return self.task.replace("{query}", quoted_query(query))


def load_prompt(path: Path | None) -> Prompt:
    wording = tomllib.loads(files(__package__).joinpath("prompt.toml").read_text("utf-8"))
    try:
        own = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        return Prompt.model_validate(_overlay(wording, own))
    except ValidationError as error:
        cause = "; ".join(" ".join([".".join(map(str, each["loc"])), each["msg"]]).strip() for each in error.errors())
    except (OSError, ValueError) as error:
        cause = str(error)
    raise UnavailableError(
        f"The prompt file {path} can't be used: {cause}. Mend it (TOML, in UTF-8), or unset DOSSIER_PROMPT_FILE.",
        code="prompt_unreadable",
    )


def _overlay(packaged: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """`own`, with whatever it leaves out taken from `packaged`."""
    tables = {name: packaged[name] | own[name] for name in ("budget", "tools") if isinstance(own.get(name), dict)}
    return packaged | own | tables
