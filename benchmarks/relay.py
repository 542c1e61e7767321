"""A Messages endpoint's step that hands each request to a player, through `benchmarks.player`."""

import itertools
import threading

from benchmarks.player import Mailbox
from tests.standins.messages import Call, Reply
from tests.standins.vllm import encode

_SHORTEST_CACHED = 1_024


class PromptCache:
    """Counts tokens with gpt-oss's tokenizer. As at Anthropic, only a prefix whose end was marked is cached."""

    def __init__(self) -> None:
        self._marked: set[tuple[str, ...]] = set()

    def usage(self, call: Call) -> dict[str, int]:
        total, cached, prefix = 0, 0, ()
        for _, block in blocks(call):
            total, prefix = total + len(encode(block["text"])), (*prefix, block["text"])
            cached = total if prefix in self._marked else cached
            if "cache_control" in block and total >= _SHORTEST_CACHED:
                self._marked.add(prefix)
        return {"input_tokens": total - cached, "cache_read_input_tokens": cached}


class Relay:
    """The player sees all that a model would. A long block that it has been shown is named, and not printed again."""

    def __init__(self, mailbox: Mailbox, cache: PromptCache) -> None:
        self._mailbox = mailbox
        self._cache = cache
        self._numbers = itertools.count(1)
        self._names: dict[str, str] = {}
        self._lock = threading.Lock()

    def __call__(self, call: Call) -> Reply:
        with self._lock:
            number = str(next(self._numbers))
            parts = (
                self._part(role, block["text"], f"{number}.{n}") for n, (role, block) in enumerate(blocks(call), 1)
            )
            self._mailbox.ask(number, 1, "\n".join(parts))
            # The stream is opened and held, since the client gives up on a server that is silent for ten minutes.
            answered = threading.Event()
            reply = Reply([answered], usage=self._cache.usage(call))

        def wait_for_player() -> None:
            text = self._mailbox.reply_to(number, 1)
            reply.text.append(text)
            reply.usage["output_tokens"] = len(encode(text))
            answered.set()

        threading.Thread(target=wait_for_player, daemon=True).start()
        return reply

    def _part(self, role: str, text: str, name: str) -> str:
        if len(text) > 1_000 and self._names.setdefault(text, name) != name:
            return f"--- {role}: the same text as part {self._names[text]}"
        return f"--- {role}, part {name}\n{text.strip()}"


def blocks(call: Call) -> list[tuple[str, dict]]:
    contents = [("system", call.body["system"]), *((each["role"], each["content"]) for each in call.body["messages"])]
    return [
        (role, block)
        for role, content in contents
        for block in ([{"text": content}] if isinstance(content, str) else content)
    ]
