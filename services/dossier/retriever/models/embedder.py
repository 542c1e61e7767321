"""Turns queries and chunks into unit vectors."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

from dossier.retriever.models.batching import SHARED, Batcher, Task, estimate_tokens
from dossier.retriever.models.device import choose_device
from dossier.retriever.models.files import locate
from dossier.retriever.models.loading import load
from dossier.retriever.models.prefixes import find_prefixes
from dossier.retriever.models.settings import SearchSettings
from dossier.web.metrics import time_stage

Vectors = NDArray[np.float32]


class Embedder:
    """Loading blocks for seconds. Afterwards any event loop may use it."""

    def __init__(self, settings: SearchSettings, batcher: Batcher = SHARED) -> None:
        device = choose_device(settings)
        folder = locate(settings.embedder)
        self._model = load(SentenceTransformer, folder)
        self._batcher = batcher
        fingerprint = _fingerprint(self._model)
        device.place(self._model)

        prefixes = find_prefixes(settings.embedder, folder, fingerprint)
        query_prefix = settings.embedder_query_prefix or prefixes.query
        passage_prefix = settings.embedder_passage_prefix or prefixes.passage
        tokens = partial(estimate_tokens, window=self._model.max_seq_length)
        self._queries = Task(partial(self._encode, query_prefix), tokens, device.batch_tokens)
        self._passages = Task(partial(self._encode, passage_prefix), tokens, device.batch_tokens, urgent=False)

        self.source = settings.embedder
        """The hub name or the folder, for people to read."""
        self.dimensions: int = self._model.get_embedding_dimension()
        digest = hashlib.sha256(f"{fingerprint} {passage_prefix}".encode()).hexdigest()
        self.name = f"{self._model.config.model_type}-{self.dimensions}-{digest[:12]}"
        """The same wherever the model is kept, and different wherever stored vectors would be."""
        # A copy, since the model's own truncates and pads, and is not safe to share between threads.
        self.tokenizer: Tokenizer = Tokenizer.from_str(self._model.tokenizer.backend_tokenizer.to_str())
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.window: int = self._model.max_seq_length - len(self.tokenizer.encode(passage_prefix))
        """The tokens of a chunk that the model reads, after its prefix and special tokens."""

    async def embed_queries(self, texts: Sequence[str]) -> Vectors:
        with time_stage("embed"):
            return self._stack(await self._batcher.run(self._queries, texts))

    async def embed_passages(self, texts: Sequence[str]) -> Vectors:
        """Runs behind any queries."""
        with time_stage("embed_passages"):
            return self._stack(await self._batcher.run(self._passages, texts))

    def _stack(self, rows: list[Vectors]) -> Vectors:
        return np.array(rows, dtype=np.float32).reshape(len(rows), self.dimensions)

    def _encode(self, prefix: str, texts: list[str]) -> Vectors:
        encoded = self._model.encode(
            texts, prompt=prefix, batch_size=len(texts), show_progress_bar=False, convert_to_tensor=True
        )
        # Normalised here, since half precision leaves lengths further from 1 than close matches are from each other.
        vectors: Vectors = encoded.float().cpu().numpy()
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors


def _fingerprint(model: Any) -> str:
    """A digest of a sample of every weight matrix, which survives copying the model and saving it again."""
    digest = hashlib.sha256()
    for name, parameter in sorted(model.named_parameters()):
        # Many checkpoints leave out BERT's unused pooler, which is then random on every load.
        if "pooler" not in name:
            values = parameter.detach().flatten()
            digest.update(values[:: max(1, len(values) // 4096)].float().numpy().tobytes())
    return digest.hexdigest()[:16]
