"""Follows a defined term from a clause to its definition, and from a definition to the clauses that use it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dossier.retriever.agent.actions import Grep
from dossier.retriever.corpus.chunk import Chunk
from dossier.retriever.corpus.scope import Scope
from dossier.retriever.policies.builtin.evidence import Finding, label
from dossier.retriever.policies.builtin.glossary import Definition, definition_pattern, definitions, use_pattern
from dossier.retriever.policies.builtin.lead import Lead
from dossier.retriever.policies.builtin.wording import keywords, names, spelling
from dossier.retriever.search.hybrid import Hit

BASE = 0.5
OPEN = 1.0
BACK = 1.0
MOST_USES = 12
"""A term that more chunks use, such as "Customer", is no more a link than an ordinary word is."""
MOST_DEFINITIONS = 20
_UNSEEN = ""


@dataclass(frozen=True)
class DefinedTerms:
    """Methods block."""

    question: str
    parent: Finding
    scope: Scope

    def leads(self) -> Iterator[Lead]:
        chunk = self.parent.chunk
        own = definitions(chunk)
        defined_here = {spelling(definition.term) for definition in own}
        if used := [name for name in names(chunk.text) if spelling(name) not in defined_here]:
            purpose = f"Look up the terms in {label(chunk)}."
            yield Lead(Grep(definition_pattern(used), MOST_DEFINITIONS, (chunk.document_id,)), purpose, self._defined)
            # Single words are too often ordinary ones, to which another document may give a meaning of its own.
            if (phrases := [name for name in used if " " in name]) and self.scope.totals.documents > 1:
                yield Lead(Grep(definition_pattern(phrases), MOST_DEFINITIONS), purpose, self._defined_elsewhere)
        if own and (matched := self._overlap(best := max(own, key=self._overlap))):
            grep = Grep(use_pattern(best.term), MOST_USES, (chunk.document_id,))
            yield Lead(grep, f"Find the clauses that use “{best.term}”.", lambda hits: self._using(best, matched, hits))

    def _defined(self, hits: Sequence[Hit]) -> list[Finding]:
        return [self._finding(definition, 1) for definition in self._wanted([hit.chunk for hit in hits])]

    def _defined_elsewhere(self, hits: Sequence[Hit]) -> list[Finding]:
        """A document's own definition always holds. Rival definitions in other documents share one chance."""
        chunk = self.parent.chunk
        found = self._wanted([hit.chunk for hit in hits if hit.chunk.document != chunk.document])
        home = self.scope.within([chunk.document_id])
        findings = []
        for term in {definition.term for definition in found}:
            if not home.grep(definition_pattern([term]), 1):
                rivals = [definition for definition in found if spelling(definition.term) == spelling(term)]
                findings += [self._finding(rival, len(rivals)) for rival in rivals if rival.term == term]
        return findings

    def _wanted(self, chunks: Sequence[Chunk]) -> list[Definition]:
        used = {spelling(name) for name in names(self.parent.chunk.text)}
        found = (definition for chunk in chunks if chunk != self.parent.chunk for definition in definitions(chunk))
        return [definition for definition in found if spelling(definition.term) in used]

    def _finding(self, definition: Definition, rivals: int) -> Finding:
        """The fewer clauses use a term, the more of this clause's meaning lies in it."""
        chunk = self.parent.chunk
        uses = self.scope.within([chunk.document_id]).grep(use_pattern(definition.term), MOST_USES)
        others = max(1, len(set(uses) - {definition.chunk}))
        base = BASE / others if len(uses) < MOST_USES else 0
        share = min(1.0, base + OPEN * self._overlap(definition, chunk.indexed_text) / others**0.5) / rivals
        reason = f"Defines “{definition.term}”, used in {label(chunk)}."
        return Finding(definition.chunk, self.parent.chance * share, reason, (*self.parent.path, chunk))

    def _using(self, definition: Definition, matched: float, hits: Sequence[Hit]) -> list[Finding]:
        users = [hit.chunk for hit in hits if hit.chunk != definition.chunk]
        reason = f"Uses “{definition.term}”, defined in {label(definition.chunk)}."
        chance = self.parent.chance * min(1.0, BACK * matched) / max(1, len(users))
        return [Finding(user, chance, reason, (*self.parent.path, definition.chunk)) for user in users]

    def _overlap(self, definition: Definition, known: str = "") -> float:
        """The rarity of the question's words that the definition has and `known` lacks. A unique word is about 1."""
        words = (keywords(self.question) & keywords(definition.text)) - keywords(known)
        weights = self.scope.idf({_UNSEEN, *words})
        return sum((weights[word] / weights[_UNSEEN]) ** 2 for word in words)
