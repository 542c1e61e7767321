"""The prompts of /answer, from the wording in prompts.toml."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files

from dossier.answerer.checks.verdict import Verdict
from dossier.answerer.markup.tags import element, escape, sources_block
from dossier.api.answer import AnswerRequest, Claim, Exchange
from dossier.api.retrieve import Result

WORDING: Mapping[str, str] = {
    name: text.strip()
    for name, text in tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8")).items()
}
SYSTEM = WORDING["answer_system"]

HISTORY_EXCHANGES = 10
_EXCHANGE_CHARACTERS = 2_000


def question_prompt(request: AnswerRequest, sources: Mapping[int, Result], task: str = "") -> str:
    """The long part comes first: models answer better when the question follows the documents."""
    history = request.history and WORDING["history"].format(history=_history(request.history))
    parts = [sources_block(sources), instructions(request.instructions), history, element("question", request.query)]
    return "\n\n".join(part for part in (*parts, task) if part)


def instructions(text: str | None) -> str:
    return WORDING["instructions"].format(instructions=element("instructions", text)) if text else ""


def window_task(missing: str) -> str:
    return WORDING["window"].format(missing=element("missing", missing))


def continuation_task(missing: str, established: Sequence[Claim]) -> str:
    if not established:
        return ""
    lines = "\n".join(element("established", claim.text) for claim in established)
    return WORDING["continuation"].format(missing=element("missing", missing), established=lines)


def repair_prompt(failed: Sequence[Verdict]) -> str:
    entries = (
        escape(f"{number}. {verdict.statement.text}")
        + "".join(f"\n   {failure.problem}: {escape(failure.reason)}" for failure in verdict.failures)
        for number, verdict in enumerate(failed, 1)
    )
    return WORDING["repair"].format(failures="\n".join(entries))


def earlier_answer(exchange: Exchange) -> str:
    """Without its markers, whose numbers would be taken for those of the new sources."""
    return re.sub(r" ?\[\d+\]", "", exchange.answer[:_EXCHANGE_CHARACTERS])


def _history(history: Sequence[Exchange]) -> str:
    return "\n".join(
        element("earlier_question", exchange.question[:_EXCHANGE_CHARACTERS])
        + element("earlier_answer", earlier_answer(exchange))
        for exchange in history[-HISTORY_EXCHANGES:]
    )
