"""`dossier models download`."""

from pathlib import Path
from typing import Annotated

import typer

from dossier.cli.services import require_retriever_extra
from dossier.cli.terminal import show
from dossier.operations.context1 import HUB_NAME

app = typer.Typer(help="Fetch models ahead of time, as an air-gapped machine needs.", no_args_is_help=True)


@app.command()
def download(
    folder: Annotated[
        Path | None,
        typer.Argument(file_okay=False, help="A folder to carry to another machine. Default: the Hugging Face cache."),
    ] = None,
    context1: Annotated[bool, typer.Option("--context1", help="Also Context-1, which takes 42 GB.")] = False,
    also: Annotated[
        list[str] | None, typer.Option(help="Also this model for vLLM, such as a local answer model; repeat for more.")
    ] = None,
) -> None:
    """Download the embedder and the reranker that the settings name."""
    require_retriever_extra()
    from dossier.operations.downloads import download_language_model, download_search_model
    from dossier.retriever.models.settings import SearchSettings

    settings = SearchSettings()
    for name in (settings.embedder, settings.reranker):
        show(f"{name} is in {download_search_model(name, folder)}")
    for name in [*([HUB_NAME] if context1 else []), *(also or [])]:
        show(f"{name} is in {download_language_model(name, folder)}")
    if folder:
        show(
            f"Carry {folder} over. With compose, name it in MODELS_DIR. Without, name the models' own folders in "
            "DOSSIER_EMBEDDER, DOSSIER_RERANKER and `dossier engine --model`."
        )
