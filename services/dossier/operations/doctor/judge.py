"""Tries the judge on a dozen claims about an invented contract, in one call such as an answer makes."""

import asyncio
import tomllib
from importlib.resources import files

from dossier.answerer.answers.writer import SYSTEM
from dossier.answerer.checks.claims import check_claim
from dossier.answerer.checks.judge import Judge
from dossier.answerer.checks.verdict import Cite, Statement, Verdict
from dossier.answerer.evidence.conversation import Conversation
from dossier.answerer.evidence.sources import sources_block
from dossier.answerer.evidence.tags import element
from dossier.answerer.model import judge_model
from dossier.answerer.prompts import WORDING
from dossier.answerer.settings import ModelSettings
from dossier.api.retrieve import Result
from dossier.llm.metered import MeteredModel
from dossier.llm.model import Model
from dossier.operations.doctor.finding import Finding

TRIAL = tomllib.loads((files(__package__) / "judge_trial.toml").read_text(encoding="utf-8"))
_CHECK = "judge model"
_SLIPS = 1
_CURE = "Name a more capable model in DOSSIER_JUDGE_MODEL."


async def check_judge(settings: ModelSettings, timeout_s: float) -> list[Finding]:
    """Answers arrive without it, so a failure is a warning."""
    if settings.answer_model is None:
        return []
    if (model := judge_model(settings)) is None:
        return [Finding(_CHECK, "skipped", "DOSSIER_JUDGE_MODEL is off, so claims are unchecked and never green.")]
    try:
        verdicts = await _try(model, timeout_s)
    finally:
        await model.close()
    if unjudged := [verdict for verdict in verdicts if verdict.support == "unchecked"]:
        cause = unjudged[0].findings[0].message
        return [
            Finding(_CHECK, "warning", f"{model.name} left {len(unjudged)} of {len(verdicts)} claims open. {cause}")
        ]
    green = [verdict.support == "supported" for verdict in verdicts]
    wrong = [claim["true"] for claim, is_green in zip(TRIAL["claims"], green, strict=True) if claim["true"] != is_green]
    if all(green):
        return [Finding(_CHECK, "warning", f"{model.name} passes everything, false claims too. {_CURE}")]
    if len(wrong) > _SLIPS:
        errors = f"passed {wrong.count(False)} false and doubted {wrong.count(True)} true"
        return [Finding(_CHECK, "warning", f"Of {len(green)} claims, {model.name} {errors}. {_CURE}")]
    return [Finding(_CHECK, "ok", f"{model.name} judged {len(green) - len(wrong)} of {len(green)} claims rightly.")]


async def _try(model: Model, timeout_s: float) -> list[Verdict]:
    sources = {
        number: Result(**each, chunk_id=str(number), collection=None, version="1", start=0, end=len(each["text"]))
        for number, each in enumerate(TRIAL["sources"], 1)
    }
    claims = [check_claim(Statement(each["text"], (Cite(1, each["quote"]),)), sources) for each in TRIAL["claims"]]
    metered = MeteredModel(
        model, 10 * model.endpoint.max_output_tokens + 10_000, asyncio.get_running_loop().time() + timeout_s, 1
    )
    material = sources_block(sources), element("question", TRIAL["question"])
    conversation = Conversation(metered, SYSTEM, *material, cached=False)
    return await Judge(metered).rule(conversation, claims, WORDING["judge_claims"])
