"""The report as one HTML page that loads nothing and runs no script."""

from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from dossier.api.retrieve import PolicyName
from dossier.evaluation import metric_names
from dossier.evaluation.report import QuestionReport, Report, Score

_WORST = 10
_TEMPLATES = Environment(
    loader=PackageLoader("dossier.evaluation", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Plot:
    """Lines of shares, from 0 to 1, over an x axis that starts at 0."""

    title: str
    x_label: str
    lines: dict[PolicyName, list[tuple[float, float]]]

    @property
    def x_max(self) -> float:
        return max((x for line in self.lines.values() for x, _ in line), default=0) or 1


def render_page(report: Report) -> str:
    return _TEMPLATES.get_template("report.html.jinja").render(
        report=report,
        metric=metric_names.metric,
        label=metric_names.label,
        plots=[_recall_by_rank(report), _latency(report)],
        worst={policy: _worst(report, policy) for policy in report.policies},
    )


def _recall_by_rank(report: Report) -> Plot:
    lines: dict[PolicyName, list[tuple[float, float]]] = {}
    for policy in report.policies:
        ranks = [question.outcomes[policy].gold_ranks for question in report.questions if question.gold]
        lines[policy] = [
            (k, sum(sum(rank is not None and rank <= k for rank in each) / len(each) for each in ranks) / len(ranks))
            for k in range(report.options.top_k + 1 if ranks else 0)
        ]
    return Plot("Recall by rank", "first k results", lines)


def _latency(report: Report) -> Plot:
    lines: dict[PolicyName, list[tuple[float, float]]] = {}
    for policy in report.policies:
        scores = [question.outcomes[policy].metrics for question in report.questions]
        times = sorted(score["seconds"] for score in scores if "seconds" in score)
        lines[policy] = [(time, (done + step) / len(scores)) for done, time in enumerate(times) for step in (0, 1)]
    return Plot("Requests finished", "seconds", lines)


def _worst(report: Report, policy: PolicyName) -> list[QuestionReport]:
    def merit(outcome: Score) -> tuple[float, ...]:
        scores, k = outcome.metrics, report.options.top_k
        honest = scores.get("true_absence", 1 - scores.get("false_absence", 0))
        quality = (scores.get(name, 1) for name in (f"recall@{k}", "claims_passed", f"ndcg@{k}"))
        return outcome.error is None, honest, *quality

    flawed = [question for question in report.questions if min(merit(question.outcomes[policy])) < 1]
    return sorted(flawed, key=lambda question: merit(question.outcomes[policy]))[:_WORST]
