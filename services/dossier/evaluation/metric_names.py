"""Every metric's label and meaning, in the order of the report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    label: str
    meaning: str
    unit: Literal["share", "score", "count", "seconds"] = "share"
    better: Literal[1, 0, -1] = 1
    """The direction that `--baseline` holds it to. 0 for what depends on the machine, or has no better."""

    def format(self, value: float) -> str:
        if self.unit == "share":
            return f"{100 * value:.1f}"
        return f"{value:,.{0 if value >= 100 else 1 if self.unit == 'count' else 2}f}"


_METRICS = {
    "recall": Metric("Recall", "Share of a question's gold in the first k results."),
    "all_evidence_recall": Metric("All-evidence recall", "Questions with all their gold in the results."),
    "precision": Metric("Precision", "Share of the results that hold gold."),
    "f1": Metric("F1", "Of precision and recall, over all the results."),
    "ndcg": Metric("nDCG", "Gold found, discounted by its rank."),
    "trajectory_recall": Metric("Trajectory recall", "Share of the gold that any tool call returned."),
    "prune_accuracy": Metric("Prune accuracy", "Share of the pruned chunks that held no gold."),
    "distracted": Metric("Distracted", "Questions with a known look-alike in the results.", better=-1),
    "reward": Metric("Reward", "Context-1's training reward, from 0 to 2.", "score"),
    "exact_match": Metric("Exact match", "Answers that equal a gold answer."),
    "token_f1": Metric("Token F1", "Overlap of the answer's words with a gold answer's."),
    "answer_contained": Metric("Answer contained", "Answers in which a gold answer stands."),
    "wrong_again": Metric("Wrong again", "Answers that repeat one that was marked wrong, word for word.", better=-1),
    "claims_passed": Metric("Claims passed", "Share of an answer's claims that pass their checks."),
    "false_absence": Metric("False absence", "Questions that have evidence and ended as absent.", better=-1),
    "not_found": Metric("Not found", "Questions that have evidence and ended as not_found.", better=-1),
    "true_absence": Metric("True absence", "Questions that have no evidence and ended as absent."),
    "turns": Metric("Turns", "Turns of a request.", "count", 0),
    "turns_p95": Metric("Turns, p95", "95% of requests took no more.", "count", 0),
    "tokens": Metric("Tokens", "The search model's prompt and completion tokens.", "count", 0),
    "answer_tokens": Metric("Answer tokens", "The answer model's input and output tokens.", "count", 0),
    "result_characters": Metric("Characters a result", "Longer chunks make recall easier.", "count", 0),
    "seconds": Metric("Seconds", "Latency, as the client saw it.", "seconds", 0),
    "seconds_p95": Metric("Seconds, p95", "95% of requests took no longer.", "seconds", 0),
}


def metric(name: str) -> Metric:
    return _METRICS[name.partition("@")[0]]


def label(name: str) -> str:
    return metric(name).label + "".join(name.partition("@")[1:])


def order(name: str) -> tuple[int, int]:
    base, _, cutoff = name.partition("@")
    return list(_METRICS).index(base), int(cutoff or 0)
