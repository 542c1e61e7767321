"""Whether the quotes say what a claim says. The entailment model decides, and a judge what it leaves open."""

import asyncio
import logging
from collections.abc import Sequence

from dossier.answerer.checks.judge import Judge
from dossier.answerer.checks.readings import Reading, readings_of, spans_changes
from dossier.answerer.checks.threads import CHECKING
from dossier.answerer.checks.verdict import Doubt, Verdict, contradiction
from dossier.answerer.upstream import asking_retriever
from dossier.api.entail import LONGEST_TEXT, Entailment
from dossier.api.errors import DossierError
from dossier.api.retrieve import Result
from dossier.client import AsyncClient
from dossier.messages.metered import MeteredModel
from dossier.messages.model import MessagesModel

logger = logging.getLogger(__name__)

_ENTAILED, _CONTRADICTED = 0.6, 0.9
_DISPUTED = 0.3
"""A wider reading may supply what the quote leaves open. It may not drown what the quote says against the claim."""
_SHARE_OF_THE_TIME = 0.5
"""Of what the request has left. A slow check must leave time for the rest of the answer."""
_SHOWN = 300
_OBSTACLES = {
    "no_model": "The retriever has no entailment model",
    "language": "The entailment model does not read this language",
    "too_long": "Its quotes are too long for the entailment model",
    "failed": "The entailment model did not answer",
}


class Meaning:
    """For one request."""

    def __init__(
        self, retriever: AsyncClient, metered: MeteredModel, judge: MessagesModel | None, given: Sequence[str]
    ) -> None:
        """The judge spends from `metered`, which a local-only Scope never gets. `given` are the user's own words."""
        self._retriever = retriever
        self._deadline = metered.deadline
        self._given = given
        self._judge = judge and Judge(metered.beside(judge), given)
        self._known: dict[Reading, Entailment] = {}
        self._has_model = True

    async def check(self, verdict: Verdict, sources: Sequence[Result], *, denied: bool = False) -> Verdict:
        """For a claim that code has passed. With `denied`, the quotes must show that it is false."""
        readings = await CHECKING.run(lambda: readings_of(verdict, sources, self._given))
        # Quotes that disagree with each other seem to contradict whatever reports them.
        is_one_voice = not (verdict.statement.conflict or spans_changes(verdict, sources))
        results: list[Entailment] = []
        is_entailed = False
        for reading in readings:
            result = await self._read(reading)
            if denied:
                result = result.model_copy(
                    update={"entailment": result.contradiction, "contradiction": result.entailment}
                )
            is_disputed = is_one_voice and any(each.contradiction >= _DISPUTED for each in results)
            is_entailed = result.entailment >= _ENTAILED and not is_disputed
            results.append(result)
            if result.unchecked or is_entailed:
                break
            if is_one_voice and result.contradiction >= _CONTRADICTED:
                reason = f'Its source says otherwise: "{_shortened(reading[0])}"'
                return verdict.with_findings([contradiction("contradicted", reason, _shortened(reading[0]))])
        verdict = verdict if is_entailed else verdict.with_findings([_doubt(results[0])])
        return await self._judge.settle(verdict, denied=denied) if self._judge else verdict

    async def _read(self, reading: Reading) -> Entailment:
        if not self._has_model:
            return Entailment(unchecked="no_model")
        if max(map(len, reading)) > LONGEST_TEXT:
            return Entailment(unchecked="too_long")
        if reading not in self._known:
            now = asyncio.get_running_loop().time()
            try:
                async with asking_retriever(now + (self._deadline - now) * _SHARE_OF_THE_TIME):
                    response = await self._retriever.entail([{"premise": reading[0], "claim": reading[1]}])
            except DossierError as error:
                logger.warning("a claim's meaning was not checked", extra={"fields": {"code": error.code}})
                return Entailment(unchecked="failed")
            self._known[reading], self._has_model = response.results[0], response.model is not None
        return self._known[reading]


def _doubt(result: Entailment) -> Doubt:
    if obstacle := result.unchecked:
        reason = f"{_OBSTACLES.get(obstacle, _OBSTACLES['failed'])}, so its meaning was not checked."
        return Doubt("meaning_unchecked", reason, arguable=True, unchecked=True)
    return Doubt("not_entailed", "Its quotes do not clearly say this.", arguable=True)


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN].rpartition(' ')[0]} …"
