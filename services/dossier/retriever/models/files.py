"""Finds a model's files: on disk first, and on the Hugging Face hub only when they are not there."""

import logging
import shutil
from pathlib import Path

from huggingface_hub import snapshot_download

from dossier.api.errors import UnavailableError
from dossier.retriever.models.prefixes import record_prefixes

log = logging.getLogger(__name__)

_DESCRIPTIONS = ["*.json", "*.txt", "*.model", "*.jinja"]
_WEIGHTS = ["*.safetensors", "*pytorch_model*.bin"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


def locate(name: str) -> Path:
    """The folder that holds the model `name`, which is a folder or a hub name."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if folder.is_absolute() or name.startswith("."):
        raise UnavailableError(
            f"There is no model folder at {name}. Fill it with `dossier models download`, or correct the setting.",
            code="model_missing",
        )
    return _cached(name) or _fetch(name, None)


def download(name: str, folder: Path) -> Path:
    """Puts the hub model `name` in `folder`, which can then be moved to a machine with no network."""
    if cached := _cached(name):
        shutil.copytree(cached, folder, dirs_exist_ok=True)
    else:
        _fetch(name, folder)
    record_prefixes(name, folder)
    return folder


def _cached(name: str) -> Path | None:
    try:
        folder = Path(snapshot_download(name, allow_patterns="config.json", local_files_only=True))
    except (OSError, ValueError):
        return None
    # An interrupted download leaves the small files and no weights.
    return folder if _has_weights(folder) else None


def _fetch(name: str, folder: Path | None) -> Path:
    log.info("Downloading the model %s", name)
    try:
        # The weights come last, so that they mark a whole download, and in one format where there are two.
        for patterns in (_DESCRIPTIONS, *([weights] for weights in _WEIGHTS)):
            fetched = snapshot_download(
                name, local_dir=folder, allow_patterns=patterns, ignore_patterns=_OTHER_RUNTIMES
            )
            if patterns is not _DESCRIPTIONS and _has_weights(Path(fetched)):
                return Path(fetched)
        cause = "it has no weights for torch"
    except Exception as error:  # The hub's client raises errors of several unrelated families.
        cause = str(error).strip().partition("\n")[0]
    raise UnavailableError(
        f"The model {name} is not on disk and could not be downloaded ({cause}). Check its name, or run "
        "`dossier models download` on a machine with a network and set DOSSIER_EMBEDDER and DOSSIER_RERANKER "
        "to the folders that it writes.",
        code="model_missing",
    )


def _has_weights(folder: Path) -> bool:
    return any(next(folder.glob(pattern), None) for pattern in _WEIGHTS)
