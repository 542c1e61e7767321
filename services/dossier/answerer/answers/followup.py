"""The search query for a question that leans on earlier ones.

No model rewrites it. That would cost a round trip before the search, and Context-1 resolves references by itself.
"""

import re
from collections.abc import Sequence

from dossier.answerer.prompts import earlier_answer
from dossier.api import limits
from dossier.api.answer import Exchange
from dossier.text.words import terms

_CONTINUES = re.compile(r"^\W*(?:and|but|or|so|then|also|even|what if|(?:what|how) about)\b", re.IGNORECASE)
_REFERS = re.compile(r"\b(?:it|its|they|them|their|that|those|these|he|she|his|her|same|instead)\b", re.IGNORECASE)
_TERMS_TO_STAND_ALONE = 3
_TERMS_TO_OUTWEIGH_A_PRONOUN = 6
_EARLIER_QUESTIONS = 3
_ANSWER_CHARACTERS = 200


def search_query(question: str, history: Sequence[Exchange]) -> str:
    if not history or _stands_alone(question):
        return question
    earlier: list[str] = []
    for exchange in reversed(history[-_EARLIER_QUESTIONS:]):
        earlier.insert(0, exchange.question)
        if _stands_alone(exchange.question):
            break
    # "Who supplies them?" "Acme." "Where is it based?"
    if _REFERS.search(question) and len(answer := earlier_answer(history[-1])) <= _ANSWER_CHARACTERS:
        earlier.append(answer)
    return f"{question}\nThis follows: {' '.join(earlier)}"[: limits.QUERY_CHARACTERS]


def _stands_alone(question: str) -> bool:
    needed = _TERMS_TO_OUTWEIGH_A_PRONOUN if _REFERS.search(question) else _TERMS_TO_STAND_ALONE
    return not _CONTINUES.match(question) and len(set(terms(question))) >= needed
