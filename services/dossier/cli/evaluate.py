"""`dossier eval`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from dossier.api import limits
from dossier.api.formats import ARCHIVE, SUPPORTED_SUFFIXES
from dossier.cli import terminal
from dossier.cli.options import AsJson, Url, connect_async
from dossier.cli.progress import progress_bar
from dossier.cli.sources import find_files
from dossier.cli.terminal import err, show
from dossier.evaluation.asking import Options
from dossier.evaluation.dataset import File, load_dataset
from dossier.evaluation.metric_names import label, metric

if TYPE_CHECKING:
    from dossier.evaluation.report import Report
    from dossier.evaluation.run import Evaluation

_WARNINGS_SHOWN = 10


def evaluate(
    dataset: Annotated[Path, typer.Argument(exists=True, help="A BEIR folder, or a task file.")],
    documents: Annotated[
        Path | None, typer.Option(exists=True, help="The folder of documents that a task file is about.")
    ] = None,
    collection: Annotated[
        str | None, typer.Option("--collection", "-c", help="Search this one. Missing documents are added to it.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="Which qrels/SPLIT.tsv. Default: test, or the only one.")] = None,
    policy: Annotated[
        list[str] | None, typer.Option(help="A policy's name; repeat for more. Default: single, builtin.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first N questions.")] = None,
    limit_documents: Annotated[
        int | None, typer.Option(min=1, help="Only the first N documents, and the questions about them.")
    ] = None,
    top_k: Annotated[int, typer.Option(min=1, max=limits.TOP_K, help="Results to ask for.")] = 10,
    rollouts: Annotated[int, typer.Option(min=1, max=limits.ROLLOUTS, help="Episodes for each question.")] = 1,
    fill: Annotated[bool | None, typer.Option(help="Top up to --top-k. Default: only with --answers.")] = None,
    deadline: Annotated[float | None, typer.Option(help="Seconds for each request.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="Requests at once. More inflates latency.")] = 1,
    answers: Annotated[bool, typer.Option("--answers", help="Ask the answerer, and score its answers too.")] = False,
    instructions: Annotated[str | None, typer.Option(help="For the answer model, with --answers.")] = None,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="The reports' folder. Default: dossier-eval/DATASET.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Fail if worse than this earlier report.json.")
    ] = None,
    tolerance: Annotated[float, typer.Option(min=0, max=1, help="The drop that --baseline allows: 0.01 is 1%.")] = 0.01,
    export: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write the episodes and their rewards, as JSON Lines.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Don't resume an unfinished run.")] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Measure retrieval, and answers, on questions with known evidence. An interrupted run resumes."""
    from dossier.evaluation.run import REPORT_HTML, REPORT_JSON, Evaluation

    policies = dict.fromkeys(name.strip() for names in policy or ["single,builtin"] for name in names.split(","))
    loaded = load_dataset(dataset, files_in(documents) if documents else None, split)
    # Plain questions and answers leave nothing else to measure.
    answers = answers or (any(task.answers for task in loaded.tasks) and not loaded.answerable().tasks)
    options = Options(
        policies=list(policies),
        top_k=top_k,
        rollouts=rollouts,
        fill=fill,
        deadline_s=deadline,
        answers=answers,
        instructions=instructions,
        concurrency=concurrency,
    )
    if not answers and not all(task.evidence for task in loaded.tasks):
        show("Questions with no evidence, or marked absent, are left out: only --answers can score them.", console=err)
    chosen = (loaded if answers else loaded.answerable()).first(limit, limit_documents)
    out = out or Path("dossier-eval", chosen.name)
    report = asyncio.run(_run(Evaluation(chosen, options, out, collection, baseline, tolerance, export, fresh), url))
    if as_json:
        print(report.model_dump_json(indent=1))
    else:
        _show_metrics(report)
        show(f"Wrote {out / REPORT_JSON} and {out / REPORT_HTML}")
    _show_trouble(report)
    if report.failed or report.regressions:
        raise typer.Exit(1)


def files_in(folder: Path) -> list[File]:
    def fail(error: OSError) -> None:
        raise error

    found = (file for file in find_files(folder, fail) if file.path.suffix.lower() in SUPPORTED_SUFFIXES - {ARCHIVE})
    return [File(file.id, file.path, file.metadata) for file in found]


async def _run(evaluation: "Evaluation", url: str | None) -> "Report":
    async with connect_async("answerer" if evaluation.options.answers else "retriever", url) as client:
        with progress_bar() as emit:
            return await evaluation.run(client, emit)


def _show_metrics(report: "Report") -> None:
    show(f"{report.dataset}: {len(report.questions)} questions, {report.documents} documents, {report.chunks} chunks")
    table = Table("", *report.policies, box=None, caption="With 95% confidence intervals. Shares are in percent.")
    for name in report.metrics:
        write = metric(name).format
        estimates = (policy.metrics.get(name) for policy in report.policies.values())
        table.add_row(
            label(name), *(f"{write(e.value)} ({write(e.low)}–{write(e.high)})" if e else "" for e in estimates)
        )
    table.add_row("Failed requests", *(str(sum(policy.failures.values())) for policy in report.policies.values()))
    terminal.out.print(table)


def _show_trouble(report: "Report") -> None:
    lines = [f"Warning ({warning.code}): {warning.message}" for warning in report.warnings[:_WARNINGS_SHOWN]]
    if len(report.warnings) > _WARNINGS_SHOWN:
        lines.append(f"The report has all {len(report.warnings)} warnings.")
    asked = len(report.questions)
    for name, policy in report.policies.items():
        lines += [f"{name}: {code} in {n} of {asked} requests." for code, n in policy.fallbacks.items()]
        outcomes = (question.outcomes[name] for question in report.questions)
        messages = {outcome.error.code: outcome.error.message for outcome in outcomes if outcome.error}
        lines += [f"{name}: {n} requests failed and score 0: {messages[code]}" for code, n in policy.failures.items()]
    if report.failed:
        lines.append("Run the same command again to retry only those that failed.")
    for worse in report.regressions or []:
        before, now = map(metric(worse.metric).format, (worse.baseline, worse.current))
        lines.append(f"Regression in {worse.policy}: {label(worse.metric)} went from {before} to {now}.")
    for line in lines:
        show(line, "yellow", console=err)
