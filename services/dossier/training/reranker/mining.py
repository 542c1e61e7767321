"""Training examples from the real search: a gold chunk, and the wrong ones that the search puts beside it."""

import math
import random
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from dossier.evaluation.tasks import Task
from dossier.retriever.search.hybrid import Hit, SearchOptions
from dossier.training.workbench import Workbench

_CANDIDATES = 50
_MOST_GOLD = 2
"""Of one question, so that a question with many clauses doesn't outweigh the rest."""


@dataclass(frozen=True)
class Example:
    query: str
    passages: list[str]
    """As the reranker reads them. The first is the right one."""
    label: list[float]
    """Each passage's score from the first stage."""


async def mine(
    task: Task, workbench: Workbench, negatives: int, held_out: Set[str], chance: random.Random
) -> list[Example]:
    """None where the first stage finds no gold, since no reranker could then help."""
    key, session = workbench.answer_key(task), await workbench.session(task)
    hits = await session.search(task.text, set(), _CANDIDATES, SearchOptions(rerank=False))
    hits = [hit for hit in hits if hit.chunk.document_id not in held_out]
    right = [hit for hit in hits if key.is_relevant(hit.chunk)][:_MOST_GOLD]
    wrong = [hit for hit in hits if not key.is_relevant(hit.chunk)][: max(session.depth, negatives)]
    examples = []
    for group in ([hit, *rivals(wrong, negatives, chance)] for hit in right if wrong):
        query, passages = await session.reading(task.text, [hit.chunk for hit in group])
        examples.append(Example(query, passages, [hit.score for hit in group]))
    return examples


def rivals(wrong: Sequence[Hit], count: int, chance: random.Random) -> list[Hit]:
    """Half are the best of `wrong`. The others are drawn from the rest, with scores raised to stand for all of it.

    Shown only the best, a model would learn to favour whatever the first stage ranks low.
    """
    best, rest = wrong[: count // 2], wrong[count // 2 :]
    drawn = chance.sample(rest, min(count - len(best), len(rest)))
    return [*best, *(replace(hit, score=hit.score + math.log(len(rest) / len(drawn))) for hit in drawn)]
