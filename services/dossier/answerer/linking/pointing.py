"""Turns what the model points at into words and dates that stand in the documents."""

from dataclasses import dataclass, replace
from typing import Any, get_args

from dossier.answerer.checks.quotes import cuts_a_token, find_quote
from dossier.answerer.evidence.tags import Element, read_elements
from dossier.api import limits
from dossier.api.documents import Document
from dossier.api.facts import ChangeAction, LinkKind
from dossier.api.links import QuotedDay, ReadChange, Words
from dossier.text.dates import written_dates

_QUOTES, _DAYS = ("shown_by", "draft", "condition"), ("effective", "until")
_TAGS = ("reason", "kind", *_QUOTES, *_DAYS, "change", "says", "new", "starts", "place", "old")
_KINDS = (*get_args(LinkKind), "none", "unsure")
_GAP = "[...]"


@dataclass(frozen=True)
class Span:
    document: Document
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]

    @property
    def words(self) -> Words:
        return Words(start=self.start, text=self.text)

    def windows(self, most_tokens: int) -> list["Span"]:
        """Cut where chunks begin."""
        starts, room = [self.start], most_tokens
        for chunk in (each for each in self.document.chunks if self.start < each.end and each.start < self.end):
            if chunk.tokens > room and chunk.start > starts[-1]:
                starts.append(chunk.start)
                room = most_tokens
            room -= chunk.tokens
        return [Span(self.document, *ends) for ends in zip(starts, [*starts[1:], self.end], strict=True)]

    def find(self, quote: str, *, once: bool = False) -> "Span":
        """Raises a `LookupError` that tells the model what is wrong."""
        first, gap, last = quote.partition(_GAP)
        place = find_quote(first, self.text)
        if place is None or cuts_a_token(self.text, *place):
            raise LookupError("These words do not stand there. Copy them exactly, and cut no word or number.")
        rest = replace(self, start=self.start + place[1])
        if once and (again := find_quote(first, rest.text)) and not cuts_a_token(rest.text, *again):
            raise LookupError("These words stand there more than once. Quote more of them.")
        found = Span(self.document, self.start + place[0], rest.find(last, once=True).end if gap else rest.start)
        if found.end - found.start > limits.CHANGE_CHARACTERS:
            raise LookupError("This is too long. Make several changes of it.")
        return found


class Reply:
    """What one reply points at. Whatever does not stand in the documents is left out, and named in `failures`."""

    def __init__(self, text: str, earlier: Span) -> None:
        self.failures: dict[str, list[str]] = {}
        self._root = read_elements(text, _TAGS)
        self._earlier = earlier

    def reading(self, later: Span, opening: Span) -> dict[str, Any]:
        """Fields of a `PairReading`. A fault makes it unsure, but one in a target only leaves its change unplaced."""
        kinds = {each.text.lower() for each in self._root.find("kind")}
        if len(kinds) != 1 or (kind := kinds.pop()) not in _KINDS:
            self.failures["kind"] = [f"Write one kind tag, with one of: {', '.join(_KINDS)}."]
            return {"unsure": True}
        if kind in ("none", "unsure"):
            return {"unsure": kind == "unsure"}
        found: dict[str, Any] = {name: self._day(self._root, name, later, opening) for name in _DAYS}
        found |= {name: span.words for name in _QUOTES if (span := self._quote(self._root, name, later, opening))}
        if "shown_by" not in found:
            self.failures.setdefault("shown_by", ["A link needs words of the later document that show it."])
        changes = [(tag, change) for tag in self._root.find("change") if (change := self._change(tag, later))]
        found |= {"kind": kind, "unsure": bool(self.failures)}
        return found | {"changes": [each.model_copy(update={"target": self._target(tag)}) for tag, each in changes]}

    def targets(self) -> list[tuple[int, Words]]:
        """For changes that were found before, each with its number."""
        return [(tag.tag.number("id") or 0, words) for tag in self._root.find("change") if (words := self._target(tag))]

    def _change(self, tag: Element, later: Span) -> ReadChange | None:
        action, says = tag.tag.get("action").lower(), self._quote(tag, "says", later)
        if says is None or action not in get_args(ChangeAction):
            self.failures["change"] = ["Each needs a says tag, and the action replace, change, add or delete."]
            return None
        new, starts = self._quote(tag, "new", says), self._day(tag, "starts", later)
        return ReadChange(action=action, instruction=says.words, new=new and new.words, effective=starts)

    def _target(self, tag: Element) -> Words | None:
        found: Span | None = None
        for name in (each for each in ("place", "old") if _first(tag, each)):
            if not (found := self._quote(tag, name, found or self._earlier, once=True)):
                break
        return found.words if found else None

    def _day(self, parent: Element, name: str, *spans: Span) -> QuotedDay | None:
        if not (tag := _first(parent, name)) or not (span := self._quote(parent, name, *spans)):
            return None
        day = tag.tag.get("day")
        if any(None not in own and own.iso() == day for each in written_dates(span.text) for own in each.readings):
            return QuotedDay(day=day, words=span.words)
        self.failures[f"{name}: {tag.text}"] = [f"These words do not write out the date {day or 'of its day'}."]
        return None

    def _quote(self, parent: Element, name: str, *spans: Span, once: bool = False) -> Span | None:
        if tag := _first(parent, name):
            for span in spans:
                try:
                    return span.find(tag.text, once=once)
                except LookupError as error:
                    reason = str(error)
            self.failures[f"{name}: {tag.text}"] = [reason]
        return None


def _first(parent: Element, name: str) -> Element | None:
    return next((each for each in parent.find(name) if each.text), None)
