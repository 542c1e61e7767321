"""Looks at a document's opening for what it says of itself: its name, its parties and its date.

A preamble seldom has the question's words. It says "made as of" and "between", never "date" or "parties".
"""

import re
from collections.abc import Iterator, Sequence

from dossier.retriever.agent.actions import Grep
from dossier.retriever.policies.builtin.evidence import Finding
from dossier.retriever.policies.builtin.lead import Lead
from dossier.retriever.search.hybrid import Hit

SHARE = 0.4

_ABOUT_ITSELF = re.compile(
    r"(?is)(?=.*\b(?:agreement|contract|document|lease|policy|amendment)\b)"
    r".*\b(?:date[ds]?|signed|title|name|(?:who|which)\b.{0,30}\bparties)\b"
)
_PREAMBLE = r"\b(?:between|among|dated|as of|entered into|effective)\b"


def follow_opening(question: str, best: Finding) -> Iterator[Lead]:
    def weigh(hits: Sequence[Hit]) -> list[Finding]:
        reason = "Opens the document, with its parties and date."
        return [best.leads_to(hit.chunk, SHARE, reason) for hit in hits]

    if _ABOUT_ITSELF.match(question):
        yield Lead((Grep(_PREAMBLE, 1, best.chunk.document),), "Look at the document's opening.", weigh)
