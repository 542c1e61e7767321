"""A simulated vLLM serving a simulated Context-1, over HTTP. Its rates are assumptions, not measurements.

Each card, at `/<card>/v1/completions`, is an RTX A6000. It prefills 6,000 tokens a second, one request at a time, and
decodes 80 a second for one stream, and less for each of several (see `decode_rate`). Its KV cache holds five full
contexts in blocks of 16 tokens. Blocks of finished requests stay as a prefix cache until they are needed, and a request
that doesn't fit waits. Closing the connection aborts a request.

The model reasons for 250 tokens a turn, and ends with a list of 15 entries of 50 tokens. Over 20 episodes it averages
5.2 turns (2 to 16) and 2.56 calls a turn. Past 12,000 tokens, the first call of a turn prunes all but five chunks.
"""

import asyncio
import json
import random
import re
import socket
import time
from collections import OrderedDict, defaultdict
from collections.abc import AsyncIterator
from itertools import accumulate

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from openai_harmony import HarmonyEncodingName, load_harmony_encoding
from starlette.requests import ClientDisconnect

PREFILL_RATE = 6_000
MEMORY_GB_A_SECOND, SHARE_REACHED = 768, 0.75
SHARED_GB, EXPERTS_GB, EXPERTS_A_TOKEN = 2.4, 38.2, 4 / 32
REASONING_TOKENS, ENTRIES, ENTRY_TOKENS = 250, 15, 50
BLOCK, KV_TOKENS = 16, 5 * 32_768
TURNS = [16, 4, 3, 10, 5, 2, 8, 4, 3, 7, 4, 6, 5, 3, 6, 4, 2, 5, 4, 3]
CALLS = [2, 3, 1, 4, 2, 3, 2, 5, 1, 3, 2, 4, 3, 1, 2, 3, 2, 5, 1, 3, 2, 4, 3, 1, 2]
PRUNE_ABOVE, KEPT_CHUNKS = 12_000, 5


def decode_rate(streams: int) -> float:
    """Tokens a second for each stream. A step reads the shared weights, and every expert that any stream chose."""
    gigabytes = SHARED_GB + EXPERTS_GB * (1 - (1 - EXPERTS_A_TOKEN) ** streams)
    return SHARE_REACHED * MEMORY_GB_A_SECOND / gigabytes


class Model:
    """The nth query that it meets gets the nth shape of episode, so two servers asked alike do the same work."""

    def __init__(self) -> None:
        self._encoding = load_harmony_encoding(HarmonyEncodingName.HARMONY_GPT_OSS)
        self._episodes: dict[str, int] = {}

    def reply(self, prompt: list[int]) -> list[int]:
        text = self._encoding.decode(prompt)
        query = text.partition("<query>")[2].partition("</query>")[0]
        episode, turn = self._episodes.setdefault(query, len(self._episodes)), text.count("[Token usage: ")
        shown = re.findall(r"# DOCUMENT ID: (\w+)", text)
        if text.endswith("final<|message|>"):
            return self._encode(self._list(shown))
        reasoning = f"<|channel|>analysis<|message|>{' so' * REASONING_TOKENS}<|end|><|start|>assistant<|channel|>"
        if turn >= TURNS[episode % len(TURNS)]:
            return self._encode(f"{reasoning}final<|message|>{self._list(shown)}")

        earlier_turns = sum(TURNS[each % len(TURNS)] - 1 for each in range(episode)) + turn - 1
        # Searches of one turn share words with the query, so that their candidates overlap as real ones do.
        words, choose = query.split(), random.Random(f"{query} {turn}").sample
        calls = [
            {"tool_name": "search_corpus", "parameters": {"query": " ".join(choose(words, len(words) // 2))}}
            for _ in range(CALLS[earlier_turns % len(CALLS)])
        ]
        if len(prompt) > PRUNE_ABOVE:
            calls[0] = {"tool_name": "prune_chunks", "parameters": {"chunk_ids": shown[KEPT_CHUNKS:]}}
        header = "commentary to=functions.multi_tool_use <|constrain|>json<|message|>"
        return self._encode(f"{reasoning}{header}{json.dumps({'tool_calls': calls})}<|call|>")

    def _list(self, shown: list[str]) -> str:
        """Always of full length, though one search may have shown fewer chunks."""
        entry = "<Document id={}><Justification>Why{}.</Justification></Document>\n"
        padding = " so" * (ENTRY_TOKENS - len(self._encode(entry.format("1_0", ""))))
        return "".join(entry.format(alias, padding) for alias in (shown * ENTRIES)[:ENTRIES]) + "<|return|>"

    def _encode(self, text: str) -> list[int]:
        return self._encoding.encode(text, allowed_special="all")


class Card:
    def __init__(self) -> None:
        self._blocks: OrderedDict[int, None] = OrderedDict()
        self.streams = 0
        self._held = 0
        self._prefilling_until = 0.0

    async def admit(self, blocks: list[int], tokens: int, arrived: float) -> tuple[int, float]:
        """Take room for a request of `tokens`. Returns the tokens found cached, and when its prefill may begin."""
        while self._held + tokens > KV_TOKENS:
            await asyncio.sleep(0.05)
            arrived = time.monotonic()
        self._held += tokens
        self.streams += 1
        found = next((place for place, block in enumerate(blocks) if block not in self._blocks), len(blocks))
        for block in blocks[:found]:
            del self._blocks[block]
        while self._blocks and len(self._blocks) * BLOCK > KV_TOKENS - self._held:
            self._blocks.popitem(last=False)
        return found * BLOCK, max(arrived, self._prefilling_until)

    def prefill(self, begins: float, tokens: int) -> float:
        self._prefilling_until = begins + tokens / PREFILL_RATE
        return self._prefilling_until

    def release(self, blocks: list[int], tokens: int) -> None:
        self._held -= tokens
        self.streams -= 1
        # The tail goes in first and so is evicted first, as in vLLM.
        self._blocks.update(dict.fromkeys(reversed(blocks)))


def _block_hashes(tokens: list[int], salt: str | None) -> list[int]:
    blocks = (tuple(tokens[start : start + BLOCK]) for start in range(0, len(tokens) - BLOCK + 1, BLOCK))
    return list(accumulate(blocks, lambda before, block: hash((before, block)), initial=hash(salt)))[1:]


def _event(**fields: object) -> str:
    return f"data: {json.dumps(fields)}\n\n"


def create_app() -> FastAPI:
    app, model, cards = FastAPI(), Model(), defaultdict(Card)
    totals = {"model_seconds": 0.0}

    async def generate(card: Card, body: dict, arrived: float) -> AsyncIterator[str]:
        prompt, salt = body["prompt"], body.get("cache_salt")
        tokens = model.reply(prompt)[: body["max_tokens"]]
        size, written = len(prompt) + len(tokens), 0
        cached, begins = await card.admit(_block_hashes(prompt[:-1], salt), size, arrived)
        try:
            decoded_at = card.prefill(begins, len(prompt) - cached)
            while written < len(tokens):
                step = 1 / decode_rate(card.streams)
                await asyncio.sleep(decoded_at + step - time.monotonic())
                # The schedule is absolute: if this process falls behind, it catches up in one event, as vLLM does.
                due = min(len(tokens), written + max(1, int((time.monotonic() - decoded_at) / step)))
                decoded_at += (due - written) * step
                finish = None if due < len(tokens) else "length" if due == body["max_tokens"] else "stop"
                choice = {"text": "", "token_ids": tokens[written:due], "finish_reason": finish}
                yield _event(choices=[choice | {"prompt_token_ids": None if written else prompt}])
                written = due
            yield _event(choices=[], usage={"prompt_tokens_details": {"cached_tokens": cached}}) + "data: [DONE]\n\n"
        finally:
            totals["model_seconds"] += (len(prompt) - cached) / PREFILL_RATE + written / decode_rate(1)
            card.release(_block_hashes(prompt + tokens[:written], salt), size)

    @app.post("/{card}/v1/completions")
    async def complete(card: int, request: Request) -> Response:
        try:
            body = await request.body()
        except ClientDisconnect:
            return Response()
        arrived = time.monotonic()
        return StreamingResponse(generate(cards[card], json.loads(body), arrived), media_type="text/event-stream")

    @app.get("/{card}/health")
    async def health(card: int) -> Response:
        return Response()

    @app.get("/totals")
    async def report() -> dict[str, float]:
        """The model's own time: the tokens that it prefilled and decoded, at its rates, with no waiting."""
        return totals

    return app


def serve(listener: socket.socket) -> None:
    uvicorn.Server(uvicorn.Config(create_app(), log_level="warning", timeout_graceful_shutdown=1)).run([listener])
