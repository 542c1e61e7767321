"""Whether anything that a search found bears on the question. A search always returns something."""

from collections.abc import Set

from dossier.api.retrieve import Result, RetrieveResponse
from dossier.text.words import terms

_READING_POLICIES = ("context1", "messages")


def bears_on(query: str, retrieval: RetrieveResponse, least_score: float) -> bool:
    results = retrieval.results
    # A search model has read what it selects, and may have come to it by hops that no score can see.
    if retrieval.policy in _READING_POLICIES and any(result.selected for result in results):
        return True
    asked = set(terms(query))
    shared = [asked.intersection(terms(f"{each.title or ''} {each.section or ''} {each.text}")) for each in results]
    if not (scores := [result.score for result in results if result.score is not None]):
        return any(shared) or not asked
    # The reranker knows little of codes, names and other languages, so all the question's words count too.
    return max(scores) >= least_score or (bool(asked) and asked in shared) or _is_headed_by(results[0], asked)


def _is_headed_by(result: Result, asked: Set[str]) -> bool:
    """Whether the question has every word of a clause's caption, as "What insurance must we carry?" has."""
    captions = (set(terms(clause.caption)) for clause in result.outline)
    return any(caption and caption <= asked for caption in captions)
