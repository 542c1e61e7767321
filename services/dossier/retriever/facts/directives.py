"""What one sentence of an amendment says to do: "In Section 8.2, the figure … is replaced by …"."""

import re
from dataclasses import dataclass, replace
from datetime import date

from dossier.api.facts import ChangeAction
from dossier.retriever.facts.opening import find_days
from dossier.retriever.facts.plain import pattern
from dossier.retriever.facts.record import Instruction
from dossier.retriever.facts.titles import AMENDMENTS, CONTRACTS
from dossier.text.clauses import Reference, is_attachment, references

_DONE = (
    "amended|modified|deleted|replaced|removed|restated|substituted|struck|stricken|inserted|added|revised|changed|"
    "cancell?ed|superseded|supplemented|extended|increased|reduced|decreased|renumbered|varied|omitted|updated|"
    "rewritten|eliminated|corrected|adjusted|renewed|expanded|appended|(?:attached to and )?incorporated into"
)
_DO = "amend|modify|delete|replace|remove|restate|substitute|strike|insert|add|revise|change|extend"
VERB = pattern(
    r"\b(?:(?:is|are|(?:shall|will)(?: hereby| be,? and(?: it)? hereby is,?)?(?: be| stand)?|hereby)"
    rf"(?: (?:hereby|further|each|also|now|\w{{3,12}}ly|deemed(?: to be)?)){{0,3}} (?:{_DONE})"
    r"|(?:shall|will) (?:now |henceforth )?(?:read|no longer apply|cease to (?:apply|have effect))|"
    r"(?:now reads|no longer applies)"
    rf"|(?P<active>(?:agrees? to|hereby) (?:{_DO})s?|amends|replaces|deletes|modifies|(?=[A-Z])(?i:{_DO})(?= "
    r"(?:[a-z\"]|Section|Clause))"
    r"|(?i:(?:amendments?|changes?|modifications?) (?:to|of))(?= (?i:section|clause|article|paragraph|schedule"
    r"|exhibit))))\b"
)
_ORDINARY = pattern(r"incorporated|omitted|cancel|removed|superseded|adjusted|corrected|updated|read|appl")
"""Verbs that contracts use of many things. They count only with a clause or its words."""
_NOT_DONE = pattern(
    r"(?i)\A ?(?:whereas|except as|save as|if|in the event|to the extent|nothing|no|neither|unless)\b"
    r"|\b(?:which|that|may|as|not|if|when) \Z|\breferences? (?:in|to)[^.]{0,80}\b(?:hereunder|hereof|like import)"
)
_QUOTE = re.compile(r'"([^"]{1,2000})"')
_ASIDE_FROM = pattern(
    r"(?i)\b(?:pursuant to|accordance with|subject to|notwithstanding|permitted by|required by|between|after|before|"
    r"following|preceding|references? to|as (?:defined|described|provided|set (?:forth|out)) in)(?: the)?"
    r"(?: existing)? \Z"
)
_CAPTION = pattern(
    r"[,:]? ?(?:\((?:(?:en)?titled |headed )?\"?|(?:en)?titled,? \"|\")(?P<caption>[A-Z][^()\"]{2,80}?)[,.]?[\")]{1,2}"
)
_OF = pattern(
    r"(?:,? ?\([^()]{1,80}\))?,? (?:(?:of|to|in) (?:(?P<own>this)|the|(?=Amendment)) ?"
    r"(?P<name>[A-Z][\w-]{0,30}(?: [A-Z][\w-]{0,30}){0,6})|(?P<here>(?:attached )?hereto|below))"
)
_TERM = pattern(
    r"(?i:definitions? (?:of|for)(?: the terms?)?|defined terms?) (?:\"(?P<quoted>[^\"]{1,60}?)[,.]?\"|"
    r"(?P<bare>[A-Z]\w+(?: [A-Z]\w+){0,4}))"
)
_WHOLE = pattern(
    rf"(?i)(?:\A|, |\b(?:that|and) )(?:the|said) (?:[\w-]{{1,20}} ){{0,6}}?(?:{CONTRACTS})"
    r"(?<!of the agreement),? ?(?:be,? and )?\Z"
    r"|\bthe following (?:\w{1,20},? ){1,6}(?:of|to) the \w{1,20} \Z"
)
_SUBJECT = pattern(
    r"(?:\b[Tt]he|\A) ?\"?(?P<subject>[A-Za-z][\w-]{0,30}(?: [\w-]{1,30}){0,3}?)\"?(?= (?:of|in|under|set|is"
    r"|are|shall|will)\b| ?\Z)"
)
_PARTIAL = pattern(
    r"(?i)\b(?:sentences?|words?|figures?|phrases?|amounts?|numbers?|references?|dates?|lines?|rows?|provisos?"
    r"|bullets?|"
    r"definitions?|percentages?|(?:first|second|third|fourth|last|final|penultimate|opening) (?:\w+ )?paragraphs?)\b"
)
_REPLACES = pattern(
    r"(?i)\b(?:replac|substitut|restat|supersed|rewritten|reads?\b|in (?:its|their) (?:place|stead)|in lieu)"
)
_DELETES = pattern(r"(?i)\b(?:delet|remov|str[iu]ck|strik|cancel|omit|eliminat|no longer|cease to)")
_ADDS = pattern(r"(?i)\b(?:add(?:s|ed|ing|ition)?\b|insert|append|supplement|incorporated|new\b)")
_NEW_FIRST = pattern(r"(?i)(?:for|in (?:place|lieu) of|instead of)(?: the \w+)? ?\Z")
_FOLLOWS = pattern(r"(?i):\s?\Z|\b(?:follow(?:s|ing)?|below)\b")
_STARTING = pattern(
    r"(?i)(?:\b(?:effective|with effect)(?: (?:as )?(?:of|on|from))?|\A ?(?:as of|as from|from|beginning"
    r"|commencing|starting)(?: on)?) \Z"
)
_THEN_NOW = pattern(r"(?s) ?\"(?P<old>.{1,4000}?)\".{0,200}?\bnow (?:reads?|required to):? \"(?P<new>.{1,8000})\"")


@dataclass(frozen=True)
class Directive:
    clauses: tuple[str, ...]
    action: ChangeAction
    explicit: bool
    """It could only be an amendment's own sentence, and not one of its new wording."""
    general: bool
    """It speaks of the whole contract: "The Agreement is amended as follows"."""
    has_wording: bool
    old: str | None
    new: str | None
    term: str | None
    subject: str | None
    document: str | None
    effective_date: date | None

    @property
    def is_definite(self) -> bool:
        return self.action != "change" or bool(self.old or self.new)

    def within(self, clauses: tuple[str, ...]) -> "Directive":
        """As an item under "Section 4 is amended as follows", where "paragraph (b)" is 4(b)."""
        if len(clauses) != 1:
            return self
        own = tuple(clauses[0] + each if each.startswith("(") else each for each in self.clauses)
        return replace(self, clauses=own or clauses, action=self.action if own or self.action == "add" else "change")

    def instructions(self, wording: str, start: int, end: int) -> list[Instruction]:
        old, new, wording = self.old, self.new, wording.strip()
        if both := _THEN_NOW.fullmatch(wording):
            old, new = both["old"], both["new"]
        elif new is None and len(wording) > 2 and wording[0] == wording[-1] == '"':
            new = wording[1:-1]
        action = "replace" if self.action == "delete" and self.has_wording and wording else self.action
        shared = (old, new, self.term, self.subject, self.document, self.effective_date)
        return [Instruction(clause, action, start, end, *shared) for clause in self.clauses or (None,)]


def read_directive(sentence: str, verb_start: int) -> Directive | None:
    """None where the sentence changes nothing."""
    bare = _QUOTE.sub(lambda quote: f'"{"_" * len(quote[1])}"', sentence)
    verb = VERB.match(bare, verb_start)
    if not verb or _NOT_DONE.search(bare[:verb_start]):
        return None
    named = [(each, _OF.match(bare, each.end)) for each in references(bare)]
    named = [(each, of) for each, of in named if _is_changed(bare, each, of)]
    subjects = [(each, of) for each, of in named if each.start < verb_start] or named[:1]
    # "A new Section 3 is added to Exhibit D", "In Exhibit D, the table in Section 3 is replaced".
    homes = [each.numbers[0] for each, _ in named if is_attachment(each.numbers[0])]
    clauses = [number for each, _ in subjects for number in each.numbers]
    if len(homes) == 1 and homes[0] in clauses and (inner := [each for each in clauses if not is_attachment(each)]):
        clauses = [f"{homes[0]}, {number}" for number in inner]
    document = next((of["name"] for _, of in subjects if of and of["name"]), None)
    if document and re.search(rf"(?i)\b(?:{AMENDMENTS})\b", document):
        clauses = []  # An earlier amendment's numbers are not the contract's.

    term = _TERM.search(sentence)
    caption = _CAPTION.match(sentence, subjects[0][0].end) if subjects else None
    labels = [each.span() for each in (term, caption) if each]
    quotes = [each for each in _QUOTE.finditer(sentence) if not any(a <= each.start() < b for a, b in labels)]
    quotes = [
        each for each in quotes if not re.search(r"\((?:the\s)?\Z", sentence[max(0, each.start() - 5) : each.start()])
    ]
    old, new = _exchange(bare, quotes)
    if not (subjects or term or old) and (verb["active"] or _ORDINARY.search(verb[0])) and "hereby" not in verb[0]:
        return None
    general = not (clauses or term or old) and bool(_WHOLE.search(bare[max(0, verb_start - 200) : verb_start]))
    subject = None if clauses or general else _SUBJECT.search(sentence[:verb_start].strip())
    starts = (day for day in find_days(bare, 0, len(bare)) if _STARTING.search(bare[: day.start][-40:]))
    return Directive(
        clauses=tuple(dict.fromkeys(clauses)),
        action=_action(bare, verb_start, partial=bool(old or term) or not clauses),
        explicit=bool(subjects and subjects[0][0].start < verb_start + 60) or bool(term or old) or "hereby" in verb[0],
        general=general,
        has_wording=bool(_FOLLOWS.search(bare)),
        old=old,
        new=new,
        term=term and (term["quoted"] or term["bare"]),
        subject=caption["caption"] if caption else subject["subject"] if subject else None,
        document=document,
        effective_date=next((day.readings[0] for day in starts), None),
    )


def _is_changed(sentence: str, reference: Reference, of: re.Match[str] | None) -> bool:
    """Not a clause that it only relies on, or one of the amendment's own."""
    if of and (of["here"] or (of["own"] and re.search(rf"(?i)\b(?:{AMENDMENTS})\b", of["name"]))):
        return False
    return not _ASIDE_FROM.search(sentence[max(0, reference.start - 40) : reference.start])


def _exchange(bare: str, quotes: list[re.Match[str]]) -> tuple[str | None, str | None]:
    """The words that go and those that come, where the sentence quotes just these."""
    if len(quotes) == 2:
        first, second = (quote[1] for quote in quotes)
        between = bare[quotes[0].end() : quotes[1].start()]
        if re.search(r"(?i)\b(?:after|before|following)\b", bare[: quotes[1].start()]) and not _DELETES.search(bare):
            return None, None
        return (second, first) if _NEW_FIRST.search(between) else (first, second)
    if len(quotes) == 1:
        before = bare[: quotes[0].start()]
        comes = _REPLACES.search(before) or _ADDS.search(before) or re.search(r"\bto\s\Z", before)
        if comes and not re.search(r"(?i)replac(?:e|ing)\s(?:the\s\w+\s)?\Z", before):
            return None, quotes[0][1]
        return (quotes[0][1], None) if _DELETES.search(bare) or _REPLACES.search(bare) else (None, None)
    return None, None


def _action(bare: str, verb_start: int, partial: bool) -> ChangeAction:
    replaces, deletes, adds = _REPLACES.search(bare), _DELETES.search(bare), _ADDS.search(bare)
    if adds and not (replaces and replaces[0].lower() not in ("read", "reads")) and not deletes:
        return "add"
    if partial or _PARTIAL.search(re.sub(r"(?i)effective\sdate|date\shereof", "", bare)):
        return "change"
    if replaces or (deletes and adds):
        return "replace"
    return "delete" if deletes else "replace" if "entirety" in bare[verb_start:] else "change"
