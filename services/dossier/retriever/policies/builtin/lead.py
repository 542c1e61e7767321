"""Tool calls, with what to make of their results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dossier.retriever.agent.actions import Call
from dossier.retriever.policies.builtin.evidence import Finding
from dossier.retriever.search.hybrid import Hit


@dataclass(frozen=True)
class Lead:
    calls: tuple[Call, ...]
    purpose: str
    """A sentence for the trace."""
    weigh: Callable[[Sequence[Hit]], list[Finding]]
    """Blocking."""
