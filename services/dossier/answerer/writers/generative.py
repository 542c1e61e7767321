"""The answer model's answer: a draft from the search's results, then a full read for whatever is missing."""

from dossier.answerer import prompts
from dossier.answerer.passages import place
from dossier.answerer.writers.assignment import Assignment
from dossier.answerer.writers.drafting import Draft, Drafter
from dossier.answerer.writers.ending import Ending
from dossier.answerer.writers.full_read import Findings, FullRead
from dossier.api.errors import DependencyError
from dossier.messages.metered import CeilingError


async def write_with_model(assignment: Assignment) -> Ending:
    """Raises only where the first draft can't be had. After that there is always something to return."""
    results = assignment.retrieval.results
    draft = await Drafter(assignment).write(results) if results else Draft((), assignment.request.query)
    if not (draft.missing and draft.finished and assignment.retrieval.scope.chunks):
        return Ending(len(draft.read), draft.missing if results else None, draft.finished)

    findings = await FullRead(assignment).look_for(draft.missing, draft.read)
    chunks_read = len(set(map(place, (*draft.read, *findings.read))))
    if not _adds_anything(assignment, findings):
        return Ending(chunks_read, draft.missing, exhaustive=findings.complete and not draft.dropped_a_quote)
    second = await _continue(assignment, draft, draft.missing, findings)
    return Ending(chunks_read, second.missing, second.finished)


def _adds_anything(assignment: Assignment, findings: Findings) -> bool:
    """A window may find again what the draft has cited already."""
    quotes = [quote for verdict in findings.verdicts for quote in verdict.quotes]
    repeated = {place(quote.source) for quote in quotes if assignment.composition.cites(quote)}
    repeated -= {place(quote.source) for quote in quotes if not assignment.composition.cites(quote)}
    return any(place(lead) not in repeated for lead in findings.leads)


async def _continue(assignment: Assignment, first: Draft, missing: str, findings: Findings) -> Draft:
    composition = assignment.composition
    sources = list({place(passage): passage for passage in (*findings.leads, *first.read)}.values())
    known = len(composition.claims)
    try:
        second = await Drafter(assignment).write(sources, prompts.continuation_task(missing, composition.claims))
    except (CeilingError, DependencyError) as error:
        composition.warn("findings_not_combined", f"The findings of the full read stand unedited. {error.detail}")
        for verdict in findings.verdicts:
            composition.add(verdict)
        return first
    if len(composition.claims) > known:
        return second
    composition.warn("full_read_inconclusive", "The full read met passages that may bear on what is missing.")
    return Draft(second.read, missing, second.finished)
