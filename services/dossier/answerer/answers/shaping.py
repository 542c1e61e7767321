"""Turn what the model wrote for one statement into a `Statement`: its layout apart, its sentence tidied."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dossier.answerer.checks.statements import Cite, Statement
from dossier.answerer.evidence.tags import unescape
from dossier.answerer.values import read_values
from dossier.text.negation import asserts_absence, is_negative
from dossier.text.sentences import sentence_gaps
from dossier.text.words import terms

# What each tag leaves in the text.
CITE, DERIVED, DERIVED_END, CONFLICT = "\x00", "\x01", "\x02", "\x03"

_LAYOUT = re.compile(rf"(?P<gap>(?:\s|[-*_]{{3,}}\n)*){CONFLICT}?(?P<marker>(?:[-*+•>]|\d{{1,2}}[.)]|#{{1,6}})[ \t]+)?")
_BOLD_HEADING = re.compile(r"\*\*[^*.]{1,60}\*\*")
_FENCE = re.compile(r"```\w*")
_VERDICT = re.compile(r"\W*(?:yes|no|it depends|not quite|partly)\W*", re.IGNORECASE)
_WORKED_OUT = re.compile(rf"{DERIVED}([^{DERIVED}{DERIVED_END}]*){DERIVED_END}")
# "The notice period is <cite>60 days</cite>." uses its quote as part of the sentence.
_DANGLING = re.compile(r"(?:^\W*+|:|\b(?:is|are|of|within|states?|says?|provides?|reads|a|an|the))\s*\Z")
_OWN_MARKER = re.compile(r" ?(?:\[\d{1,2}\]){1,10}(?=\s*(?:[.,;]|\Z))")


class StatementShaper:
    def __init__(self) -> None:
        self._waiting: list[Statement] = []
        """Lead-in lines and one-word verdicts, which belong to the statement that follows them."""

    def shape(self, written: str, cites: Sequence[Cite]) -> list[Statement]:
        layout = _LAYOUT.match(written)
        assert layout, "every part of the pattern is optional"
        body, marker = written[layout.end() :].strip(), layout["marker"] or ""
        if not cites and not any(character.isalnum() for character in _FENCE.sub("", body)):
            return []
        lead = ("\n" * min(layout["gap"].count("\n"), 2) or " ") + marker
        if not cites and _introduces(marker, body):
            self._waiting.append(_statement(body, (), lead))
            return []
        statements = []
        if CONFLICT not in written:
            while (gap := next(sentence_gaps(body), None)) and _stands_alone(body[: gap[0]], cites):
                statements.append(_statement(body[: gap[0]], (), lead))
                body, lead = body[gap[1] :], " "
        statements.append(replace(_statement(body, cites, lead), conflict=CONFLICT in written))
        while self._waiting:
            statements[0] = _introduced(self._waiting.pop(), statements[0])
        return statements

    def close(self) -> list[Statement]:
        waiting, self._waiting = self._waiting, []
        return waiting


def _without_markers(text: str) -> str:
    """`[1]` must always lead to a checked quote. One that is part of the sentence keeps its number."""
    return re.sub(r"\[(\d+)\]", r"(\1)", _OWN_MARKER.sub("", text))


def _introduces(marker: str, body: str) -> bool:
    heading = marker.startswith("#") or _BOLD_HEADING.fullmatch(body)
    return bool(heading or body.rstrip("*").endswith(":") or _VERDICT.fullmatch(body))


def _introduced(opening: Statement, statement: Statement) -> Statement:
    """An opening that holds something to check becomes part of the claim. Any other is layout."""
    if read_values(opening.text) or is_negative(opening.text) or _VERDICT.fullmatch(opening.text):
        text, derived = f"{opening.text} {statement.text}", opening.derived + statement.derived
        return replace(statement, text=text, derived=derived, lead=opening.lead.rstrip("# ") or " ")
    return replace(statement, lead=opening.lead + opening.text + statement.lead)


def _stands_alone(sentence: str, cites: Sequence[Cite]) -> bool:
    """Whether a sentence before the cited one has nothing to do with the quotes, and so is a claim of its own."""
    if not cites or CITE in sentence or len(sentence.split()) < 4:
        return False
    quoted = terms(" ".join(cite.quote for cite in cites))
    return asserts_absence(sentence) or set(terms(sentence)).isdisjoint(quoted)


def _statement(body: str, cites: Sequence[Cite], lead: str) -> Statement:
    text, *pieces = re.sub(rf"[(\[]\s*({CITE}+)\s*[)\]]", r"\1", body).split(CITE)
    for cite, piece in zip(cites, pieces, strict=True):
        quoted = f" “{cite.quote}”" if _DANGLING.search(text[-40:]) and cite.quote else ""
        text = text.rstrip() + quoted + piece
    derived = tuple(tidy(part) for part in _WORKED_OUT.findall(text) if part.strip())
    return Statement(tidy(text), tuple(cites), derived, lead=lead)


def tidy(text: str) -> str:
    text = " ".join(re.sub(r"[\x00-\x08]", "", unescape(text)).split())
    text = _without_markers(re.sub(r"(?<!\*)\*\*(?!\*)", "", text))
    text = re.sub(r" {1,2}(?=[.,;](?:\s|\Z))", "", text).rstrip(" ,;->").lstrip(" ,;")
    return re.sub(r"(?<=[^.][.!?])(”?)\.\Z", r"\1", text)
