"""The prompts of /answer, from the wording in prompts.toml."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from importlib.resources import files

from dossier.answerer.changes import changes_of
from dossier.answerer.checks.verdict import Verdict
from dossier.answerer.evidence.tags import element, escape, sources_block
from dossier.api.answer import AnswerRequest, Exchange
from dossier.api.retrieve import Result
from dossier.api.scope import ScopeTotals

WORDING: Mapping[str, str] = {
    name: text.strip()
    for name, text in tomllib.loads((files(__package__) / "prompts.toml").read_text(encoding="utf-8")).items()
}
SYSTEM = WORDING["answer_system"]

HISTORY_EXCHANGES = 10
_EXCHANGE_CHARACTERS = 2_000


def question_prompt(request: AnswerRequest, today: date, sources: Mapping[int, Result], task: str = "") -> str:
    """The long part comes first: models answer better when the question follows the documents."""
    history = request.history and WORDING["history"].format(history=_history(request.history))
    day = WORDING["as_of" if request.as_of else "today"].format(day=today)
    parts = [
        sources_block(sources),
        f"{day} {on_changes(sources.values())}".strip(),
        instructions(request.instructions),
    ]
    return "\n\n".join(part for part in (*parts, history, element("question", request.query), task) if part)


def on_changes(sources: Iterable[Result], wording: str = "changes") -> str:
    """Empty where nothing was changed, which spares most prompts these tokens."""
    return WORDING[wording] if any(changes_of(source) or source.superseded_by for source in sources) else ""


def instructions(text: str | None) -> str:
    return WORDING["instructions"].format(instructions=element("instructions", text)) if text else ""


def share_seen(passages: Sequence[Result], scope: ScopeTotals) -> str:
    if len(passages) >= scope.chunks:
        return WORDING["seen_whole"]
    documents = len({(passage.collection, passage.document_id) for passage in passages})
    seen = WORDING["seen_in_part"].format(passages=len(passages), documents=documents, scope=scope)
    return f"{seen} {WORDING['survey']}" if scope.documents > 1 else seen


def window_task(missing: str, draft: Sequence[Verdict]) -> str:
    task = WORDING["window"].format(missing=element("missing", missing))
    return f"{task}\n{WORDING['window_draft'].format(draft=_draft(draft))}" if draft else task


def rewrite_task(draft: Sequence[Verdict], all_was_read: bool) -> str:
    task = WORDING["after_full_read" if all_was_read else "after_partial_read"]
    return f"{task}\n{WORDING['rewrite'].format(draft=_draft(draft))}" if draft else task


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


def _draft(verdicts: Sequence[Verdict]) -> str:
    return element("draft", " ".join(verdict.statement.text for verdict in verdicts))


def _history(history: Sequence[Exchange]) -> str:
    return "\n".join(
        element("earlier_question", exchange.question[:_EXCHANGE_CHARACTERS])
        + element("earlier_answer", earlier_answer(exchange))
        for exchange in history[-HISTORY_EXCHANGES:]
    )
