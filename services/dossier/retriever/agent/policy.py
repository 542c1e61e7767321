"""What the loop asks of whoever chooses the next action."""

from typing import Protocol

from dossier.api.retrieve import StopReason
from dossier.retriever.agent.actions import Action
from dossier.retriever.agent.episode import Episode


class Policy(Protocol):
    """One instance serves one episode, so it may keep state between turns."""

    async def act(self, episode: Episode) -> Action:
        """Choose from `episode.turns`. The loop cancels this at the deadline, and ranks what was seen."""


class GaveUpError(Exception):
    """A policy can neither call a tool nor conclude. The loop ranks what was seen, and stops for `reason`."""

    def __init__(self, reason: StopReason) -> None:
        super().__init__(reason)
        self.reason: StopReason = reason
