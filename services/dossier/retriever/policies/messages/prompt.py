"""The wording and the tools that the model is given."""

import hashlib
import tomllib
from importlib.resources import files

from dossier.api.base import Input
from dossier.llm.prompt import Tool
from dossier.retriever.policies.quoting import quoted_query

CONCLUDE = "conclude"


class Wording(Input):
    system: str
    task: str
    soft: str
    hard: str
    closing: str
    no_action: str
    cut_off: str
    tools: list[Tool]

    @property
    def version(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    @property
    def tool_names(self) -> list[str]:
        return [tool.name for tool in self.tools]

    def task_for(self, query: str, documents: int, top_k: int) -> str:
        return self.task.format(query=quoted_query(query), documents=documents, top_k=top_k)


PROMPT = Wording.model_validate(tomllib.loads(files(__package__).joinpath("prompt.toml").read_text("utf-8")))
