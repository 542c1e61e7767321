"""One episode's conversation, kept as token ids. It only grows, but for the results that a prune edits."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import date

from dossier.retriever.agent.episode import Outcome, pruned_by
from dossier.retriever.index.chunk import Chunk
from dossier.retriever.policies.aliases import Aliases
from dossier.retriever.policies.calls import Invocation
from dossier.retriever.policies.context1.harmony import Harmony, Writer
from dossier.retriever.policies.context1.prompt import BATCH
from dossier.retriever.policies.context1.results import Results, to_json
from dossier.retriever.policies.context1.settings import Context1Settings


@dataclass
class _Exchange:
    """What the model said in one turn, and what it got back."""

    said: list[int]
    tools: Sequence[str]
    outcomes: tuple[Outcome, ...] = ()
    usage_line: str = ""
    pruned: frozenset[str] = frozenset()
    replies: dict[frozenset[str], list[int]] = field(default_factory=dict)
    """The reply as it reads with each set of chunks pruned."""

    def losing(self, pruned: Set[str]) -> frozenset[str]:
        return self.pruned | {
            hit.chunk.id for outcome in self.outcomes for hit in outcome.hits if hit.chunk.id in pruned
        }


class Transcript:
    """The `Context` of the `context1` policy."""

    def __init__(
        self, harmony: Harmony, settings: Context1Settings, query: str, aliases: Aliases | None = None
    ) -> None:
        self.aliases = aliases or Aliases()
        self.writer = Writer(harmony)
        self._wording = harmony.prompt.budget
        self._settings = settings
        self._results = Results(self.aliases, self.writer, harmony.prompt.more_matches)
        self._exchanges: list[_Exchange] = []
        self._current = _Exchange([], ())

        opening, task = harmony.opening(settings.prompt_date or date.today()), harmony.prompt.task_for(query)
        self.used = len(opening) + len(self.writer.user(task))
        self._opening = opening + self.writer.user(task + self._usage_line())

    def prompt(self) -> list[int]:
        over = self._wording.soft and self.used > self._settings.soft_budget
        reminder = self.writer.user(self._counted(self._wording.soft, self.used)) if over else []
        return [*self._history(len(self._exchanges)), *reminder, *self.writer.cue()]

    def closing_prompt(self, reasoning: str, limit: int) -> list[int] | None:
        """A prompt that ends in the final channel's header. The last turns are left out if it would pass `limit`."""
        cue = [*self.writer.cue(), *self.writer.final_channel()]
        thought = self.writer.reasoning(reasoning)
        for turns in range(len(self._exchanges), 0, -1):
            history = self._history(turns)
            if (spare := limit - len(history) - len(cue)) >= 0:
                return [*history, *(thought if len(thought) <= spare else []), *cue]
        return None

    def begin(self, reasoning: str, invocations: Sequence[Invocation]) -> list[int]:
        """Start a turn with what the model said. Returns that, in the form that its training histories had."""
        said = self.writer.reasoning(reasoning)
        if len(invocations) == 1:
            said += self.writer.call(invocations[0].tool, to_json(invocations[0].arguments))
        elif invocations:
            batch = [{"tool_name": each.tool, "parameters": each.arguments} for each in invocations]
            said += self.writer.call(BATCH, to_json(batch))
        self._current = _Exchange(said, [each.tool for each in invocations])
        return said

    def refusal(self, used: int) -> str:
        return self._counted(self._wording.hard, used)

    def size(self, chunk: Chunk) -> int:
        return self._results.size(chunk)

    def used_with(self, outcomes: Sequence[Outcome]) -> int:
        pruned = pruned_by(outcomes)
        earlier = sum(len(each.said) + len(self._reply(each, each.losing(pruned))) for each in self._exchanges)
        # The budget asks several times about each call, and the answer changes only with the outcomes.
        if self._current.outcomes != tuple(outcomes):
            self._current = _Exchange(self._current.said, self._current.tools, tuple(outcomes))
        return len(self._opening) + earlier + len(self._current.said) + len(self._reply(self._current, frozenset()))

    def add(self, outcomes: Sequence[Outcome]) -> None:
        self.used = self.used_with(outcomes)
        pruned = pruned_by(outcomes)
        for exchange in self._exchanges:
            exchange.pruned = exchange.losing(pruned)
        self._exchanges.append(replace(self._current, usage_line=self._usage_line(), replies={}))

    def _usage_line(self) -> str:
        return self._wording.usage and f"\n\n{self._counted(self._wording.usage, self.used)}"

    def _counted(self, wording: str, used: int) -> str:
        for name, tokens in (
            ("used", used),
            ("budget", self._settings.soft_budget),
            ("window", self._settings.context_window),
        ):
            wording = wording.replace(f"{{{name}}}", str(tokens))
        return wording

    def _history(self, turns: int) -> list[int]:
        tokens = list(self._opening)
        for exchange in self._exchanges[:turns]:
            tokens += exchange.said
            tokens += self._reply(exchange, exchange.pruned)
        return tokens

    def _reply(self, exchange: _Exchange, pruned: frozenset[str]) -> list[int]:
        if pruned not in exchange.replies:
            texts = self._results.texts(exchange.outcomes, pruned, exchange.usage_line)
            exchange.replies[pruned] = self._message(exchange.tools, texts) if texts else []
        return exchange.replies[pruned]

    def _message(self, tools: Sequence[str], texts: list[str]) -> list[int]:
        if not tools:
            # The model made no call, so there is no tool for the complaint to come from.
            return self.writer.user(texts[0])
        if len(tools) == 1:
            return self.writer.result(tools[0], to_json(texts[0]))
        pairs = zip(tools, texts, strict=False)
        batch = [{"type": "tool_result", "name": tool, "content": [text]} for tool, text in pairs]
        return self.writer.result(BATCH, to_json(batch))
