"""One episode's messages. But for a prune they only grow, so that the provider's cache holds."""

import json
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from dossier.llm.prompt import CACHED, Block, Message
from dossier.retriever.agent.episode import Episode, Outcome, pruned_by
from dossier.retriever.index.chunk import Chunk
from dossier.retriever.policies.aliases import Aliases
from dossier.retriever.policies.messages.prompt import PROMPT
from dossier.retriever.policies.messages.replies import THINKING
from dossier.retriever.policies.messages.results import Results

SYSTEM: list[Block] = [{"type": "text", "text": PROMPT.system} | CACHED]
_POINTER_TOKENS = 12


@dataclass(frozen=True)
class _Exchange:
    """What the model said in one turn, and what it got back."""

    said: list[Block]
    outcomes: tuple[Outcome, ...] = ()
    pruned: frozenset[str] = frozenset()
    reminder: str | None = None
    context_edited: bool = False
    """Whether a result before it has changed since the model said it."""


class Conversation:
    """The `Context` of the `messages` policy. It estimates tokens, and each reply's own count corrects that."""

    def __init__(self, episode: Episode, soft_budget: int) -> None:
        self.aliases = Aliases(episode.document_numbers)
        self._results = Results(self.aliases)
        self._task = PROMPT.task_for(episode.query, episode.scope.totals.documents, episode.top_k)
        self._soft_budget = soft_budget
        self._exchanges: list[_Exchange] = []
        self._said: list[Block] = []
        self._visible: set[str] = set()
        self._unseen_tokens = _tokens(PROMPT.system + json.dumps(PROMPT.tools))
        """What the provider counts beyond the estimate of the messages."""
        self.used = self._count([])

    def messages(self, closing: bool) -> list[Message]:
        turns = list(self._turns(self._exchanges))
        # The last mark writes the cache. The one before finds the last turn's entry, however many blocks lie between.
        for content in turns[::-2][:2]:
            content[-1] = content[-1] | CACHED
        if closing:
            turns[-1].append(_text(PROMPT.closing))
        return [Message("assistant" if place % 2 else "user", content) for place, content in enumerate(turns)]

    def begin(self, said: list[Block], prompt_tokens: int) -> None:
        """Start a turn with what the model said to a prompt of that many tokens."""
        self._unseen_tokens = max(0, self._unseen_tokens + prompt_tokens - self.used)
        # A message can't be empty, or end in thinking.
        self._said = said if said and said[-1]["type"] not in THINKING else [*said, _text("(No reply.)")]

    def drop_stale_thinking(self) -> bool:
        """Whether there was any. Claude signs a thought with all before it, and refuses it once that has changed."""
        before = self._exchanges
        self._exchanges = [
            replace(each, said=[block for block in each.said if block["type"] not in THINKING])
            if each.context_edited
            else each
            for each in before
        ]
        self.used = self._count(self._exchanges)
        return self._exchanges != before

    def refusal(self, used: int) -> str:
        return PROMPT.hard

    def size(self, chunk: Chunk) -> int:
        return _POINTER_TOKENS if chunk.id in self._visible else _tokens(self._results.body(chunk))

    def used_with(self, outcomes: Sequence[Outcome]) -> int:
        return self._count(self._ended_by(outcomes))

    def add(self, outcomes: Sequence[Outcome]) -> None:
        self._exchanges = self._ended_by(outcomes)
        self.used = self._count(self._exchanges)
        self._visible = {chunk_id for each in self._exchanges for chunk_id in _ids(each) - each.pruned}
        if self.used > self._soft_budget:
            self._exchanges[-1] = replace(self._exchanges[-1], reminder=PROMPT.soft)

    def _ended_by(self, outcomes: Sequence[Outcome]) -> list[_Exchange]:
        pruned, edited, exchanges = pruned_by(outcomes), False, []
        for each in self._exchanges:
            lost = (_ids(each) & pruned) - each.pruned
            exchanges.append(replace(each, pruned=each.pruned | lost, context_edited=each.context_edited or edited))
            edited = edited or bool(lost)
        return [*exchanges, _Exchange(self._said, tuple(outcomes), context_edited=edited)]

    def _turns(self, exchanges: Sequence[_Exchange]) -> Iterator[list[Block]]:
        """The content of each message: the user's, then the assistant's and the user's in turn."""
        yield [_text(self._task)]
        above: set[Hashable] = set()
        for each in exchanges:
            texts = [self._results.text(outcome, each.pruned, above) for outcome in each.outcomes]
            ids = [block["id"] for block in each.said if block["type"] == "tool_use"]
            # Where the model made no call, there is no tool for the complaint to come from.
            reply = list(map(_result, ids, texts, each.outcomes)) if ids else list(map(_text, texts))
            yield each.said
            yield [*reply, *([_text(each.reminder)] if each.reminder else [])]

    def _count(self, exchanges: Sequence[_Exchange]) -> int:
        blocks = (block for content in self._turns(exchanges) for block in content)
        parts = (block.get(name) for block in blocks for name in ("text", "content", "thinking", "input"))
        return self._unseen_tokens + sum(_tokens(str(part)) for part in parts if part)


def _ids(exchange: _Exchange) -> set[str]:
    return {hit.chunk.id for outcome in exchange.outcomes for hit in outcome.hits}


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _result(call_id: str, text: str, outcome: Outcome) -> Block:
    failed = {"is_error": True} if outcome.error else {}
    return {"type": "tool_result", "tool_use_id": call_id, "content": text, **failed}


def _tokens(text: str) -> int:
    return len(text.encode()) // 4
