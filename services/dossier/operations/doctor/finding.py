"""The outcome of one check."""

from dataclasses import dataclass, replace
from typing import Literal, Self


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "skipped", "warning", "failed"]
    detail: str
    """What was seen. For a warning or a failure, the cause and then the cure."""

    def softened(self) -> Self:
        """The same finding, where it does not keep Dossier from serving."""
        return replace(self, status="warning") if self.status == "failed" else self
