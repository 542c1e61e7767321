"""Follows a defined term from a clause to its definition, and from a definition to the clauses that use it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from dossier.retriever.agent.actions import Grep
from dossier.retriever.index.scope import Scope
from dossier.retriever.policies.builtin.evidence import Finding, label
from dossier.retriever.policies.builtin.lead import Lead
from dossier.retriever.policies.builtin.wording import keywords, names, rarities, spelling
from dossier.retriever.search.hybrid import Hit
from dossier.text.definitions import Definition, definition_pattern, definitions, root, use_pattern

SHARE = 0.7
"""Of a clause's chance, what goes to the definition of a term that no other clause uses."""
SHARE_ELSEWHERE = 0.35
"""Less, since another document's definition may not apply."""
MOST_USES = 12
"""A term that more chunks use, such as "Customer", is no more a link than an ordinary word is."""
MOST_TERMS = 20


class DefinedTerms:
    """The terms of one chunk. Blocking."""

    def __init__(self, question: str, parent: Finding, scope: Scope) -> None:
        self._parent, self._chunk, self._scope = parent, parent.chunk, scope
        self._asked = rarities(keywords(question), scope)
        self._document = scope.read(*parent.chunk.document)
        self._own = definitions(parent.chunk.text)
        defined = {spelling(definition.term) for definition in self._own}
        terms = [name for name in names(parent.chunk.text) if spelling(name) not in defined][:MOST_TERMS]
        self._uses = {term: uses for term in terms if (uses := self._count(term)) <= MOST_USES}

    def leads(self) -> Iterator[Lead]:
        home = (self._chunk.document_id,)
        if repeated := [term for term, uses in self._uses.items() if uses > 1]:
            yield Lead(Grep(definition_pattern(repeated), MOST_TERMS, home), _purpose(repeated), self._defined)
        # A single word is too often an ordinary one, to which another document may give a meaning of its own.
        phrases = [term for term in self._uses if " " in term and not self._defined_at_home(term)]
        if glossaries := self._glossaries(phrases):
            yield Lead(Grep(definition_pattern(phrases), MOST_TERMS, glossaries), _purpose(phrases), self._defined)
        if self._own and self._overlap(best := max(self._own, key=self._overlap)) and self._count(best.term) > 1:
            grep = Grep(use_pattern(best.term), MOST_USES, home)
            yield Lead(grep, f"Find the clauses that use “{best.term}”.", partial(self._using, best))

    def _count(self, term: str) -> int:
        stem = root(term)
        return sum(stem in chunk.text for chunk in self._document)

    def _defined_at_home(self, term: str) -> bool:
        stem, spelt = root(term), spelling(term)
        found = (definitions(chunk.text) for chunk in self._document if stem in chunk.text)
        return any(spelling(definition.term) == spelt for each in found for definition in each)

    def _glossaries(self, terms: list[str]) -> tuple[str, ...]:
        """Other documents that may define the terms. A grep of a large Scope would take longer than the search."""
        likely = self._scope.lexical(f"{' '.join(terms)} means", 2 * MOST_TERMS) if terms else []
        stems = [root(term) for term in terms]
        others = [chunk for chunk in likely if chunk.document != self._chunk.document]
        others = [chunk for chunk in others if any(stem in chunk.text for stem in stems) and definitions(chunk.text)]
        return tuple(sorted({chunk.document_id for chunk in others}))

    def _defined(self, hits: Sequence[Hit]) -> list[Finding]:
        uses = {spelling(term): count for term, count in self._uses.items()}
        found = [(hit.chunk, definition) for hit in hits for definition in definitions(hit.chunk.text)]
        found = [
            (chunk, each) for chunk, each in found if not each.in_passing or chunk.document == self._chunk.document
        ]
        rivals = Counter(spelling(definition.term) for _, definition in found)
        findings = []
        for chunk, definition in found:
            if (term := spelling(definition.term)) not in uses:
                continue
            # The fewer clauses use a term, the more of this clause's meaning lies in it.
            at_home = chunk.document == self._chunk.document
            users = max(1, uses[term] - at_home)
            share = (SHARE if at_home else SHARE_ELSEWHERE) / users + self._overlap(
                definition, self._chunk.indexed_text
            ) / users**0.5
            reason = f"Defines “{definition.term}”, used in {label(self._chunk)}."
            findings.append(self._parent.leads_to(chunk, min(1, share) / rivals[term], reason))
        return findings

    def _using(self, definition: Definition, hits: Sequence[Hit]) -> list[Finding]:
        users = [hit.chunk for hit in hits if hit.chunk != self._chunk]
        reason = f"Uses “{definition.term}”, defined in {label(self._chunk)}."
        return [self._parent.leads_to(user, min(1, self._overlap(definition)) / len(users), reason) for user in users]

    def _overlap(self, definition: Definition, known: str = "") -> float:
        """The question's words that the definition has and `known` lacks. Only rare ones count for much."""
        words = (self._asked.keys() & keywords(definition.text)) - keywords(known)
        return sum(self._asked[word] ** 2 for word in words)


def _purpose(terms: list[str]) -> str:
    return f"Look up “{'”, “'.join(terms[:3])}”{' and other terms' if terms[3:] else ''}."
