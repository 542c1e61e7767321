"""Runs a Trainer from its last checkpoint, with its steps as progress events."""

from contextlib import suppress
from typing import Any

from transformers import PrinterCallback, TrainerCallback

from dossier.api.events import Emit, ProgressEvent
from dossier.training.workspace import Workspace


class _FinishedError(Exception):
    """The checkpoint is of the last step. A Trainer would take one more before it looked."""


class _Steps(TrainerCallback):  # type: ignore[misc]
    def __init__(self, emit: Emit) -> None:
        self._emit = emit

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= state.max_steps:
            raise _FinishedError

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._emit(ProgressEvent(stage="training", done=state.global_step, total=state.max_steps))


def train(trainer: Any, workspace: Workspace, emit: Emit) -> None:
    """For a Trainer with `disable_tqdm`, which would print its own logs in place of a bar."""
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_Steps(emit))
    with suppress(_FinishedError):
        trainer.train(resume_from_checkpoint=workspace.last_checkpoint())
