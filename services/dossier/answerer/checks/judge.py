"""A second model settles what the checks left open. It sees one claim with its passages, in a fresh context."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dossier.answerer.checks.verdict import Doubt, Verdict, contradiction
from dossier.answerer.evidence.tags import element, sources_block, unescape
from dossier.answerer.prompts import WORDING
from dossier.api.errors import DependencyError
from dossier.messages.metered import CeilingError, MeteredModel
from dossier.messages.model import Message

_RULING = re.compile(r"<verdict>\s*+(supported|contradicted|doubtful)\s*+</verdict>", re.IGNORECASE)
_REASON = re.compile(r"<reason>([^<]{1,600})", re.IGNORECASE)


class Judge:
    def __init__(self, metered: MeteredModel, given: Sequence[str]) -> None:
        """`given` are the user's own words, which say what a claim refers to."""
        self._metered = metered
        self._given = given

    async def settle(self, verdict: Verdict, *, denied: bool) -> Verdict:
        """What code has proved stands, so a claim with such a doubt is not sent."""
        if not (verdict.doubts and all(doubt.arguable for doubt in verdict.doubts)):
            return verdict
        try:
            reply = await self._metered.ask(WORDING["judge_system"], [Message("user", self._case(verdict, denied))])
        except (CeilingError, DependencyError) as error:
            return _unsettled(verdict, error.detail)
        # The last, since a model may think aloud first.
        if not (reply.finished and (rulings := _RULING.findall(reply.text))):
            return _unsettled(verdict, "Its reply held no verdict.")
        reason = " ".join(unescape(" ".join(_REASON.findall(reply.text)[-1:])).split())
        settled = replace(verdict, doubts=())
        match rulings[-1].lower():
            case "supported":
                return settled
            case "contradicted":
                return settled.with_findings([contradiction("contradicted", reason or "Its source says otherwise.")])
        return settled.with_findings([Doubt("not_entailed", reason or "Its quotes do not clearly say this.")])

    def _case(self, verdict: Verdict, denied: bool) -> str:
        passages = list({quote.source.chunk_id: quote.source for quote in verdict.quotes}.values())
        claim = f"It is not the case that: {verdict.statement.text}" if denied else verdict.statement.text
        parties = {f"{party.name} is the {party.role}" for each in passages for party in each.parties if party.role}
        parts = [
            sources_block(dict(enumerate(passages, 1))),
            *(element("party", party) for party in sorted(parties)),
            *(element("user_said", text) for text in self._given[:2] if text),
            *(element("quote", quote.text) for quote in verdict.quotes),
            *(element("sum", f"{written} = {result}") for result, written in verdict.statement.sums),
            *(element("concern", doubt.reason) for doubt in verdict.doubts if not doubt.unchecked),
            element("claim", claim),
        ]
        return "\n\n".join(parts)


def _unsettled(verdict: Verdict, cause: str) -> Verdict:
    return verdict.with_findings([Doubt("judge_failed", f"The judge did not settle it. {cause}", unchecked=True)])
