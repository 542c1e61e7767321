"""The answer model's answer: a draft from the search's results, and a full read where that is not enough.

What a full read finds may overturn any sentence of the draft, so the answer is then written anew.
"""

from collections.abc import Iterable
from dataclasses import replace

from dossier.answerer import prompts
from dossier.answerer.answers.assignment import Assignment
from dossier.answerer.answers.drafting import Draft, Drafter
from dossier.answerer.answers.ending import Ending
from dossier.answerer.answers.full_read import Findings, FullRead
from dossier.answerer.answers.surveys import is_survey
from dossier.answerer.checks.verdict import Doubt, Verdict
from dossier.answerer.evidence.sources import place
from dossier.api.errors import DependencyError
from dossier.api.facts import AMENDMENT_UNPLACED
from dossier.messages.metered import CeilingError

_UNWEIGHED = Doubt("findings_not_combined", "Passages that may overturn it were found, and not weighed against it.")


async def write_with_model(assignment: Assignment) -> Ending:
    """Raises only where the first draft can't be had. After that there is always something to return."""
    question, results, scope = assignment.request.query, assignment.retrieval.results, assignment.retrieval.scope
    if not scope.chunks:
        return Ending(0)
    draft = await Drafter(assignment).write(results, revisable=True) if results else Draft((), question)
    survey = scope.documents > 1 and len(draft.read) < scope.chunks and (draft.survey or is_survey(question))
    if not (draft.finished and (draft.missing or survey or _may_be_amended(assignment, draft))):
        _add(assignment, draft.unsent)
        return Ending(len(draft.read), draft.missing, draft.finished)

    sought = draft.missing if draft.missing and not survey else question
    findings = await FullRead(assignment).look_for(prompts.window_task(sought, draft.unsent), draft.read)
    chunks_read = len(set(map(place, (*draft.read, *findings.read))))
    if not _adds_anything(draft, findings):
        _add(assignment, draft.unsent)
        exhaustive = findings.complete and not draft.dropped_a_quote
        return Ending(chunks_read, draft.missing, exhaustive=exhaustive, uncovered=survey and not findings.complete)
    final = await _rewrite(assignment, draft, findings, sought)
    _add(assignment, final.unsent)
    covered = findings.complete and set(map(place, findings.leads)) <= set(map(place, final.read))
    return Ending(chunks_read, final.missing, final.finished, uncovered=survey and not covered)


def _may_be_amended(assignment: Assignment, draft: Draft) -> bool:
    """Nothing marks what an amendment changes where it names no clause, so it is read if that can be afforded."""
    unplaced = any(warning.code == AMENDMENT_UNPLACED for warning in assignment.retrieval.warnings)
    return unplaced and assignment.can_read_beyond(draft.read)


def _adds_anything(draft: Draft, findings: Findings) -> bool:
    """A window may find again what the draft has cited already."""
    cited = {quote.place for verdict in draft.unsent for quote in verdict.quotes}
    quotes = [quote for verdict in findings.verdicts for quote in verdict.quotes]
    repeated = {place(quote.source) for quote in quotes if quote.place in cited}
    repeated -= {place(quote.source) for quote in quotes if quote.place not in cited}
    return any(place(lead) not in repeated for lead in findings.leads)


async def _rewrite(assignment: Assignment, draft: Draft, findings: Findings, sought: str) -> Draft:
    composition = assignment.composition
    cited = {place(quote.source) for verdict in draft.unsent for quote in verdict.quotes}
    # Under a low ceiling the last are left out.
    in_order = (*findings.leads, *sorted(draft.read, key=lambda passage: place(passage) not in cited))
    sources = list({place(passage): passage for passage in in_order}.values())
    try:
        final = await Drafter(assignment).write(sources, prompts.rewrite_task(draft.unsent, findings.complete))
    except (CeilingError, DependencyError) as error:
        composition.warn(_UNWEIGHED.code, f"The findings of the full read stand unedited. {error.detail}")
        if composition.claims:  # The model broke off, and what it had written is out.
            return Draft((), None, finished=False)
        return Draft((), sought, unsent=findings.verdicts or _unweighed(draft.unsent))
    if composition.claims or final.unsent:
        return final
    composition.warn("full_read_inconclusive", "The full read met passages that may bear on what is missing.")
    return Draft(final.read, sought, final.finished, unsent=_unweighed(draft.unsent))


def _unweighed(verdicts: Iterable[Verdict]) -> tuple[Verdict, ...]:
    return tuple(replace(verdict, doubts=(*verdict.doubts, _UNWEIGHED)) for verdict in verdicts)


def _add(assignment: Assignment, verdicts: Iterable[Verdict]) -> None:
    for verdict in verdicts:
        assignment.composition.add(verdict)
