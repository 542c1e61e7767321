"""Questions that only every document of a Scope can settle: which, how many, any, all, the highest.

These cues are English. For other wordings and languages the answer model has a tag.
"""

import re

_CONTRACT = "contract|agreement|lease|nda|msa|sow|amendment|polic(?:y|ie)"
_OR_ITS_PARTY = f"{_CONTRACT}|document|file|licen[cs]e|vendor|supplier|customer|client|counterpart(?:y|ie)|tenant"
_OURS = r"(?:(?:of )?(?:all )?(?:the|our|my|these|those) |all )?"
# Adjectives, as in "which supplier contracts". A verb or a preposition would begin another phrase.
_DESCRIBED = r"(?:(?!(?:is|are|was|were|do|does|did|can|if|in|of|to|for|on|under|the|an?|about)\b)[\w-]{1,30} ){0,2}"
_FORMS = (
    rf"(?:which|how many|list) {_OURS}{_DESCRIBED}(?:{_OR_ITS_PARTY})s(?!['’])",
    rf"(?:what|all|any|each|none|across|number of) {_OURS}{_DESCRIBED}(?:{_CONTRACT})s",
    rf"(?:each|every) {_DESCRIBED}(?:{_CONTRACT}|document)",
    rf"any (?:{_CONTRACT}) (?:that|with|where|which)",
    rf"which {_DESCRIBED}(?:{_OR_ITS_PARTY}) (?:\w{{1,30}} ){{1,3}}(?:the (?:\w{{2,9}}est|most|least)|first|last|next)",
)
_SURVEY = re.compile(rf"\b(?:{'|'.join(_FORMS)})\b", re.IGNORECASE)

NOT_COVERED = "not_all_documents"
MISSING = "what the passages that were not read would add"
ADVICE = (
    "This question is about every document, and not all of them were read, so the answer may leave some out. "
    "Extraction (`POST /extract` or `dossier extract`) reads each one."
)


def is_survey(question: str) -> bool:
    return _SURVEY.search(" ".join(question.split())) is not None
