"""A GPU box without the GPU: a real retriever process, with real stores, in front of a simulated vLLM process.

The embedder and reranker are simulated too. Alone, a search takes 10 ms to embed and 140 ms to rerank 50 chunks, on
top of the real time of the indexes. Searches at the same moment are taken to share a batch, and to take as long as
one. With `serial_reranker` they gain nothing from that, and wait for each other.

A search's result is cut to 2,048 tokens, since ten chunks of the handbooks and contracts that were measured come to
that (198 tokens each), and the synthetic chunks are twice as long. At the limit of 4,096 the model's own time is
longer, so Dossier adds less to it and also saves less of it.
"""

import asyncio
import os
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from multiprocessing import get_context
from multiprocessing.process import BaseProcess
from pathlib import Path
from unittest import mock

import httpx2
import numpy as np
import uvicorn

from benchmarks import simulated_vllm
from benchmarks.synthetic_corpus import SyntheticCorpus, SyntheticEmbedder
from dossier.web import server

CHUNKS, RESULT_TOKENS = 2_000, 2_048
EMBED_SECONDS, RERANK_SECONDS, DEPTH = 0.010, 0.140, 50


class Embedder(SyntheticEmbedder):
    def __init__(self, corpus: SyntheticCorpus) -> None:
        self._vectors = corpus.vectors

    async def embed_queries(self, texts: Sequence[str]) -> np.ndarray:
        await asyncio.sleep(EMBED_SECONDS)
        return self._vectors[[zlib.crc32(text.encode()) % len(self._vectors) for text in texts]]


class Reranker:
    name, depth = "simulated", DEPTH

    def __init__(self, serial: bool) -> None:
        self._device = asyncio.Lock() if serial else nullcontext()

    async def score(self, query: str, passages: Sequence[str]) -> list[float]:
        async with self._device:
            await asyncio.sleep(max(EMBED_SECONDS, RERANK_SECONDS * len(passages) / DEPTH))
        return [zlib.crc32(f"{query}{passage}".encode()) / 2**30 for passage in passages]


@dataclass(frozen=True)
class Box:
    url: str
    vllm_url: str
    process: BaseProcess

    def wait(self) -> None:
        for address in (f"{self.vllm_url}/totals", f"{self.url}/readyz"):
            while not _answers(address):
                if not self.process.is_alive():
                    raise SystemExit("The retriever did not start.")
                time.sleep(0.5)

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def model_seconds(self) -> float:
        return httpx2.get(f"{self.vllm_url}/totals", trust_env=False, timeout=60).json()["model_seconds"]


def queries(count: int) -> list[str]:
    return [text for text, _ in SyntheticCorpus(CHUNKS).queries(count)]


@contextmanager
def start_box(cards: int, *, plain: bool = False, serial_reranker: bool = False, **settings: object) -> Iterator[Box]:
    """`plain` is the baseline: it runs a turn's calls one after another, and lets the model finish its list."""
    corpus = SyntheticCorpus(CHUNKS)
    corpus.open()  # Builds the corpus the first time.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "data"
        shutil.copytree(corpus.settings.data_dir, folder)
        vllm_url, _ = _spawn(stack, simulated_vllm.serve)
        settings |= {"data_dir": folder, "vllm_urls": [f"{vllm_url}/{card}" for card in range(cards)]}
        settings.setdefault("result_tokens", RESULT_TOKENS)
        url, process = _spawn(stack, _serve_retriever, settings, plain, serial_reranker)
        yield Box(url, vllm_url, process)


def _spawn(stack: ExitStack, serve, *arguments: object) -> tuple[str, BaseProcess]:
    with server.bind("127.0.0.1", 0) as listener:
        process = get_context("spawn").Process(target=serve, args=(listener, *arguments))
        process.start()
        stack.callback(process.join)
        stack.callback(process.kill)
        return f"http://127.0.0.1:{listener.getsockname()[1]}", process


def _answers(url: str) -> bool:
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False


def _serve_retriever(listener: socket.socket, given: dict, plain: bool, serial_reranker: bool) -> None:
    from dossier.retriever.app import create_app
    from dossier.retriever.settings import RetrieverSettings

    if plain:
        mock.patch("dossier.retriever.agent.tools.Tools._start", lambda *_: {}).start()
        mock.patch("dossier.retriever.policies.context1.policy.count_complete", lambda *_: 0).start()
    # Defaults only: the operator's environment could name real stores.
    settings = RetrieverSettings.model_construct(**given)
    app = create_app(settings, Embedder(SyntheticCorpus(CHUNKS)), Reranker(serial_reranker))
    config = server.server_config(app, settings)
    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(server.serve(app, uvicorn.Server(config), listener))
