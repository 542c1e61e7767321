"""Whether a premise entails a claim, by a cross-encoder that was trained on natural language inference."""

import logging
from collections import Counter
from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier
from sentence_transformers import CrossEncoder

from dossier.api.entail import Entailment, Obstacle, Pair
from dossier.api.errors import OverloadedError, UnavailableError
from dossier.retriever.models.batching import Batcher, Task, estimate_tokens
from dossier.retriever.models.device import choose_device
from dossier.retriever.models.files import locate
from dossier.retriever.models.loading import load
from dossier.retriever.models.positions import project_positions_once
from dossier.retriever.models.settings import SearchSettings
from dossier.web.metrics import time_stage
from dossier.web.turns import tenant

log = logging.getLogger(__name__)

_MOST_WAITING = 1_024
"""Pairs of one key."""
_BATCH_TOKENS = 1_024
"""Its attention keeps three scores for each pair of tokens, so a full batch would not fit beside vLLM."""
_FOREIGN = 20
"""How many times likelier another language must be than a known one. A short text is likely in many."""


class Entailer:
    """Loading blocks for seconds. Afterwards any event loop may use it."""

    def __init__(self, settings: SearchSettings) -> None:
        device = choose_device(settings)
        self._model = load(CrossEncoder, locate(settings.entailment_model))
        self._labels = {label.lower(): int(place) for place, label in self._model.config.id2label.items()}
        if "entailment" not in self._labels:
            raise UnavailableError(
                f"{settings.entailment_model} is not an entailment model. "
                "Set DOSSIER_ENTAILMENT_MODEL to a cross-encoder that has the label `entailment`.",
                code="model_unreadable",
            )
        device.place(self._model)
        project_positions_once(self._model)
        # A thread of its own: on a CPU one pair takes a second, which every step of every search would wait for.
        self._batcher = Batcher()
        self._pairs = Task(self._predict, self._tokens, min(device.batch_tokens, _BATCH_TOKENS))
        self._window: int = self._model.max_seq_length
        self._languages = set(settings.entailment_languages)
        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        self._waiting: Counter[str | None] = Counter()
        self.name = settings.entailment_model

    async def read(self, pairs: Sequence[Pair]) -> list[Entailment]:
        own = Counter({tenant.get(): len(pairs)})
        if self._waiting[tenant.get()] >= _MOST_WAITING:
            raise OverloadedError("Too many claims are waiting for the entailment model.", retry_after_s=5)
        self._waiting += own
        try:
            with time_stage("entail"):
                return await self._batcher.run(self._pairs, pairs)
        finally:
            self._waiting -= own

    def _tokens(self, pair: Pair) -> int:
        return estimate_tokens(pair.premise + pair.claim, self._window)

    def _predict(self, pairs: list[Pair]) -> list[Entailment]:
        obstacles = [self._obstacle(pair) for pair in pairs]
        readable = [(pair.premise, pair.claim) for pair, why in zip(pairs, obstacles, strict=True) if not why]
        rows = iter(
            self._model.predict(readable, batch_size=len(pairs), show_progress_bar=False, convert_to_tensor=True)
            if readable
            else ()
        )
        return [
            Entailment(unchecked=why) if why else self._chances(next(rows).float().softmax(-1)) for why in obstacles
        ]

    def _chances(self, row: Sequence[float]) -> Entailment:
        names = [name for name in ("entailment", "contradiction") if name in self._labels]
        return Entailment.model_validate({name: float(row[self._labels[name]]) for name in names})

    def _obstacle(self, pair: Pair) -> Obstacle | None:
        if self._is_foreign(pair.premise) or self._is_foreign(pair.claim):
            return "language"
        # A premise that is cut short may lose its exception.
        tokens = self._model.tokenizer(pair.premise, pair.claim, verbose=False)["input_ids"]
        return "too_long" if len(tokens) > self._window else None

    def _is_foreign(self, text: str) -> bool:
        chances: dict[str, float] = dict(self._identifier.rank(text.lower()))
        return max(chances.values()) > _FOREIGN * max(chances.get(language, 0) for language in self._languages)


def open_entailer(settings: SearchSettings) -> Entailer | None:
    """None where it is off or can't be had. Searches need no such model, so the retriever starts without it."""
    if not settings.checks_meaning:
        return None
    try:
        return Entailer(settings)
    except UnavailableError as error:
        log.error("Claims will be unchecked. %s", error.detail)
        return None
