"""The instructions of an amendment: which clause each one changes, and where its new wording ends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from dossier.retriever.facts.directives import VERB, Directive, read_directive
from dossier.retriever.facts.plain import Plain, pattern
from dossier.retriever.facts.record import Instruction
from dossier.text.clauses import ROMAN_VALUES, is_attachment, lies_in, references, roman

MOST_INSTRUCTIONS = 500

_LABEL = r"(?:\((?:\d{1,2}|[a-zA-Z]|[ivx]{2,5})\)|(?:\d{1,2}(?:\.\d{1,2}){1,2}\.?|\d{1,2}\.|[a-zA-Z]\.))"
_ITEM = pattern(rf"(?:(?<=\n)|(?<=[.:;\"\]] )|(?<=; and )|(?<=\" \d )|\A)(?P<label>{_LABEL}) (?=[A-Z\"]|by |in |the )")
_OWN_LABEL = pattern(rf"(?:\A| )(?P<label>{_LABEL}) (?:[A-Z][^.:\n]{{0,60}}[.:\n] ?)?\Z")
_CLOSING = pattern(
    r"(?i:(?:\b(?:except|save) as (?:\w{1,20} ){0,4}(?:amended|modified|changed|varied|set (?:forth|out)"
    r"|provided|specified|stated)\b"
    r"[^.]{0,250}?\b(?:full force|unchanged|unmodified|ratified|remains? in)|\ball (?:other|remaining) "
    r"(?:terms|provisions)"
    r"|\bany other provision of[^.]{0,60}remain|\bin witness whereof|\bsigned (?:for|by|on behalf)\b(?<!be signed by)))"
)
_TRAILING = pattern(
    rf"(?: (?:{_LABEL}|and|\d{{1,3}}))++ ?\Z|(?<=[.\"\n]) ?{_LABEL} [A-Z][^.\n\"]{{0,60}}\.? ?(?:{_LABEL} ?)?\Z"
)
_QUOTED = re.compile(r'"[^"]{0,600}"')
_HEADING = pattern(r"[.:]? (?:[-–—] )?(?P<caption>[A-Z][A-Za-z]{2,20}(?:[^\S\n][A-Z][A-Za-z]{1,20}){0,5})(?=[.:\n])")
_STOP = pattern(rf":(?!\d)|; (?:and )?(?={_LABEL})|(?<![A-Z])(?<!\bNo)(?<!Inc)\.(?= [^a-z]| [a-z]\.|\Z)|(?<=_)\n|\Z")
_CAPTION_CHARACTERS = 90
_REACH = 600
_LONGEST = 20_000


@dataclass(frozen=True)
class _Found:
    directive: Directive
    start: int
    end: int
    """Of its own sentence."""
    sequel: int | None
    """Where the amendment's next item begins."""


def read_instructions(plain: Plain) -> tuple[Instruction, ...]:
    text = plain.text
    found = list(islice(_directives(plain), MOST_INSTRUCTIONS))
    instructions: list[Instruction] = []
    context: tuple[str, ...] = ()
    context_end = 0
    for each, following in zip(found, [*found[1:], None], strict=False):
        end = _end(text, each, following.start if following else len(text))
        directive = each.directive.within(context if each.start < context_end else ())
        if following and following.start - each.end < _REACH and _only_leads_in(each, text[each.end : end], following):
            context, context_end = directive.clauses, each.sequel or following.end
            continue
        instructions += directive.instructions(text[each.end : end], *plain.span(each.start, end))
    if not any(each.clause for each in instructions):
        instructions += _restated_under_headings(plain)
    return tuple(instructions[:MOST_INSTRUCTIONS])


def _directives(plain: Plain) -> Iterator[_Found]:
    text = plain.text
    done = wording_end = 0
    for verb in islice(VERB.finditer(text), 20 * MOST_INSTRUCTIONS):
        if verb.start() < done:
            continue
        start, end = _sentence(plain, verb, done)
        directive = read_directive(text[start:end], verb.start() - start)
        # New wording has verbs of its own: "The Fees shall be increased each year".
        if directive and (directive.explicit or start >= wording_end):
            each = _Found(directive, start, end, _sequel(text, start, end))
            yield each
            done = end
            wording_end = _end(text, each, len(text)) if directive.has_wording and not directive.general else end


def _sentence(plain: Plain, verb: re.Match[str], floor: int) -> tuple[int, int]:
    """Up to the colon before any new wording. Stops within quotation marks or a clause's number don't end it."""
    text = plain.text
    floor = max(floor, verb.start() - _REACH)
    cited = list(references(text, floor, verb.end()))

    def opening(position: int) -> int:
        """Of the sentence or item that `position` lies in."""
        start = max(plain.sentence(position)[0], floor)
        if cut := next((each for each in cited if each.start < start < each.end), None):
            return opening(cut.start)
        colon = start + _masked(text[start:position]).rfind(":") + 1
        items = (item.end() for item in _ITEM.finditer(text, start, position + 4) if item.end() <= position)
        return max([colon, *(end for end in items if not any(each.start < end <= each.end + 2 for each in cited))])

    start = opening(verb.start())
    # The clause may be named only in a caption: "Section 4 (Fees). The last sentence is deleted."
    if cited and start - _CAPTION_CHARACTERS < cited[-1].start < start and not text.endswith(":", 0, start):
        caption = opening(cited[-1].start)
        start = caption if not text[caption : cited[-1].start].strip() else start
    return start, start + next(_STOP.finditer(_masked(text[start : verb.end() + _REACH]), verb.end() - start)).end()


def _masked(text: str) -> str:
    return _QUOTED.sub(lambda quote: "_" * len(quote[0]), text)


def _sequel(text: str, start: int, end: int) -> int | None:
    """Where the item begins that follows this one in the amendment's own numbering."""
    if not (own := _OWN_LABEL.search(text, max(0, start - 80), start)):
        return None
    following = _successors(own["label"])
    items = _ITEM.finditer(text, end, end + _LONGEST)
    return next((item.start() for item in items if item["label"].rstrip(".").removesuffix(".0") in following), None)


def _successors(label: str) -> set[str]:
    label = label.rstrip(".").removesuffix(".0")
    mark = label.strip("()")
    if mark[0].isdigit():
        parts = mark.split(".")
        marks = {".".join([*parts[:depth], str(int(parts[depth]) + 1)]) for depth in range(len(parts))}
    else:
        marks = {chr(ord(mark) + 1)} if len(mark) == 1 else set()
        marks |= {roman(ROMAN_VALUES[mark] + 1)} if mark in ROMAN_VALUES else set()
    return {label.replace(mark, each) for each in marks}


def _end(text: str, found: _Found, limit: int) -> int:
    """Of an instruction with its new wording."""
    limit = min(limit, found.end + _LONGEST)
    quoted = text[found.end : found.end + 3].lstrip().startswith('"')
    # Quoted wording may have items of its own, with the same labels.
    if found.sequel is not None and not (quoted and text.count('"', found.end, found.sequel) % 2):
        limit = min(limit, found.sequel)
    if closing := _CLOSING.search(text, found.end, limit):
        limit = closing.start()
    if not found.directive.has_wording and (paragraph := text.find("\n", found.end - 1, limit)) >= 0:
        return max(found.end, paragraph)
    if quoted and (last := text.rfind('"', found.end + 3, limit)) >= 0 and not text.count('"', found.end, last + 1) % 2:
        return last + 1
    trailing = _TRAILING.search(text, max(found.end, limit - 120), limit)
    return trailing.start() if trailing else limit


def _only_leads_in(found: _Found, wording: str, following: _Found) -> bool:
    """Such as "Section 1 is amended as follows:", where the instructions come after it."""
    outer, inner = found.directive.clauses, following.directive.within(found.directive.clauses).clauses
    if not outer:
        return found.directive.general
    empty = len(wording.split()) < 8 and not found.directive.is_definite
    return empty and bool(inner) and all(any(lies_in(each, clause) for clause in outer) for each in inner)


def _restated_under_headings(plain: Plain) -> list[Instruction]:
    """Some amendments only print a clause's heading and its new text."""
    text = plain.text[:_LONGEST]
    headed = [
        (reference, heading["caption"])
        for reference in references(text)
        if text[reference.start - 1 : reference.start] == "\n"
        and not is_attachment(reference.numbers[0])
        and (heading := _HEADING.match(text, reference.end))
    ]
    ends = [*(reference.start for reference, _ in headed[1:]), len(text)]
    found = []
    for (reference, caption), end in zip(headed, ends, strict=False):
        closing = _CLOSING.search(text, reference.end, end)
        span = plain.span(reference.start, closing.start() if closing else end)
        found.append(Instruction(reference.numbers[0], "change", *span, subject=caption, presumed=True))
    return found
