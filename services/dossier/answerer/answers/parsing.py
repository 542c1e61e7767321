"""Cut the answer model's text into statements as it arrives. The result is the same however the text is chunked.

Tags are taken out first, and each leaves one control character in the pending text. A statement then ends at a
"joint": a run of whitespace, punctuation and cites that is known to be over.
"""

import re
from dataclasses import replace

from dossier.answerer.answers.shaping import CITE, CONFLICT, DERIVED, DERIVED_END, StatementShaper, tidy
from dossier.answerer.checks.statements import Cite, Statement
from dossier.answerer.evidence.tags import read_attributes, read_cite, unescape

_LONGEST_TAG = 400
_TAG = re.compile(
    rf"<(?P<closing>/?)(?P<name>cite|derived|conflict|not[_-]?found|think(?:ing)?|every_document|answer|claim)\b"
    rf"(?P<attributes>[^<>]{{0,{_LONGEST_TAG - 20}}})>",
    re.IGNORECASE,
)
_PARTIAL_TAG = re.compile(rf"<(?:/|/?[A-Za-z][^<>]{{0,{_LONGEST_TAG}}})?\Z")
_CONTROL = re.compile(r"[\x00-\x08\r]")
_JOINT = re.compile(rf"[\s{CITE}.!?。,;)\]\"”*>-]+")
_STOP = re.compile(r"[.!?。]")
_CLOSERS = re.compile(r"[)\]\"”*]*(?:[ \t]*[.!?。]+[)\]\"”*]*)?")
_FINISHED = re.compile(r"\n\s*\n|[.!?。][ \t]*\n")
_BEFORE_A_CITE = re.compile(rf"(?<={CITE})[ \t,;]*(?:and )?\Z")
_NOTHING = re.compile(r"\W*+(?:none|nothing|n/?a)?\W*+", re.IGNORECASE)


class AnswerParser:
    def __init__(self) -> None:
        self.reported_missing = False
        """Whether there was a `not_found` tag at all, even an empty one."""
        self.missing: list[str] = []
        self.survey = False
        """Whether there was an `every_document` tag."""
        self._unread = ""
        self._pending = ""
        self._scanned = 0
        self._cites: list[Cite] = []
        self._sum = ""
        self._sums: dict[str, str] = {}
        self._in_conflict = False
        self._open: re.Match[str] | None = None
        self._inside: list[str] = []
        self._shaper = StatementShaper()
        self._ready: list[Statement] = []

    def feed(self, text: str) -> list[Statement]:
        """The statements that this piece completes."""
        text, position = self._unread + _CONTROL.sub("", text), 0
        for tag in _TAG.finditer(text):
            self._read_text(text[position : tag.start()])
            self._read_tag(tag)
            position = tag.end()
        partial = _PARTIAL_TAG.search(text, position)
        end = partial.start() if partial else len(text)
        self._read_text(text[position:end])
        self._unread = text[end:]
        return self._take()

    def close(self) -> list[Statement]:
        # What is left of a tag that was cut off is no part of the answer.
        if not re.match(r"</?(?:ci|not|der|con|ev|\Z)", self._unread):
            self._read_text(self._unread)
        self._close_element()
        self._end_statement(len(self._pending))
        return self._take() + self._shaper.close()

    def _take(self) -> list[Statement]:
        ready, self._ready = self._ready, []
        return ready

    def _read_text(self, text: str) -> None:
        if self._open:
            self._inside.append(text)
        elif text:
            self._pending += text
            while not self._in_conflict and (end := self._next_end()) is not None:
                self._end_statement(end)

    def _read_tag(self, tag: re.Match[str]) -> None:
        name, closing = _name(tag), bool(tag["closing"])
        if self._open:
            outer = _name(self._open)
            # A cite that was left open ends at the next tag. Inside the other elements, tags mean nothing.
            if (outer != "cite" and name != outer) or name == "derived":
                return
            self._close_element()
        if name == "derived":
            self._mark_derived(closing, tag["attributes"])
        elif name == "every_document":
            self.survey = True
        elif name == "conflict":
            self._mark_conflict(closing)
        elif name in ("cite", "not_found", "think") and not closing:
            self._open = tag
            if name == "not_found" and not self._in_conflict:
                self._end_statement(len(self._pending))
            if tag["attributes"].endswith("/"):
                self._close_element()

    def _mark_derived(self, closing: bool, attributes: str) -> None:
        if closing and self._sum:
            self._sums[tidy(self._pending.rpartition(DERIVED)[2])] = self._sum
        self._sum = " ".join(read_attributes(attributes).get("sum", "").split())
        self._pending += DERIVED_END if closing else DERIVED

    def _mark_conflict(self, closing: bool) -> None:
        if closing:
            # Its joints are its own, but for the last: cites may follow the tag.
            self._scanned = max(len(self._pending.rstrip(f" \n.{CITE}")), 0)
        else:
            # An uncited sentence on the same line introduces the conflict.
            if CITE in self._pending or self._pending.rstrip(" ").endswith("\n"):
                self._end_statement(len(self._pending.rstrip(" \n*-")))
            self._pending += CONFLICT
        self._in_conflict = not closing

    def _close_element(self) -> None:
        if self._open is None:
            return
        tag, inside = self._open, "".join(self._inside).strip()
        self._open, self._inside = None, []
        if _name(tag) == "cite":
            self._cites.append(read_cite(tag["attributes"], inside))
            self._pending = _BEFORE_A_CITE.sub("", self._pending) + CITE
        elif _name(tag) == "not_found":
            self.reported_missing = True
            if not _NOTHING.fullmatch(inside):
                self.missing.append(" ".join(unescape(inside).split()))

    def _next_end(self) -> int | None:
        text = self._pending
        for joint in _JOINT.finditer(text, self._scanned):
            after_cites = max(text.rfind(CITE, *joint.span()) + 1, joint.start())
            cited, tail, rest = CITE in joint[0], text[after_cites : joint.end()], text[joint.end() :]
            if cited and _FINISHED.search(tail):
                return text.index("\n", after_cites)
            if not rest or (cited and "and ".startswith(rest)):
                self._scanned = joint.start()
                return None
            if joint.start() == 0 and not cited:
                continue
            if "\n" in tail and not (tail.strip(" ") == "\n" and not cited and rest[0].islower()):
                return text.index("\n", after_cites)
            if self._ends_sentence(joint, tail, rest[0]):
                closers = _CLOSERS.match(text, after_cites)
                return closers.end() if closers else after_cites
        self._scanned = len(text)
        return None

    def _ends_sentence(self, joint: re.Match[str], tail: str, following: str) -> bool:
        stopped = _STOP.search(joint[0]) is not None
        if CITE in joint[0]:
            return not re.search("[,;]", tail) and (stopped or following.isupper())
        return stopped and " " in tail and following.isupper() and CITE in self._pending[: joint.start()]

    def _end_statement(self, end: int) -> None:
        written, self._pending, self._scanned = self._pending[:end], self._pending[end:], 0
        count = written.count(CITE)
        cites, self._cites = self._cites[:count], self._cites[count:]
        for statement in self._shaper.shape(written, cites):
            sums = [(result, self._sums.pop(result)) for result in statement.derived if result in self._sums]
            self._ready.append(replace(statement, sums=tuple(sums)))


def _name(tag: re.Match[str]) -> str:
    name = tag["name"].lower()
    return "not_found" if name.startswith("not") else name.removesuffix("ing")


def parse(text: str) -> tuple[list[Statement], AnswerParser]:
    parser = AnswerParser()
    return parser.feed(text) + parser.close(), parser
