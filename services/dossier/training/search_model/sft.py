"""Supervised fine-tuning on recorded episodes, with TRL's trainer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from dossier.api.events import Emit
from dossier.training.search_model.base import Options, load_model, open_workspace, processes, save, trainer_arguments
from dossier.training.search_model.examples import Examples
from dossier.training.search_model.parts import Part
from dossier.training.trainer import train
from dossier.training.workspace import fingerprint

_NO_LOSS = -100
_STEPS_A_CHECKPOINT = 20
_WARMUP_SHARE = 0.05


@dataclass(frozen=True)
class SftOptions(Options):
    epochs: float
    batch: int


@dataclass(frozen=True)
class Losses:
    """For each of the model's own tokens in the held-out episodes."""

    before: float
    after: float


def train_sft(examples: Examples, out: Path, options: SftOptions, fresh: bool, emit: Emit) -> Losses | None:
    """None where no held-out episode passed the filter. Blocking."""
    model, tokenizer = load_model(options.model)
    workspace = open_workspace(out, options, {"episodes or prompt": fingerprint(examples.training)}, fresh)
    arguments = SFTConfig(
        **trainer_arguments(options, workspace),
        num_train_epochs=options.epochs,
        gradient_accumulation_steps=max(1, options.batch // processes().num_processes),
        warmup_steps=_WARMUP_SHARE,
        save_steps=_STEPS_A_CHECKPOINT,
        max_length=None,
        prediction_loss_only=True,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    trainer = SFTTrainer(
        model,
        arguments,
        train_dataset=as_dataset(examples.training),
        processing_class=tokenizer,
        peft_config=options.lora,
    )
    train(trainer, workspace, emit)
    losses = _losses(trainer, as_dataset(examples.testing)) if examples.testing else None
    save(trainer, workspace)
    return losses


def as_dataset(parts: Sequence[Part]) -> Any:
    labels = [[token if own else _NO_LOSS for token, own in zip(part.tokens, part.own, strict=True)] for part in parts]
    return Dataset.from_dict({"input_ids": [part.tokens for part in parts], "labels": labels})


def _losses(trainer: Any, testing: Any) -> Losses:
    with trainer.model.disable_adapter():
        before = trainer.evaluate(testing)["eval_loss"]
    return Losses(before, trainer.evaluate(testing)["eval_loss"])
