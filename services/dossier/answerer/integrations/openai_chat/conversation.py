"""A chat request, and what it asks: a user's question, or a front end's own chore."""

import json
import re
from datetime import date
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from dossier.answerer.integrations.openai_chat.text import substance
from dossier.api import limits
from dossier.api.answer import AnswerRequest
from dossier.api.errors import InvalidError, invalid_fields

_OPENING = "### Task:"
_CHAT = "<chat_history>"
_FIRST_QUESTION = re.compile(r"^USER: *(\S.*)", re.MULTILINE)
_TITLE_WORDS = 8
_TITLE_CHARACTERS = 80
_NOTHING = {"tags": [], "follow_ups": [], "queries": [], "text": "", "prompt": ""}

# Unlike the other requests, these ignore unknown fields: front ends send `temperature`, `tools` and much else.


class ContentPart(BaseModel):
    type: str
    text: str | None = None


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.text).strip()
        return (self.content or "").strip()


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model: str = Field(description="A collection, or several with commas between them.")
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    as_of: date | None = Field(None, description="The day whose terms are asked for. OpenAI's API has no such field.")

    model_config = {
        "json_schema_extra": {
            "examples": [{"model": "hr", "messages": [{"role": "user", "content": "When is the bonus paid?"}]}]
        }
    }

    def answer_request(self) -> AnswerRequest:
        instructions = [message.text for message in self.messages if message.role in ("system", "developer")]
        # Some front ends add an empty assistant message, as the place for the reply.
        turns = [m for m in self.messages if m.role == "user" or (m.role == "assistant" and m.text)]
        fields = {
            "query": _question(turns),
            "collections": [name.strip() for name in self.model.split(",")],
            "instructions": "\n\n".join(filter(None, instructions)) or None,
            "history": _history(turns[:-1]),
            "as_of": self.as_of,
        }
        try:
            return AnswerRequest.model_validate(fields)
        except ValidationError as error:
            faults = [{**fault, "loc": [_CHAT_NAMES[str(fault["loc"][0])]]} for fault in error.errors()]
            raise invalid_fields(faults) from error


_CHAT_NAMES = {
    "query": "the last user message",
    "collections": "model",
    "instructions": "the system messages",
    "history": "an earlier message",
}


def _question(turns: list[ChatMessage]) -> str:
    if not turns or turns[-1].role != "user":
        raise InvalidError("messages: end the conversation with a user message, which is the question.")
    content = turns[-1].content
    if isinstance(content, list) and any(part.text is None for part in content):
        raise InvalidError("messages: only text is read. Remove the attachment, or add it to the collection.")
    return turns[-1].text


def _history(turns: list[ChatMessage]) -> list[dict[str, str]]:
    """The latest exchanges, cut to the limits: a front end sends the whole chat each time and can't shorten it."""
    exchanges: list[dict[str, str]] = []
    for message in turns:
        if message.role == "user" and message.text:
            exchanges.append({"question": message.text[: limits.QUERY_CHARACTERS], "answer": ""})
        elif message.role == "assistant" and exchanges:
            answer = f"{exchanges[-1]['answer']}\n\n{substance(message.text)}".strip()
            exchanges[-1]["answer"] = answer[: limits.HISTORY_ANSWER_CHARACTERS]
    return exchanges[-limits.HISTORY_EXCHANGES :]


def chore_reply(message: str) -> str | None:
    """For what Open WebUI asks beside the questions: a title, tags, follow-ups and the like. None for a question.

    Each is a message that begins with `### Task:`, names the key of the JSON that it wants, and holds the chat. It also
    wraps a real question in `### Task:` where the user has attached a file, and then gives a `<context>`.
    A title is the chat's first words, and every other chore gets nothing.
    """
    task, _, chat = message.partition(_CHAT)
    if not task.startswith(_OPENING) or "<context>" in task:
        return None
    if wanted := {key: nothing for key, nothing in _NOTHING.items() if f'"{key}"' in task}:
        return json.dumps(wanted)
    question = _FIRST_QUESTION.search(chat)
    title = " ".join(question[1].split()[:_TITLE_WORDS])[:_TITLE_CHARACTERS] if question else "Dossier"
    return json.dumps({"title": title}, ensure_ascii=False)
