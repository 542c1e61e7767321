"""An answer as a chat completion, whole or in chunks."""

import json
import time
import uuid
from typing import Any, Literal

from pydantic import BaseModel, Field

from dossier.answerer.integrations.openai_chat.conversation import ChatRequest
from dossier.answerer.integrations.openai_chat.errors import error_body
from dossier.answerer.integrations.openai_chat.text import claim_text
from dossier.api.answer import AnswerResponse
from dossier.api.base import Output
from dossier.api.errors import Problem
from dossier.api.events import ClaimEvent, Event
from dossier.web.replies import HEARTBEAT, EventReply, Work, frame

FinishReason = Literal["stop", "length", "content_filter"]


class AssistantMessage(Output):
    role: Literal["assistant"] = "assistant"
    content: str


class ChatChoice(Output):
    index: int = 0
    message: AssistantMessage
    finish_reason: FinishReason


class ChatUsage(Output):
    """The answer model's tokens. Those of the search are in `dossier.retrieval.usage`."""

    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChatHeading(Output):
    """What every chunk of one completion repeats."""

    id: str = Field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = Field(default_factory=lambda: int(time.time()))
    model: str


class ChatCompletion(ChatHeading):
    object: Literal["chat.completion"] = "chat.completion"
    choices: list[ChatChoice]
    usage: ChatUsage
    dossier: AnswerResponse | None = Field(
        description="The body of `POST /answer`, with each citation's offsets. Null for a front end's own request."
    )


def completion(model: str, content: str, response: AnswerResponse | None = None) -> ChatCompletion:
    """It has no `response` where no search and no model went into it."""
    finish_reason: FinishReason = "stop"
    if response and response.status == "incomplete":
        is_filtered = any(warning.code == "content_filter" for warning in response.warnings)
        finish_reason = "content_filter" if is_filtered else "length"
    tokens_in, tokens_out = (response.usage.input_tokens, response.usage.output_tokens) if response else (0, 0)
    return ChatCompletion(
        model=model,
        choices=[ChatChoice(message=AssistantMessage(content=content), finish_reason=finish_reason)],
        usage=ChatUsage(prompt_tokens=tokens_in, completion_tokens=tokens_out, total_tokens=tokens_in + tokens_out),
        dossier=response,
    )


class ChunkReply(EventReply):
    """Streams work that ends in a `ChatCompletion`: each claim once it is checked, then the rest of the text."""

    def __init__(self, work: Work, heartbeat_s: float, chat: ChatRequest) -> None:
        super().__init__(work, heartbeat_s)
        self.heading = ChatHeading(model=chat.model).model_dump() | {"object": "chat.completion.chunk"}
        self.include_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        self.opened = False
        self.characters_sent = 0

    def event_frame(self, event: Event) -> bytes:
        if isinstance(event, ClaimEvent):
            return self._text(claim_text(event))
        return HEARTBEAT if self.opened else self._text("")

    def result_frame(self, result: BaseModel) -> bytes:
        assert isinstance(result, ChatCompletion)
        [choice] = result.choices
        frames = [
            self._text(choice.message.content[self.characters_sent :]),
            self._chunk(_choices({}, choice.finish_reason), **result.model_dump(mode="json", include={"dossier"})),
        ]
        if self.include_usage:
            frames.append(self._chunk([], usage=result.usage.model_dump()))
        return b"".join(frames) + frame("[DONE]")

    def error_frame(self, problem: Problem) -> bytes:
        return frame(error_body(problem)) + frame("[DONE]")

    def _text(self, content: str) -> bytes:
        role = {} if self.opened else {"role": "assistant"}
        self.opened = True
        self.characters_sent += len(content)
        return self._chunk(_choices({**role, "content": content}))

    def _chunk(self, choices: list[dict[str, Any]], **fields: Any) -> bytes:
        return frame(json.dumps({**self.heading, "choices": choices, **fields}))


def _choices(delta: dict[str, str], finish_reason: str | None = None) -> list[dict[str, Any]]:
    return [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
