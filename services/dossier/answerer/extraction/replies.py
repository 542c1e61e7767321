"""Ask the model for every field of one window, with one round to repair what failed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dossier.answerer import prompts
from dossier.answerer.checks.claims import CHECKING
from dossier.answerer.checks.judge import Judge
from dossier.answerer.evidence.conversation import Conversation
from dossier.answerer.evidence.tags import element
from dossier.answerer.extraction.choices import check_choice
from dossier.answerer.extraction.grouping import RowDocuments
from dossier.answerer.extraction.in_force import Timeline
from dossier.answerer.extraction.pointers import Pointer, read_pointers
from dossier.answerer.extraction.typed import Finding, read_finding
from dossier.answerer.extraction.window import Window
from dossier.api.errors import DependencyError
from dossier.api.extract import ExtractField, ExtractRequest
from dossier.messages.metered import CeilingError, MeteredModel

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
    window: Window, row: RowDocuments, request: ExtractRequest, metered: MeteredModel, judge: Judge
) -> Verdicts:
    sources = list(window.sources.values())
    material = prompts.paragraphs(window.prompt(), prompts.on_changes(sources, "extract_changes"))
    conversation = Conversation(metered, SYSTEM, material)
    try:
        reply = await conversation.ask(task(request))
    except (CeilingError, DependencyError) as error:
        return Verdicts({}, error.detail)
    # Even its whole tags can't be used: the rest might have held a passage that disagrees.
    if not reply.finished:
        return Verdicts({}, f"The answer model's reply ended early ({reply.stop_reason or 'no reason given'}).")
    first = await _read(reply.text, request.fields, window)
    problems = {field.name: _problems(first, Timeline(field, row, sources)) for field in request.fields}
    failed = [field for field in request.fields if problems[field.name]]
    if not (failed and reply.text.strip()):
        return first
    try:
        failures = {field.name: [problems[field.name]] for field in failed}
        second = await _read(await conversation.repair(failures, prompts.WORDING["repair_cells"]), failed, window)
    except (CeilingError, DependencyError):
        return first
    findings = dict(first.findings)
    for name, again in second.findings.items():
        # A model that pointed at something and then takes it back has not shown that it is absent.
        if again or name not in findings:
            findings[name] = [*(finding for finding in findings.get(name, ()) if not finding.problem), *again]
    return Verdicts(findings)


async def _read(reply: str, fields: Sequence[ExtractField], window: Window) -> Verdicts:
    pointers = read_pointers(reply, [field.name for field in fields])
    given = [field for field in fields if field.name in pointers]
    return Verdicts({field.name: await _checked(field, pointers[field.name], window) for field in given})


async def _checked(field: ExtractField, pointers: Sequence[Pointer], window: Window) -> list[Finding]:
    return await CHECKING.run(lambda: [check_choice(field, read_finding(field, each, window)) for each in pointers])


def _problems(verdicts: Verdicts, timeline: Timeline) -> str:
    if (findings := verdicts.findings.get(timeline.wanted.name)) is None:
        return "It has no field tag."
    return " ".join(finding.problem for finding in timeline.settle(findings).current if finding.problem)
