"""The player's side of the benchmarks `play`, `answers` and `judge`. It needs only the standard library.

  python benchmarks/player.py MAILBOX          prints the next page of requests, and waits if there is none
  python benchmarks/player.py MAILBOX REPLIES  first sends the replies to some questions; `-` reads them from stdin

A reply in words follows a line with its question's number:

  === 3
  The first reply.
  === 4
  The second.

For a search model REPLIES is JSON, with a list of [tool, input] for each question's number:

  {"3": [["search_corpus", {"query": "notice"}], ["grep_corpus", {"pattern": "Term"}]],
   "4": [["conclude", {"chunks": [{"id": "1_7", "justification": "Sets the cap."}]}]]}
"""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any

PAGE_CHARACTERS = 28_000
WAIT_SECONDS = 240
THE_END = "All questions are concluded."


class Mailbox:
    """A log of requests that the player reads a page at a time, and a file for each turn that is asked or answered."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._log, self._mark = folder / "requests.log", folder / "read"
        folder.mkdir(parents=True, exist_ok=True)
        self._log.touch()

    def show(self, text: str) -> None:
        with self._log.open("a", encoding="utf-8") as log:
            log.write(f"{text}\n\n")

    def ask(self, question: str, turn: int, text: str) -> None:
        (self._folder / f"{question}.{turn}.asked").touch()
        self.show(f"===== Question {question}, turn {turn} =====\n{text}\n===== End of question {question} =====")

    def reply_to(self, question: str, turn: int) -> Any:
        reply = self._folder / f"{question}.{turn}.reply"
        while not reply.exists():
            time.sleep(0.5)
        return json.loads(reply.read_text("utf-8"))

    def close(self) -> None:
        self.show(THE_END)

    def waiting(self) -> dict[str, Path]:
        return {asked.name.partition(".")[0]: asked for asked in self._folder.glob("*.asked")}

    def send(self, replies: Any) -> None:
        waiting = self.waiting()
        if not isinstance(replies, dict) or not all(map(_is_reply, replies.values())):
            raise ValueError(f"that is not the form of a reply\n\n{__doc__}")
        if idle := replies.keys() - waiting.keys():
            raise ValueError(f"no request is open for {', '.join(sorted(idle))}")
        for question, calls in replies.items():
            waiting[question].write_text(json.dumps(calls), "utf-8")
            waiting[question].rename(waiting[question].with_suffix(".reply"))

    def page(self) -> str:
        read = int(self._mark.read_text()) if self._mark.exists() else 0
        until = time.monotonic() + WAIT_SECONDS
        while len(log := self._log.read_text("utf-8", "replace")) == read and time.monotonic() < until:
            if self.waiting() or log.rstrip().endswith(THE_END):
                break
            time.sleep(1)
        page = log[read : read + PAGE_CHARACTERS]
        self._mark.write_text(str(read + len(page)))
        unread, waiting = len(log) - read - len(page), ", ".join(sorted(self.waiting(), key=int)) or "none yet"
        return f"{page}\n[{unread} characters are unread. Questions that wait for a reply: {waiting}]"


def _is_reply(reply: Any) -> bool:
    is_calls = isinstance(reply, list) and all(isinstance(call, list) and len(call) == 2 for call in reply)
    return is_calls or isinstance(reply, str)


def _read_replies(text: str) -> Any:
    _, *parts = re.split(r"(?m)^=== (\d+) *$", text)
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True)) if parts else json.loads(text)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    mailbox = Mailbox(Path(sys.argv[1]))
    try:
        for given in sys.argv[2:]:
            mailbox.send(_read_replies(sys.stdin.read() if given == "-" else given))
    except ValueError as error:
        sys.exit(f"Nothing was sent: {error}")
    print(mailbox.page())
