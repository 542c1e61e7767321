"""`dossier tasks`."""

import asyncio
import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dossier.api import limits
from dossier.api.errors import InvalidError, UnavailableError
from dossier.api.scope import DEFAULT_COLLECTION
from dossier.cli.options import Collection, Url, connect, connect_async
from dossier.cli.progress import progress_bar
from dossier.cli.terminal import show
from dossier.client import pages

if TYPE_CHECKING:
    from dossier.evaluation.generation.generator import Summary

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Make questions for `dossier eval`.")

_STOPS = {
    "token_ceiling": "Stopped at --max-tokens. Run the same command again to go on, with as many tokens more.",
    "no_more_seeds": "Every passage has been tried. In a small collection, a lower --easy-k keeps more questions.",
}


@app.command()
def generate(
    collection: Collection = DEFAULT_COLLECTION,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The task file. It is added to.")] = Path("tasks.jsonl"),
    count: Annotated[int, typer.Option(min=1, help="Stop when the file has this many tasks.")] = 50,
    max_tokens: Annotated[int, typer.Option(min=1, help="The most that this run may spend, in and out.")] = 1_000_000,
    extensions: Annotated[int, typer.Option(min=0, max=5, help="Hops to try to add through the answer.")] = 1,
    easy_k: Annotated[
        int, typer.Option(min=0, max=limits.TOP_K, help="Drop a question that one search solves in this many results.")
    ] = 5,
    concurrency: Annotated[int, typer.Option(min=1, max=16, help="Questions in the making at once.")] = 4,
    seed: Annotated[int, typer.Option(help="Another number starts from other passages.")] = 0,
    url: Url = None,
) -> None:
    """Write multi-hop questions about a collection with the answer model. Running it again resumes."""
    from dossier.answerer.model import answer_model
    from dossier.answerer.settings import ModelSettings
    from dossier.evaluation.generation.author import Author
    from dossier.evaluation.generation.generator import Generator
    from dossier.llm.metered import MeteredModel
    from dossier.web.settings import WebSettings

    async def run() -> "Summary":
        if (model := answer_model(ModelSettings())) is None:
            raise UnavailableError("No answer model is set. Set DOSSIER_ANSWER_MODEL.", code="no_answer_model")
        try:
            async with connect_async("retriever", url) as client:
                metered = MeteredModel(model, max_tokens, deadline=math.inf, parallel_calls=concurrency)
                generator = Generator(
                    Author(client.with_waiting(), metered, collection, extensions, easy_k), out, WebSettings()
                )
                with progress_bar() as emit:
                    return await generator.run(count, concurrency, seed, emit)
        finally:
            await model.close()

    summary = asyncio.run(run())
    _show(summary, out)
    if not summary.tasks:
        raise typer.Exit(1)


@app.command()
def export(
    out: Annotated[Path, typer.Argument(dir_okay=False, help="The task file to write.")],
    collection: Annotated[str | None, typer.Option("--collection", "-c", help="Only this collection's.")] = None,
    url: Url = None,
) -> None:
    """Write the answers that readers marked right or wrong. Marks expire with their traces, so keep the file."""
    with connect("retriever", url) as client:
        marked = [task for page in pages(client.with_waiting().list_marked) for task in page.tasks]
    if not (tasks := [task for task in marked if collection in (None, task.collection)]):
        raise InvalidError("This key can read no marked answer. Mark some in the console.")
    out.write_text("".join(f"{task.model_dump_json(exclude_defaults=True)}\n" for task in tasks), encoding="utf-8")
    show(f"{out} has {len(tasks)} tasks. Then: dossier eval {shlex.quote(str(out))} --answers")


def _show(summary: "Summary", out: Path) -> None:
    usage = summary.usage
    cost = "" if usage.cost_usd is None else f" (${usage.cost_usd:.2f})"
    show(f"{out} has {summary.tasks} tasks. Spent {usage.input_tokens + usage.output_tokens:,} tokens{cost}.")
    if summary.dropped:
        show("Dropped: " + ", ".join(f"{count} {reason}" for reason, count in summary.dropped.most_common()))
    if summary.stop in _STOPS:
        show(_STOPS[summary.stop], "yellow")
    if summary.tasks:
        show(f"Generated tasks are model-labelled, so read a few. Then: dossier eval {shlex.quote(str(out))}")
