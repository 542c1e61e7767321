"""What Open WebUI asks of a model beside the user's questions: a title, tags, follow-ups and the like.

Each is a message that begins with `### Task:`, names the key of the JSON that it wants, and holds the chat. It also
wraps a real question in `### Task:` where the user has attached a file, and then gives a `<context>`.
"""

import json
import re

_OPENING = "### Task:"
_CHAT = "<chat_history>"
_FIRST_QUESTION = re.compile(r"^USER: *(\S.*)", re.MULTILINE)
_TITLE_WORDS = 8
_TITLE_CHARACTERS = 80
_NOTHING = {"tags": [], "follow_ups": [], "queries": [], "text": "", "prompt": ""}


def chore_reply(message: str) -> str | None:
    """None where the message is a question. A title is the chat's first words, and every other chore gets nothing."""
    task, _, chat = message.partition(_CHAT)
    if not task.startswith(_OPENING) or "<context>" in task:
        return None
    if wanted := {key: nothing for key, nothing in _NOTHING.items() if f'"{key}"' in task}:
        return json.dumps(wanted)
    question = _FIRST_QUESTION.search(chat)
    title = " ".join(question[1].split()[:_TITLE_WORDS])[:_TITLE_CHARACTERS] if question else "Dossier"
    return json.dumps({"title": title}, ensure_ascii=False)
