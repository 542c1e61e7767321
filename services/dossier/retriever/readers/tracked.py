"""Tracked changes are read as accepted, and the words that rest on one carry a mark until the text is laid out.

The marks are noncharacters, which Unicode reserves for a program's own use.
"""

import re

from dossier.api.base import Notice

PENDING, OPEN, CLOSE, DELETED = "\ufdd0\ufdd1\ufdd2\ufdd3"
"""A reader writes the last three around an insertion and for a deletion. `settled` turns them into the first."""
TRACKED_CHANGES = Notice(
    code="tracked_changes",
    message="It has tracked changes that nobody has accepted or rejected. It was read as if all were accepted. "
    "Settle them, and send the file again.",
)
_INSERTION = re.compile(f"{OPEN}([^{CLOSE}]*){CLOSE}?")
_WORD_START = re.compile(r"(?<!\S)(?=\S)")
_DELETION = re.compile(rf"(?<!\s)(\s*+){DELETED}[\s{DELETED}]*+")
_WORD = re.compile(rf"(?<!\S)[^\s{PENDING}]*+{PENDING}\S*+")


def settled(text: str) -> str:
    """A paragraph with a mark in each inserted word, and in the words around a deletion that nothing replaces."""
    if OPEN in text or CLOSE in text:
        text = _INSERTION.sub(lambda inserted: _WORD_START.sub(PENDING, inserted[1]), text).replace(CLOSE, "")
    return _DELETION.sub(_around_deletion, text) if DELETED in text else text


def _around_deletion(deletion: re.Match[str]) -> str:
    text, gap = deletion.string, deletion[0].replace(DELETED, "")
    before = "".join(text[max(deletion.start() - 80, 0) : deletion.start()].split()[-1:])
    after = text[deletion.end() : deletion.end() + 1]
    follows_sentence = not before or before.endswith((".", "!", "?"))
    if PENDING in before + after or (follows_sentence and not after.islower()):
        return gap  # It was replaced, or was whole sentences, on which the others don't rest.
    return PENDING * (not follows_sentence) + gap + PENDING * bool(after)


def unmarked(text: str) -> str:
    return text.replace(PENDING, "")


def pending_words(text: str, offset: int) -> list[tuple[int, int]]:
    """Where the marked words lie, once the marks are gone and the text starts at `offset`."""
    spans, last = [], 0
    for word in _WORD.finditer(text) if PENDING in text else ():
        start = offset + word.start() - last
        last += word[0].count(PENDING)
        spans.append((start, offset + word.end() - last))
    return spans
