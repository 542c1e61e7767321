"""Makes one ranking out of several."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item", bound=Hashable)


def fuse(rankings: Iterable[Iterable[Item]], k: int = 60) -> list[Item]:
    """Reciprocal rank fusion, best first. Of two that tie, the one met first comes first."""
    scores: dict[Item, float] = defaultdict(float)
    for ranking in rankings:
        for rank, item in enumerate(ranking, start=1):
            scores[item] += 1 / (k + rank)
    return sorted(scores, key=lambda item: -scores[item])
