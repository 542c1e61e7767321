"""From attempts to scores: for each question, and then for each policy."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from dossier.api.retrieve import PolicyName
from dossier.evaluation import intervals
from dossier.evaluation.answer_metrics import answer_metrics
from dossier.evaluation.asking import Attempt, Options
from dossier.evaluation.episodes import episode_metrics
from dossier.evaluation.gold import AnswerKey
from dossier.evaluation.metric_names import metric
from dossier.evaluation.ranking_metrics import ranking_metrics
from dossier.evaluation.report import PolicyReport, QuestionReport, ResultRow, Score
from dossier.evaluation.tasks import Passage


def score_questions(keys: Sequence[AnswerKey], attempts: Sequence[Attempt], options: Options) -> list[QuestionReport]:
    made = {(attempt.task_id, attempt.policy): attempt for attempt in attempts}
    return [
        QuestionReport(
            id=key.task.id,
            text=key.task.text,
            answer=key.task.answer,
            gold=[Passage(**item.model_dump(include=set(Passage.model_fields))) for item in key.task.evidence],
            outcomes={policy: _score(key, made[key.task.id, policy], options) for policy in options.policies},
        )
        for key in keys
    ]


def score_policy(policy: PolicyName, questions: Sequence[QuestionReport], attempts: Sequence[Attempt]) -> PolicyReport:
    scores: dict[str, list[float]] = defaultdict(list)
    differences: dict[str, list[float]] = defaultdict(list)
    outcomes = [question.outcomes[policy] for question in questions]
    for question, outcome in zip(questions, outcomes, strict=True):
        first = next(iter(question.outcomes.values()))
        for name, score in outcome.metrics.items():
            scores[name].append(score)
            if first is not outcome and name in first.metrics:
                differences[name].append(score - first.metrics[name])
    means = {
        name: intervals.share(values) if metric(name).unit == "share" else intervals.mean(values)
        for name, values in scores.items()
    }
    return PolicyReport(
        metrics=means | {f"{name}_p95": intervals.p95(scores[name]) for name in ("turns", "seconds") if name in scores},
        difference={name: intervals.mean(values) for name, values in differences.items()},
        failures=Counter(outcome.error.code for outcome in outcomes if outcome.error),
        fallbacks=Counter(code for outcome in outcomes for code in outcome.fallbacks),
        models={role: name for each in attempts if each.policy == policy for role, name in each.models.items()},
    )


def _score(key: AnswerKey, attempt: Attempt, options: Options) -> Score:
    retrieval, answer = attempt.retrieval, attempt.answer
    results = retrieval.results if retrieval else []
    metrics: dict[str, float] = {}
    if key.gold:
        metrics |= ranking_metrics(key, results, options.top_k) | episode_metrics(key, attempt.episodes)
    if options.answers:
        metrics |= answer_metrics(key.task, answer)
    if retrieval:
        tokens = retrieval.usage.prompt_tokens + retrieval.usage.completion_tokens
        metrics |= {"turns": retrieval.usage.turns, "tokens": tokens, "seconds": attempt.seconds}
    if results:
        metrics["result_characters"] = sum(len(result.text) for result in results) / len(results)
    return Score(
        metrics=metrics,
        gold_ranks=[gold.rank(results) for gold in key.gold],
        results=[ResultRow(**dict(result), relevant=key.is_relevant(result)) for result in results],
        trace_id=retrieval.trace_id if retrieval else None,
        status=answer.status if answer else None,
        answer=answer.answer if answer else None,
        error=attempt.error,
        fallbacks=_fallbacks(attempt),
    )


def _fallbacks(attempt: Attempt) -> list[str]:
    if attempt.retrieval is None:
        return []
    codes = [attempt.retrieval.stop_reason, *(notice.code for notice in attempt.retrieval.warnings)]
    if attempt.answer:
        codes += [notice.code for notice in attempt.answer.warnings]
        codes += [attempt.answer.status] if attempt.answer.status in ("extractive", "incomplete") else []
    return sorted(set(codes) - {"concluded"})
