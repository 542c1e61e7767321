"""What the checks make of one claim."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from dossier.answerer.checks.statements import Statement
from dossier.api.answer import Citation, ClaimProblem, Finding, Support
from dossier.api.retrieve import ChunkRef, Result


@dataclass(frozen=True)
class Quote:
    """Words that were found in a source. `start` and `end` are places in the source's text."""

    source: Result = field(hash=False)
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def place(self) -> tuple[str | None, str, str, int, int]:
        source = self.source
        return source.collection, source.document_id, source.version, source.start + self.start, source.start + self.end

    def citation(self, number: int) -> Citation:
        fields = {name: getattr(self.source, name) for name in ChunkRef.model_fields}
        fields["start"], fields["end"] = self.place[-2:]
        return Citation(**fields, number=number, quote=self.text)


@dataclass(frozen=True)
class Failure:
    """Fails its claim, which then goes to the repair round."""

    problem: ClaimProblem
    reason: str
    """In words that the model can act on, and that a reader can follow."""
    words: str | None = None
    code: str | None = None
    """What failed, where `problem` is only the nearest of its fixed values."""
    contradicts: bool = False


@dataclass(frozen=True)
class Doubt:
    """Keeps a claim from being `supported`, and does not fail it."""

    code: str
    reason: str
    words: str | None = None
    arguable: bool = False
    """A judge may overrule it. What code has proved is not arguable."""
    unchecked: bool = False
    """Nothing speaks against the claim, but its meaning was not checked."""


def contradiction(code: str, reason: str, words: str | None = None) -> Failure:
    return Failure("value_not_in_quote", reason, words, code, contradicts=True)


@dataclass(frozen=True)
class Verdict:
    statement: Statement
    quotes: tuple[Quote, ...]
    failures: tuple[Failure, ...] = ()
    doubts: tuple[Doubt, ...] = ()

    def with_findings(self, found: Iterable[Failure | Doubt]) -> Self:
        every = dict.fromkeys((*self.failures, *self.doubts, *found))
        failures = tuple(each for each in every if isinstance(each, Failure))
        return replace(self, failures=failures, doubts=tuple(each for each in every if isinstance(each, Doubt)))

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def problems(self) -> tuple[ClaimProblem, ...]:
        return tuple(dict.fromkeys(failure.problem for failure in self.failures))

    @property
    def support(self) -> Support:
        if any(failure.contradicts for failure in self.failures):
            return "contradicted"
        if self.failures or not all(doubt.unchecked for doubt in self.doubts):
            return "doubtful"
        return "unchecked" if self.doubts else "supported"

    @property
    def findings(self) -> list[Finding]:
        failures = (
            Finding(code=each.code or each.problem, message=each.reason, words=each.words) for each in self.failures
        )
        return [*failures, *(Finding(code=each.code, message=each.reason, words=each.words) for each in self.doubts)]
