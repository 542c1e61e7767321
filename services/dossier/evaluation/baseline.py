"""Compare a run with an earlier report."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from dossier.api.errors import InvalidError
from dossier.evaluation.asking import Options
from dossier.evaluation.metric_names import metric
from dossier.evaluation.report import Regression, Report
from dossier.evaluation.tasks import Task

_ROUNDING = 1e-9


def read_baseline(path: Path, tasks: Sequence[Task], options: Options) -> Report:
    """The earlier report, if its figures can be compared with those of this run."""
    try:
        baseline = Report.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeDecodeError) as error:
        raise InvalidError(f"{path} is not a report.json that `dossier eval` wrote.") from error
    differences = {
        "asked other questions": {question.id for question in baseline.questions} != {task.id for task in tasks},
        f"used --top-k {baseline.options.top_k}": baseline.options.top_k != options.top_k,
        "differs in --answers": baseline.options.answers != options.answers,
        f"ran only {', '.join(baseline.policies)}": baseline.policies.keys().isdisjoint(options.policies),
    }
    if found := [difference for difference, differs in differences.items() if differs]:
        raise InvalidError(f"The baseline {path} {' and '.join(found)}. Run with its options, or make a new one.")
    return baseline


def regressions(baseline: Report, report: Report, tolerance: float) -> list[Regression]:
    """The measures of quality that are worse by more than `tolerance`."""
    return [
        Regression(policy=name, metric=measure, baseline=before.value, current=now.value)
        for name, policy in report.policies.items()
        for measure, now in policy.metrics.items()
        if name in baseline.policies
        and (before := baseline.policies[name].metrics.get(measure))
        and metric(measure).better * (before.value - now.value) > tolerance + _ROUNDING
    ]
