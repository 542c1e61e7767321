"""Ask the model for every field of one window, with one round to repair what failed."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dossier.answerer import prompts
from dossier.answerer.checks.meaning import Meaning
from dossier.answerer.checks.threads import CHECKING
from dossier.answerer.evidence.tags import element, escape
from dossier.answerer.extraction.choices import check_choice
from dossier.answerer.extraction.grouping import RowDocuments
from dossier.answerer.extraction.in_force import Timeline
from dossier.answerer.extraction.pointers import Pointer, read_pointers
from dossier.answerer.extraction.typed import Finding, read_finding
from dossier.answerer.extraction.window import Window
from dossier.api.errors import DependencyError
from dossier.api.extract import ExtractField, ExtractRequest
from dossier.messages.metered import CeilingError, MeteredModel
from dossier.messages.model import Message

SYSTEM = prompts.WORDING["extract_system"]
_PASSED_OVER = "The answer model gave no verdict on it."


@dataclass(frozen=True)
class Verdicts:
    findings: Mapping[str, Sequence[Finding]]
    """By field. An empty list is the model's word that the window doesn't give it."""
    failure: str = _PASSED_OVER
    """Why any other field has no entry."""


def task(request: ExtractRequest) -> str:
    fields = "\n".join(
        element(
            "wanted", field.description or "", name=field.name, type=field.type, options=" | ".join(field.options or [])
        )
        for field in request.fields
    )
    return f"{prompts.instructions(request.instructions)}\n\n{fields}".strip()


async def read_window(
    window: Window, row: RowDocuments, request: ExtractRequest, metered: MeteredModel, meaning: Meaning
) -> Verdicts:
    sources = list(window.sources.values())
    parts = window.prompt(), prompts.on_changes(sources, "extract_changes"), task(request)
    conversation = [Message("user", "\n\n".join(filter(None, parts)))]
    first, reply = await _ask(conversation, request.fields, window, metered, meaning)
    problems = {field.name: _problems(first, Timeline(field, row, sources)) for field in request.fields}
    failed = [field for field in request.fields if problems[field.name]]
    if not (failed and reply):
        return first
    failures = "\n".join(escape(f"{field.name}: {problems[field.name]}") for field in failed)
    conversation += [
        Message("assistant", reply),
        Message("user", prompts.WORDING["extract_repair"].format(failures=failures)),
    ]
    second, _ = await _ask(conversation, failed, window, metered, meaning)
    findings = dict(first.findings)
    for name, again in second.findings.items():
        # A model that pointed at something and then takes it back has not shown that it is absent.
        if again or name not in findings:
            findings[name] = [*(finding for finding in findings.get(name, ()) if not finding.problem), *again]
    return Verdicts(findings)


async def _ask(
    conversation: Sequence[Message],
    fields: Sequence[ExtractField],
    window: Window,
    metered: MeteredModel,
    meaning: Meaning,
) -> tuple[Verdicts, str]:
    try:
        reply = await metered.ask(SYSTEM, conversation)
    except (CeilingError, DependencyError) as error:
        return Verdicts({}, error.detail), ""
    # Even its whole tags can't be used: the rest might have held a passage that disagrees.
    if not reply.finished:
        return Verdicts({}, f"The answer model's reply ended early ({reply.stop_reason or 'no reason given'})."), ""
    pointers = read_pointers(reply.text, [field.name for field in fields])
    given = [field for field in fields if field.name in pointers]
    findings = await asyncio.gather(*(_checked(field, pointers[field.name], window, meaning) for field in given))
    return Verdicts({field.name: each for field, each in zip(given, findings, strict=True)}), reply.text.strip()


async def _checked(field: ExtractField, pointers: Sequence[Pointer], window: Window, meaning: Meaning) -> list[Finding]:
    findings = await CHECKING.run(lambda: [read_finding(field, pointer, window) for pointer in pointers])
    return [await check_choice(field, finding, list(window.sources.values()), meaning) for finding in findings]


def _problems(verdicts: Verdicts, timeline: Timeline) -> str:
    if (findings := verdicts.findings.get(timeline.wanted.name)) is None:
        return "It has no field tag."
    return " ".join(finding.problem for finding in timeline.settle(findings).current if finding.problem)
