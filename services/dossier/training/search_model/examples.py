"""From the files that `dossier eval --export` writes to the sequences that SFT trains on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, FiniteFloat

from dossier.api.errors import InvalidError
from dossier.api.events import Emit, ProgressEvent
from dossier.api.recordings import Recording
from dossier.evaluation.lines import line_error, read_records
from dossier.evaluation.tasks import Task
from dossier.retriever.policies.context1.harmony import Harmony
from dossier.retriever.policies.context1.prompt import load_prompt
from dossier.retriever.policies.context1.settings import Context1Settings
from dossier.training.holdout import hold_out
from dossier.training.search_model.parts import Part, split
from dossier.training.search_model.replay import OverBudgetError, Replay


class ExportedEpisode(BaseModel):
    task: Task
    reward: FiniteFloat
    recording: Recording | None = None


@dataclass
class Examples:
    training: list[Part] = field(default_factory=list)
    testing: list[Part] = field(default_factory=list)
    episodes: int = 0
    """Those that `training` comes from."""
    left_out: Counter[str] = field(default_factory=Counter)
    """Episodes, by the reason."""

    def describe_left_out(self) -> str:
        return ", ".join(f"{count} {reason}" for reason, count in self.left_out.items())


def read_examples(files: Sequence[Path], min_reward: float, held_out: float, seed: int, emit: Emit) -> Examples:
    episodes = [episode for file in files for episode in _read(file)]
    # Split before filtering, so that `train cispo` holds out the same questions.
    tasks = {_identity(episode.task): episode.task for episode in episodes}
    _, testing = hold_out([task.model_copy(update={"id": name}) for name, task in tasks.items()], held_out, seed)
    tested = {task.id for task in testing}

    settings = Context1Settings()
    harmony = Harmony(load_prompt(settings.prompt_file), settings.reasoning_effort)
    examples = Examples()
    for done, episode in enumerate(episodes, 1):
        if isinstance(parts := _render(episode, min_reward, harmony, settings), str):
            examples.left_out[parts] += 1
        elif _identity(episode.task) in tested:
            examples.testing += parts
        else:
            examples.training += parts
            examples.episodes += 1
        emit(ProgressEvent(stage="rendering", done=done, total=len(episodes)))
    if not examples.training:
        examples.left_out += Counter({"are held out": len(episodes) - examples.left_out.total()})
        raise InvalidError(f"None of the {len(episodes)} episodes can be trained on: {examples.describe_left_out()}.")
    return examples


def _read(file: Path) -> Iterator[ExportedEpisode]:
    episodes = list(read_records(file, ExportedEpisode))
    if not any(episode.recording for _, episode in episodes):
        raise InvalidError(f"{file} holds no recorded episode. Write it again with `dossier eval --export`.")
    for number, episode in episodes:
        if episode.task.absent:
            raise line_error(file, number, "its question has no evidence")
        yield episode


def _identity(task: Task) -> str:
    """Two files may use one id for different questions."""
    return repr((task.id, sorted(task.document_ids)))


def _render(
    episode: ExportedEpisode, min_reward: float, harmony: Harmony, settings: Context1Settings
) -> list[Part] | str:
    """Its parts, or why it is left out."""
    if episode.recording is None:
        return "have no recording"
    if episode.reward < min_reward:
        return f"earned less than --min-reward {min_reward:g}"
    if episode.recording.stop_reason != "concluded":
        return "were stopped before they concluded"
    try:
        return split(Replay(episode.recording, harmony, settings).exchanges())
    except OverBudgetError:
        return "don't fit Context-1's budget"
