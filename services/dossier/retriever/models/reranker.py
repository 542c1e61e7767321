"""Scores passages against a query with a cross-encoder."""

from collections.abc import Sequence

import torch
from sentence_transformers import CrossEncoder

from dossier.api.errors import UnavailableError
from dossier.retriever.models.batching import SHARED, Batcher, Task, estimate_tokens
from dossier.retriever.models.device import choose_device
from dossier.retriever.models.files import locate
from dossier.retriever.models.loading import load
from dossier.retriever.models.settings import SearchSettings
from dossier.web.metrics import time_stage


class Reranker:
    """Loading blocks for seconds. Afterwards any event loop may use it."""

    def __init__(self, settings: SearchSettings, batcher: Batcher = SHARED) -> None:
        device = choose_device(settings)
        folder = locate(settings.reranker)
        self._model = load(CrossEncoder, folder)
        # An embedder would load too, under a scoring layer of random weights.
        headless = len(self._model) == 1 and any(
            kind.endswith("Model") for kind in self._model.config.architectures or []
        )
        if headless or self._model.num_labels != 1:
            raise UnavailableError(
                f"{settings.reranker} is not a reranker. "
                "Set DOSSIER_RERANKER to a cross-encoder that gives one score for a passage.",
                code="model_unreadable",
            )
        device.place(self._model)
        self._batcher = batcher
        self._pairs = Task(self._predict, self._tokens, device.batch_tokens)
        self._window: int = self._model.max_seq_length
        self.name = settings.reranker
        self.depth = device.rerank_depth
        """How many chunks a search can afford to have read."""

    async def score(self, query: str, passages: Sequence[str]) -> list[float]:
        """A logit for each passage: higher is better, and above 0 it probably answers the query."""
        with time_stage("rerank"):
            return await self._batcher.run(self._pairs, [(query, passage) for passage in passages])

    def _tokens(self, pair: tuple[str, str]) -> int:
        return estimate_tokens("".join(pair), self._window)

    def _predict(self, pairs: list[tuple[str, str]]) -> list[float]:
        scores = self._model.predict(
            pairs, batch_size=len(pairs), show_progress_bar=False, activation_fn=torch.nn.Identity()
        )
        return [float(score) for score in scores]
