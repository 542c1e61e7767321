"""Thinking that a server with no reasoning parser leaves in the text, between tags."""

import re

_THINKING_TAGS = ("<think>", "<thought>", "<reasoning>")
_WITHIN_AN_ELEMENT = re.compile(r"<(\w+)[^<>]*>[^<]*</think>[^<]*</\1>")


class LeadingThought:
    """Splits `<think>…</think>` from the start of a text, as it streams."""

    def __init__(self) -> None:
        self.tag = ""
        self._closing = ""
        self._held = ""
        self._passed = False

    def feed(self, piece: str) -> tuple[str, str]:
        """The thought and the text that are now certain. What may be a part of a tag is held back."""
        if self._passed:
            return "", piece
        self._held += piece
        thought = ""
        while True:
            if self._closing:
                inside, closed, after = self._held.partition(self._closing)
                if not closed:
                    self._held = inside[-len(self._closing) :]
                    return thought + inside[: -len(self._closing)], ""
                thought, self._held, self._closing = thought + inside, after, ""
            start = self._held.lstrip()
            if opening := next((tag for tag in _THINKING_TAGS if start.startswith(tag)), None):
                self.tag, self._held = opening.strip("<>"), start.removeprefix(opening)
                self._closing = f"</{self.tag}>"
            elif any(tag.startswith(start) for tag in _THINKING_TAGS):
                self._held = start
                return thought, ""
            else:
                self._held, self._passed = "", True
                return thought, start

    def rest(self) -> tuple[str, str]:
        return (self._held, "") if self._closing else ("", self._held)


def split_unopened(text: str) -> tuple[str, str]:
    """The thought and the rest, where a chat template wrote `<think>` itself, so that only its end shows.

    A `</think>` that an element encloses is a quotation, and ends nothing.
    """
    thought, closed, rest = text.partition("</think>")
    if not closed or "<think>" in thought or _WITHIN_AN_ELEMENT.match(text, max(0, thought.rfind("<"))):
        return "", text
    return thought, rest.lstrip()
