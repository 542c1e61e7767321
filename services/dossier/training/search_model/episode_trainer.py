"""TRL's GRPO trainer, for episodes that are more than one sequence."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from accelerate.utils import gather_object
from trl import GRPOTrainer

from dossier.retriever.policies.context1.harmony import RETURN
from dossier.training.search_model.parts import Part
from dossier.training.search_model.rollouts import Rollout

_NOTHING = Part([RETURN, RETURN], [False, False])


class EpisodeTrainer(GRPOTrainer):  # type: ignore[misc]
    """TRL takes a rollout as one row, and compares rewards between rows.

    So the row that it gets holds only the episode's place in the round. It works out that row's advantage, and
    `compute_loss` applies TRL's loss with it to each of the episode's parts.
    """

    def __init__(self, play: Callable[[list[str]], Sequence[Rollout]], **arguments: Any) -> None:
        """`play` gets the `prompt` of the data set's rows, each as often as it has rollouts."""
        self._play = play
        self._episodes: list[list[dict[str, Any]]] = []
        self._own_tokens = 0
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You are using 'rollout_func'")
            super().__init__(reward_funcs=_reward, rollout_func=self._roll_out, **arguments)

    def _roll_out(self, prompts: list[str], trainer: Any) -> dict[str, Any]:
        rollouts = self._play(prompts)
        self._episodes = [[self._tensors(part) for part in rollout.parts] for rollout in rollouts]
        self._own_tokens = sum(gather_object([sum(part.own) for rollout in rollouts for part in rollout.parts]))
        return {
            "prompt_ids": [[place] for place in range(len(rollouts))],
            "completion_ids": [[RETURN] for _ in rollouts],
            "logprobs": None,
            "earned": [rollout.metrics["reward"] for rollout in rollouts],
        }

    def _tensors(self, part: Part) -> dict[str, Any]:
        """As TRL's loss takes them. The probabilities are those of now, when the weights are still the sampler's."""
        start = part.own.index(True) if any(part.own) else 1
        tokens, own = (torch.tensor([row], device=self.accelerator.device) for row in (part.tokens, part.own))
        with torch.no_grad(), self.accelerator.autocast():
            sampled = self.model(input_ids=tokens, labels=tokens.masked_fill(~own, -100), fused_lm_head=True).log_probs
        attended = torch.ones_like(tokens)
        return {
            "prompt_ids": tokens[:, :start],
            "prompt_mask": attended[:, :start],
            "completion_ids": tokens[:, start:],
            "completion_mask": attended[:, start:],
            "tool_mask": own[:, start:].long(),
            "old_per_token_logps": sampled[:, start - 1 :],
        }

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
        """Goes back through each part but the last at once, so that only one is in memory."""
        advantage = inputs["advantages"]
        parts = self._episodes[int(inputs["prompt_ids"][0, -1])] if advantage.any() else []
        # TRL's loss talks to the other processes, so each has to call it equally often.
        rounds = max(1, *gather_object([len(parts)]))
        *earlier, last = parts + [self._tensors(_NOTHING) for _ in range(rounds - len(parts))]
        shared = {"advantages": advantage, "num_items_in_batch": advantage.new_tensor(self._own_tokens)}
        for part in earlier:
            self.accelerator.backward(super().compute_loss(model, part | shared))
        return super().compute_loss(model, last | shared)


def _reward(earned: list[float], **_: Any) -> list[float]:
    return earned
