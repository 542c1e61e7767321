"""The names of documents, as a text gives its own and cites others."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from dossier.retriever.amendments.reading.plain import pattern
from dossier.text.clauses import ATTACHMENTS, ROMAN_VALUES, SPELT_NUMBERS

AMENDMENTS = (
    "amendment|addendum|variation|modification|supplement|rider|change (?:order|request|note)|side letter|amending|"
    "amendatory|extension|(?:supplemental|supplementary|renewal)(?= (?:agreement|contract|indenture|deed|letter))"
)
SUBORDINATES = f"order form|statement of work|(?:work|purchase|service|sales|task) order|sow|{ATTACHMENTS}"
RULES = "policy|policies|handbook|manual|guidelines?|procedures?|standards?|code of \\w{3,12}|price list|rate card"
CONTRACTS = (
    "agreement|contract|(?:sub)?lease|licen[cs]e|deed|indenture|guarant(?:y|ee)|note|plan|letter|msa|nda|"
    "memorandum(?: of understanding)?|terms (?:and conditions|of (?:service|use|business|sale))"
)
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
ORDINALS = {word: number for number, word in enumerate(_ORDINALS.split(), 1)}

_NOUN = pattern(rf"\b(?i:(?P<amendment>{AMENDMENTS})|(?P<subordinate>{SUBORDINATES})|{CONTRACTS}|{RULES})\b")
_WORD = r"(?!(?i:this|the|that|to|whereas|between|under|in|on|by|is|as|a|an|certain)\b)[A-Z][\w&'/®™-]{0,30}+"
# Literal spaces: a title stays within its paragraph.
_BEFORE = re.compile(rf"(?<![\w-])(?:{_WORD},? (?:(?:and|of|for|&) )?){{1,10}}\Z")
_AFTER = re.compile(
    rf"(?:(?:, {_WORD}){{1,3}},?(?= (?:and|AND|&) ))?(?: (?:(?:and|AND|&) )?{_WORD}){{0,3}}? (?:(?:and|AND|&) )?"
    rf"(?=[A-Z])(?i:{CONTRACTS}|{AMENDMENTS})\b"
)
_MODIFIERS = pattern(
    r"\b(?:an?|the|certain|their|our|your) "
    r"((?:(?!(?:an?|the|certain|this|that|such|any|of|to|in|and|or|by|into|under)\b)"
    r"[a-z-]{3,20} ){1,3})\Z"
)
"""Of a title in lower case: "a software licence agreement"."""
_TAIL = re.compile(r" (?:of|OF) (?i:merger|reorgani[sz]ation|sale|trust|lease|employment|(?:limited )?partnership)\b")
_NUMBER = re.compile(
    r" (?:(?P<marked>(?i:no\.?|n[°º]\.?|number|#) ?)?(?P<digits>\d{1,3})(?![.,/-]?\d|\w| [A-Z][a-z]+ \d{4})"
    rf"|(?i:no\. |number )?(?P<word>[IVX]{{1,4}}|(?=[A-Z])(?i:{'|'.join(SPELT_NUMBERS)}))\b)"
)
_NICKNAMES = pattern(r",? ?\([^()]{0,200}\)")
_QUOTED = re.compile(r'"([A-Z][^"]{0,40}?)[,.]?"')
_REACH = 160


@dataclass(frozen=True, slots=True)
class Title:
    """Its span takes in the parentheses after it, as in `Supply Agreement (the "Agreement")`."""

    text: str
    start: int
    end: int
    amendment: bool
    subordinate: bool
    number: int | None
    nicknames: tuple[str, ...]

    @property
    def is_bare(self) -> bool:
        """Such as "Agreement", which says little of which."""
        return bool(re.fullmatch(r"(?i)(?:(?:original|existing|prior) )?(?:agreement|contract|letter)", self.text))


def find_titles(text: str, start: int, end: int) -> Iterator[Title]:
    """In order. A noun in lower case is one too, as in "the agreement between them dated 1 March 2022"."""
    while noun := _NOUN.search(text, start, end):
        first, last = noun.span()
        if noun[0][0].isupper():
            before = _BEFORE.search(text, max(start, first - _REACH), first)
            first = before.start() if before else first
            for _ in range(_REACH // 40):
                last = more.end() if (more := _AFTER.match(text, last, end)) else last
            last = tail.end() if (tail := _TAIL.match(text, last, end)) else last
        elif modifiers := _MODIFIERS.search(text, max(start, first - _REACH // 2), first):
            first = modifiers.start(1)
            last = noun.end() if (noun := _NOUN.match(text, last + 1, end)) else last
        nouns = list(_NOUN.finditer(text, first, last))
        amendment, subordinate = any(each["amendment"] for each in nouns), bool(nouns and nouns[-1]["subordinate"])
        number = ORDINALS.get(text[first:last].split()[0].lower())
        if (mark := _NUMBER.match(text, last, end)) and (amendment or subordinate or mark["marked"]):
            word = (mark["word"] or "").lower()
            number, last = int(mark["digits"] or SPELT_NUMBERS.get(word) or ROMAN_VALUES.get(word, 0)), mark.end()
        aside = _NICKNAMES.match(text, last, end)
        nicknames = tuple(_QUOTED.findall(aside[0])) if aside else ()
        start = aside.end() if aside and nicknames else last
        yield Title(" ".join(text[first:last].split()), first, start, amendment, subordinate, number, nicknames)
