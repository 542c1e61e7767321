"""The words with which an amendment says that it changes something."""

import re

from dossier.retriever.amendments.reading.plain import pattern
from dossier.text.clauses import ATTACHMENTS, DIVISIONS, SECTIONS

CLAUSE_WORD = rf"(?i:(?:{SECTIONS}|{DIVISIONS}|{ATTACHMENTS})s?)"

_DONE = (
    "amended|modified|deleted|replaced|removed|restated|substituted|struck|stricken|inserted|added|revised|changed|"
    "cancell?ed|superseded|supplemented|extended|increased|reduced|decreased|renumbered|varied|omitted|updated|"
    "rewritten|reworded|altered|eliminated|corrected|adjusted|renewed|expanded|appended|raised|lowered|shortened|"
    "repealed|rescinded|revoked|terminated|disapplied|(?:attached to (?:the \\w{1,20} )?and )?incorporated"
)
_DO = (
    "amend|modify|delete|replace|remove|restate|substitute|strike|insert|add|revise|change|extend|increase|reduce|"
    "decrease|vary|eliminate|supplement|renew"
)
_DOING = "amending|deleting|replacing|removing|restating|substituting|striking|inserting|adding|revising|changing"
_PASSIVE = (
    r"(?:is|are|(?:shall|will)(?: hereby| be,? and(?: it)? hereby is,?)?(?: be| stand)?|hereby)"
    rf"(?: (?:hereby|herewith|further|each|both|also|now|\w{{3,12}}ly|deemed(?: to be)?)){{0,3}} (?:{_DONE})"
    r"|(?:shall|will) (?:now |henceforth )?(?:read|no longer apply|cease to (?:apply|have effect))"
    r"|now reads|no longer applies"
    r"|(?:is|are|shall be|shall have)(?: hereby)? (?:(?:of )?no further (?:force|effect)|null and void)"
    r"|(?:is|are|shall be)(?: hereby)? (?:deemed|read|construed) (?:to refer to|(?:to be |as )?(?:a )?references? to)"
)
_ACTIVE = (
    rf"(?i:(?:agrees? to|hereby)(?: further)? (?:{_DO})s?|shall (?:replace|supersede))|amends|replaces|deletes|modifies"
    rf"|(?:(?=[A-Z])|(?<=, )|(?<=[Pp]lease )|(?<=\) )|\A)(?i:{_DO})(?= (?:[a-z\"]|{CLAUSE_WORD}))"
    rf"|(?i:(?:amendments?|changes?|modifications?) (?:to|of))(?= {CLAUSE_WORD})"
    rf"|(?P<continues>(?:(?<=[).] )|(?<=[).] [Bb]y )|\A|(?<=\A[Bb]y ))(?i:{_DOING}))"
)
VERB = pattern(rf"\b(?:(?i:{_PASSIVE})|(?P<active>{_ACTIVE}))\b")
""""(b) by deleting" `continues` the sentence before it."""

_ORDINARY = pattern(
    r"(?i)incorporated|omitted|cancel|removed|supersede|adjusted|corrected|updated|read|appl|terminated|revoked|"
    r"rescinded|raised|altered|no further|void|refer"
)
_BY_THE_PARTIES = pattern(r"(?i)\bparties (?:\w{1,12} ){0,2}agree to (?:further )?\w+\Z")
_NOT_DONE = pattern(
    r"(?i)\A ?(?:whereas|except as|save as|if|in the event|to the extent|nothing|no|neither|unless)\b"
    r"|\b(?:which|that|may|as|not|if|when) \Z"
)
_READS_AS_AMENDED = pattern(
    r"(?i)\breferences? (?:in|to)\b[^.]{0,200}\b(?:hereunder|hereof|like import|as amended)"
    r"|\bincorporated (?:herein|(?:in|into) this|by (?:this )?reference (?:herein|(?:in|into) this))"
)
"""What amendments say of themselves."""


def is_done(sentence: str, verb: re.Match[str]) -> bool:
    """Not denied, supposed or only recited."""
    return not _NOT_DONE.search(sentence[: verb.start()]) and not _READS_AS_AMENDED.search(sentence)


def needs_a_target(sentence: str, verb: re.Match[str]) -> bool:
    """Contracts use such a verb of many things, so it counts only with a clause or its words."""
    agreed = "hereby" in verb[0].lower() or _BY_THE_PARTIES.search(sentence, 0, verb.end())
    return bool(verb["active"] or _ORDINARY.search(verb[0])) and not agreed
