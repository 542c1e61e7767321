"""How well one ranked list of chunks finds a question's gold."""

import math
from collections.abc import Sequence

from dossier.evaluation.gold import AnswerKey, Located

_CUTOFFS = (1, 3, 5, 10, 20)


def ranking_metrics(key: AnswerKey, chunks: Sequence[Located], top_k: int) -> dict[str, float]:
    ranks = [gold.rank(chunks) for gold in key.gold]
    metrics = {
        f"recall@{k}": sum(rank is not None and rank <= k for rank in ranks) / len(ranks)
        for k in (*(k for k in _CUTOFFS if k < top_k), top_k)
    }
    precision, recall = key.precision(chunks), key.recall(chunks)
    metrics |= {
        "all_evidence_recall": float(None not in ranks),
        "precision": precision,
        "f1": f_score(precision, recall),
        f"ndcg@{top_k}": _ndcg([gold.evidence.grade for gold in key.gold], ranks, top_k),
    }
    if key.distractors:
        metrics["distracted"] = float(any(place.covered(chunks) for place in key.distractors))
    return metrics


def f_score(precision: float, recall: float, beta: float = 1) -> float:
    return (1 + beta**2) * precision * recall / (beta**2 * precision + recall) if precision and recall else 0.0


def _ndcg(grades: list[float], ranks: list[int | None], k: int) -> float:
    """With linear gain, as in trec_eval. Facts that share a chunk take the next free ranks, so it never passes 1."""
    gain, taken = 0.0, 0
    found = [(rank, grade) for rank, grade in zip(ranks, grades, strict=True) if rank is not None]
    for rank, grade in sorted(found, key=lambda pair: (pair[0], -pair[1])):
        taken = max(rank, taken + 1)
        gain += grade / math.log2(taken + 1) if taken <= k else 0
    return gain / sum(grade / math.log2(rank + 1) for rank, grade in enumerate(sorted(grades, reverse=True)[:k], 1))
