"""The job that a model does for a service, which names it in errors and metrics."""

from dataclasses import dataclass
from typing import get_args

from prometheus_client import Counter

from dossier.llm.reply import Outcome


@dataclass(frozen=True)
class Role:
    name: str
    """As a sentence has it: `answer model`."""
    variables: str
    """What its settings begin with: `DOSSIER_ANSWER`."""
    calls: Counter
    """Labelled with an `Outcome`, or `failed`."""
    tokens: Counter
    """Labelled `input` or `output`."""
    cost: Counter

    def __post_init__(self) -> None:
        for outcome in (*get_args(Outcome), "failed"):
            self.calls.labels(outcome)
        for kind in ("input", "output"):
            self.tokens.labels(kind)

    @property
    def code(self) -> str:
        """Begins its error codes, and names its stage."""
        return self.name.replace(" ", "_")
