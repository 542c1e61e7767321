"""Follows references such as "Section 9.2": to the clause that is cited, and to clauses that cite the one found."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from dossier.retriever.agent.actions import Grep
from dossier.retriever.index.chunk import Chunk
from dossier.retriever.index.scope import Scope
from dossier.retriever.policies.builtin.evidence import Finding, label
from dossier.retriever.policies.builtin.lead import Lead
from dossier.retriever.policies.builtin.wording import keywords
from dossier.retriever.search.exact import is_clause
from dossier.retriever.search.hybrid import Hit
from dossier.text.clauses import ATTACHMENTS, CLAUSE_NUMBER

CITED = 0.4
"""Of a clause's chance, what goes to the clauses that it cites."""
CITING = 0.2
"""And what goes to those that cite it."""
MOST_REFERENCES = 3
"""A chunk with more, such as a survival clause, is a list of sections and depends on none of them."""
RESULTS = 10

_CLAUSES = r"(?:[Ss]ections?|[Cc]lauses?|[Aa]rticles?|[Pp]aragraphs?|SECTIONS?|ARTICLES?|§§?)\s*"
_ANNEXES = rf"(?:{ATTACHMENTS.title()})\s+"
_NUMBER = rf"(?:[IVX]{{2,5}}|{CLAUSE_NUMBER})(?!\w)"
_REFERENCE = re.compile(
    rf"(?<=\S )(?:{_CLAUSES}|(?P<annex>{_ANNEXES}))(?P<numbers>{_NUMBER}(?:(?:,| and| or) (?=\d+\.\d){_NUMBER}){{0,9}})"
    r"(?: \([^()]{5,60}\))?(?: (?:of|in) the (?P<document>[A-Z][\w-]+(?: [A-Z][\w-]+){0,6}))?"
)
_OWN_NUMBER = re.compile(r"(?:^|> |; )(\d{1,3}(?:\.\d{1,3})*)")


def follow_references(parent: Finding, scope: Scope) -> Iterator[Lead]:
    """Blocking."""
    chunk = parent.chunk
    cited = _cited_outside(chunk)
    if len(cited) <= MOST_REFERENCES:
        for number, document in sorted(cited, key=str):
            if home := _find_document(document, chunk, scope):
                grep = Grep(_opening_pattern(number), RESULTS, (home,))
                yield Lead(grep, f"Look up {_name(number)}.", partial(_cited, parent, number, len(_cited_in(chunk))))


def follow_citations(parent: Finding) -> Iterator[Lead]:
    """An exception often stands far from its rule, and is tied to it by the rule's number alone."""
    numbers = _OWN_NUMBER.findall(parent.chunk.section or "")[:RESULTS]
    if leaves := [n for n in numbers if not any(other.startswith(f"{n}.") for other in numbers)]:
        pattern = rf"{_CLAUSES}(?:{'|'.join(map(re.escape, leaves))})(?:[^.\d]|\.\D|\.?$)"
        grep = Grep(pattern, RESULTS, (parent.chunk.document_id,))
        yield Lead(grep, f"Find the clauses that refer to {label(parent.chunk)}.", partial(_citing, parent))


def _find_document(name: str | None, citing: Chunk, scope: Scope) -> str | None:
    """The id of the document that a reference names, or none for one outside the Scope, such as a statute."""
    if name is None or name in ("Agreement", "Contract"):
        return citing.document_id
    candidates = [citing, *scope.titled(name, RESULTS)]
    return next((each.document_id for each in candidates if keywords(name) <= keywords(each.indexed_title or "")), None)


def _opening_pattern(number: str) -> str:
    head = re.escape(number.partition("(")[0].strip())
    return rf"(?i)^[#*\s]*(?:(?:section|clause|article|§) ?)?{head}\b"


def _name(number: str) -> str:
    return number if re.match(_ANNEXES, number) else f"Section {number}"


def _cited(parent: Finding, number: str, references: int, hits: Sequence[Hit]) -> list[Finding]:
    clauses = [hit.chunk for hit in hits if hit.chunk != parent.chunk and is_clause(hit.chunk, number)]
    reason = f"Is {_name(number)}, which {label(parent.chunk)} refers to."
    return [parent.leads_to(clause, CITED / references / len(clauses), reason) for clause in clauses]


def _citing(parent: Finding, hits: Sequence[Hit]) -> list[Finding]:
    citing = [
        hit.chunk for hit in hits if hit.chunk != parent.chunk and 0 < len(_cited_outside(hit.chunk)) <= MOST_REFERENCES
    ]
    reason = f"Refers to {label(parent.chunk)}."
    return [parent.leads_to(chunk, CITING / len(citing), reason) for chunk in citing]


def _cited_in(chunk: Chunk) -> set[tuple[str, str | None]]:
    """The number of each clause that the chunk cites, with the name of its document where one is given."""
    return {
        (f"{match['annex'].strip()} {number}" if match["annex"] else number, match["document"])
        for match in _REFERENCE.finditer(" ".join(chunk.text.split()))
        for number in re.findall(_NUMBER, match["numbers"])
    }


def _cited_outside(chunk: Chunk) -> set[tuple[str, str | None]]:
    return {(number, document) for number, document in _cited_in(chunk) if document or not is_clause(chunk, number)}
