"""Whether the quotes say what a claim says."""

from collections.abc import Sequence

from dossier.answerer.checks.judge import Judge
from dossier.answerer.checks.verdict import Doubt, Verdict
from dossier.api.retrieve import Result
from dossier.client import AsyncClient
from dossier.messages.metered import MeteredModel
from dossier.messages.model import MessagesModel

_UNCHECKED = Doubt("meaning_unchecked", "Its meaning was not checked.", arguable=True, unchecked=True)


class Meaning:
    def __init__(
        self, retriever: AsyncClient, metered: MeteredModel, judge: MessagesModel | None, given: Sequence[str]
    ) -> None:
        self._judge = judge and Judge(metered.beside(judge), given)

    async def check(self, verdict: Verdict, sources: Sequence[Result], *, denied: bool = False) -> Verdict:
        verdict = verdict.with_findings([_UNCHECKED])
        return await self._judge.settle(verdict, denied=denied) if self._judge else verdict
