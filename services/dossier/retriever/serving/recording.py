"""An episode that has ended, as the recording that training renders again."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import takewhile
from operator import eq

from dossier.api.recordings import (
    RecordedCall,
    RecordedChunk,
    RecordedCompletion,
    RecordedPick,
    RecordedTurn,
    Recording,
)
from dossier.retriever.agent.actions import Mistake
from dossier.retriever.agent.episode import Episode, Exchange, Outcome
from dossier.retriever.agent.loop import Ending
from dossier.retriever.policies.aliases import Aliases


def record_episode(episode: Episode, ending: Ending, day: date) -> Recording:
    aliases = Aliases(episode.document_numbers)
    chunks = episode.seen | {pick.chunk.id: pick.chunk for pick in ending.picks or ()}
    short_ids = {name: aliases.of(chunk) for name, chunk in chunks.items()}
    return Recording(
        rollout=episode.rollout,
        query=episode.query,
        day=day,
        stop_reason=ending.stop_reason,
        chunks=[
            RecordedChunk(
                short_id=short_ids[name],
                **{field: getattr(chunk, field) for field in RecordedChunk.model_fields if field != "short_id"},
            )
            for name, chunk in chunks.items()
        ],
        turns=[
            RecordedTurn(reasoning=turn.reasoning, calls=[_call(outcome, short_ids) for outcome in turn.outcomes])
            for turn in episode.turns
        ],
        closing_reasoning=ending.reasoning,
        picks=[
            RecordedPick(short_id=short_ids[pick.chunk.id], justification=pick.justification)
            for pick in ending.picks or ()
        ],
        completions=list(_completions(episode.exchanges)),
    )


def _call(outcome: Outcome, short_ids: dict[str, str]) -> RecordedCall:
    return RecordedCall(
        tool=outcome.call.tool,
        arguments=outcome.call.arguments,
        valid=not isinstance(outcome.call, Mistake),
        chunks=[short_ids[chunk.id] for chunk in outcome.chunks],
        pruned=[short_ids[name] for name in outcome.pruned],
        found=outcome.found,
        error=outcome.error,
    )


def _completions(exchanges: Sequence[Exchange]) -> Iterator[RecordedCompletion]:
    before: list[int] = []
    for exchange in exchanges:
        reused = sum(takewhile(bool, map(eq, before, exchange.prompt)))
        yield RecordedCompletion(reused=reused, prompt=exchange.prompt[reused:], sampled=exchange.reply)
        before = exchange.prompt
