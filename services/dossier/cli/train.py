"""`dossier train`."""

import asyncio
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dossier.api.errors import InvalidError, UnavailableError
from dossier.cli.evaluate import files_in
from dossier.cli.options import Url, connect
from dossier.cli.progress import progress_bar
from dossier.cli.terminal import show
from dossier.evaluation.dataset import Dataset, load_dataset

if TYPE_CHECKING:
    from dossier.training.reranker.run import Comparison

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Tune the search on your own questions.")

_LIBRARIES = ("sentence_transformers", "chromadb", "accelerate", "datasets")

DatasetPath = Annotated[Path, typer.Argument(exists=True, help="A BEIR folder, or a task file.")]
Documents = Annotated[Path | None, typer.Option(exists=True, help="The folder of documents that a task file is about.")]
StoredIn = Annotated[
    str | None, typer.Option("--collection", "-c", help="Without --documents: the collection to copy the text of.")
]
Split = Annotated[str | None, typer.Option(help="Which qrels/SPLIT.tsv. Default: test, or the only one.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Only the first N questions.")]
LimitDocuments = Annotated[
    int | None, typer.Option(min=1, help="Only the first N documents, and the questions about them.")
]
Out = Annotated[Path, typer.Option(file_okay=False, help="A new folder for the model.")]
HeldOut = Annotated[float, typer.Option(min=0.01, max=0.9, help="The share of questions to test on, by document.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides what is held out, and the order of examples.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Don't resume an unfinished run.")]


@app.command()
def reranker(
    dataset: DatasetPath,
    out: Out,
    documents: Documents = None,
    collection: StoredIn = None,
    split: Split = None,
    limit: Limit = None,
    limit_documents: LimitDocuments = None,
    held_out: HeldOut = 0.2,
    epochs: Annotated[float, typer.Option(min=0.01, max=100, help="Passes over the examples.")] = 1,
    learning_rate: Annotated[float, typer.Option(min=1e-9, max=1, help="Higher forgets more of what it knew.")] = 5e-5,
    negatives: Annotated[int, typer.Option(min=1, max=49, help="Wrong passages beside each right one.")] = 5,
    seed: Seed = 0,
    fresh: Fresh = False,
    url: Url = None,
) -> None:
    """Tune DOSSIER_RERANKER on questions with known evidence. An interrupted run resumes."""
    require_train_extra()
    chosen = _load(dataset, documents, split, collection, url).first(limit, limit_documents)
    from dossier.training.reranker.fitting import Options
    from dossier.training.reranker.run import train_reranker

    options = Options(epochs, learning_rate, negatives, held_out, seed)
    with progress_bar() as emit:
        comparison = asyncio.run(train_reranker(chosen, out, options, fresh, emit))
    _show_comparison(comparison, out)


def require_train_extra() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise UnavailableError("This install can't train. In Dossier's folder, run: pip install '.[train]'")


def _load(path: Path, documents: Path | None, split: str | None, collection: str | None, url: str | None) -> Dataset:
    """Its answerable questions, with their documents."""
    dataset = load_dataset(path, files_in(documents) if documents else None, split).answerable()
    if not dataset.tasks:
        raise InvalidError(f"{path} has no question with evidence.")
    if dataset.documents and collection:
        raise InvalidError("This data set has its own documents. Leave out --collection.")
    if dataset.documents:
        return dataset
    from dossier.training.workbench import with_stored_documents

    with connect("retriever", url) as client:
        return with_stored_documents(dataset, client.with_waiting(), collection)


def _show_comparison(comparison: "Comparison", out: Path) -> None:
    gain = comparison.gain
    show(f"Trained on {comparison.examples} examples. The model is in {out}.")
    show(
        f"Recall@5 on {gain.questions} questions about {comparison.documents} held-out documents: "
        f"{100 * comparison.before:.1f} before, {100 * comparison.after:.1f} after "
        f"(95% interval of the gain: {100 * gain.low:+.1f} to {100 * gain.high:+.1f})."
    )
    if gain.value <= 0:
        show("The new reranker is no better. Keep the one that you have, or train on more questions.", "yellow")
        return
    if gain.low <= 0:
        show("That gain may be chance. More questions would tell.", "yellow")
    show(f"To serve it: DOSSIER_RERANKER={shlex.quote(str(out.resolve()))}")
