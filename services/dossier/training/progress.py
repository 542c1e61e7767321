"""A Trainer's steps as progress events."""

from typing import Any

from transformers import PrinterCallback, TrainerCallback

from dossier.api.events import Emit, ProgressEvent


class _Steps(TrainerCallback):  # type: ignore[misc]
    def __init__(self, emit: Emit) -> None:
        self._emit = emit

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._emit(ProgressEvent(stage="training", done=state.global_step, total=state.max_steps))


def report_steps(trainer: Any, emit: Emit) -> None:
    """For a Trainer with `disable_tqdm`, which would print its own logs in place of a bar."""
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_Steps(emit))
