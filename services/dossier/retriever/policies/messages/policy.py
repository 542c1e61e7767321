"""Lets the model choose each action, and makes it conclude while there are still time and tokens."""

import asyncio
import time
from functools import partial

from dossier.api.errors import DeadlineError, DependencyError
from dossier.api.retrieve import StopReason
from dossier.llm.metered import CeilingError, MeteredModel
from dossier.llm.prompt import Prompt
from dossier.llm.reply import Completion
from dossier.retriever.agent.actions import Action, Conclusion, Mistake, ToolCalls
from dossier.retriever.agent.average import MovingAverage
from dossier.retriever.agent.episode import Episode
from dossier.retriever.agent.policy import SEARCH_SECONDS, EngineError, GaveUpError, episode_failure
from dossier.retriever.policies.aliases import Shown, conclude, is_usable
from dossier.retriever.policies.calls import one_turn
from dossier.retriever.policies.messages.conversation import SYSTEM, Conversation
from dossier.retriever.policies.messages.prompt import PROMPT
from dossier.retriever.policies.messages.replies import Said, read_call, read_conclusion, read_reply

_CLOSING_TURNS = 1.5
"""The time kept for the conclusion, in usual turns: one, and a margin for a slow reply."""


class MessagesPolicy:
    def __init__(
        self, model: MeteredModel, conversation: Conversation, turn_seconds: MovingAverage, episode: Episode
    ) -> None:
        self._model = model
        self._conversation = conversation
        self._turn_seconds = turn_seconds
        self._time_given = episode.seconds_left
        self._call_ids: set[str] = set()

    async def act(self, episode: Episode) -> Action:
        shown = self._conversation.aliases.shown(episode.seen.values())
        if shown:
            episode.must_conclude = episode.must_conclude or self._limit_ahead(episode)
        elif episode.must_conclude:
            raise GaveUpError(episode.must_conclude)
        if episode.must_conclude:
            self._conversation.remind(PROMPT.closing)

        completion = await self._ask(episode, bool(shown))
        if completion.declined:
            episode.warn(completion.declined, f"The search model's reply {completion.shortfall}.")
            raise GaveUpError(completion.declined)
        said = read_reply(completion, self._call_ids)
        if conclusion := _conclusion(episode, said, shown):
            return conclusion
        self._conversation.begin(said.parts, completion.tokens.input)
        calls = one_turn(said.invocations, partial(read_call, shown=shown))
        complaint = PROMPT.no_action if completion.finished else PROMPT.cut_off
        return ToolCalls(said.reasoning, calls or (Mistake("none", {}, complaint),))

    def _limit_ahead(self, episode: Episode) -> StopReason | None:
        """The limit that leaves room for this turn, but not for a further one."""
        if episode.seconds_left < self._turn_seconds.value + episode.closing_seconds:
            return "deadline"
        # This prompt is paid for now, and the next holds it again, with results as large as the average so far.
        prompt = Prompt(SYSTEM, self._conversation.messages(), PROMPT.tools).tokens
        return "token_limit" if self._model.room < 2 * prompt + prompt // len(episode.turns) else None

    async def _ask(self, episode: Episode, has_seen: bool) -> Completion:
        # With nothing seen, time is kept for another policy if the provider is busy, or for one search if it is slow.
        self._model.wait_until = episode.deadline - (0 if has_seen else episode.seconds_left / 2)
        patience = None if has_seen else episode.seconds_left - min(SEARCH_SECONDS, self._time_given / 4)
        began = time.monotonic()
        try:
            async with asyncio.timeout(patience):
                completion = await self._model.ask(SYSTEM, self._conversation.messages(), tools=PROMPT.tools)
        except CeilingError as error:
            raise GaveUpError("token_limit") from error
        except DeadlineError as error:
            raise GaveUpError("deadline") from error
        except DependencyError as error:
            raise episode_failure(episode, EngineError(error.detail, retry_after_s=error.retry_after_s)) from error
        finally:
            spending, spent = episode.spending, self._model.spent
            spending.prompt_tokens, spending.cached_tokens = spent.input, spent.cache_read
            spending.completion_tokens, spending.cost_usd = spent.output, self._model.usage.cost_usd
        spending.peak_context_tokens = max(
            spending.peak_context_tokens, completion.tokens.input + completion.tokens.output
        )
        self._turn_seconds.add(time.monotonic() - began)
        episode.closing_seconds = min(_CLOSING_TURNS * self._turn_seconds.value, self._time_given / 2)
        return completion


def _conclusion(episode: Episode, said: Said, shown: Shown) -> Conclusion | None:
    """A `conclude` ends the episode, unless it can't be used and the model has a turn left to do better."""
    lists = [entries for sent in said.invocations if (entries := read_conclusion(sent)) is not None]
    entries = [entry for each in lists for entry in each]
    if not lists or (len(lists) < len(said.invocations) and not episode.must_conclude):
        return None
    return conclude(episode, said.reasoning, entries, shown) if is_usable(episode, entries, shown) else None
