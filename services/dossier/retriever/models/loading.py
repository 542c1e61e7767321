"""Loads a sentence-transformers model from disk."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from transformers.utils import logging as transformers_logging

from dossier.api.errors import UnavailableError

_LONGEST_WINDOW = 2048


def load(kind: Callable[..., Any], folder: Path) -> Any:
    """The model in `folder` as a `kind`, on the CPU and in float32, whatever it was saved in."""
    transformers_logging.disable_progress_bar()
    try:
        model = kind(str(folder), device="cpu", local_files_only=True, model_kwargs={"dtype": "float32"})
    except Exception as error:  # Each file of a model fails in its own library's way.
        cause = str(error).strip().partition("\n")[0]
        raise UnavailableError(
            f"{folder} does not hold a usable model ({cause}). Fetch it again with `dossier models download`.",
            code="model_unreadable",
        ) from error
    # No chunk is this long, and one long query would take the memory that vLLM left.
    model.max_seq_length = min(model.max_seq_length or _LONGEST_WINDOW, _LONGEST_WINDOW)
    return model
