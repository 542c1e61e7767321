"""An episode's exchanges, joined into as few sequences as keep each reply behind the very prompt that it had."""

from collections.abc import Iterable
from dataclasses import dataclass

from dossier.retriever.agent.episode import Exchange


@dataclass(frozen=True)
class Part:
    tokens: list[int]
    own: list[bool]
    """Which of the tokens the model wrote. Loss falls on those alone."""


def split(exchanges: Iterable[Exchange]) -> list[Part]:
    """A new part begins where a prompt does not go on from the last reply.

    A prune does that. So does the reminder of the soft budget, which the next prompt leaves out, and a sampled call
    that the history spells in another way.
    """
    parts: list[Part] = []
    for exchange in exchanges:
        continues = parts and exchange.prompt[: len(parts[-1].tokens)] == parts[-1].tokens
        own = parts.pop().own if continues else []
        own = own + [False] * (len(exchange.prompt) - len(own)) + [True] * len(exchange.reply)
        parts.append(Part(exchange.prompt + exchange.reply, own))
    return parts
