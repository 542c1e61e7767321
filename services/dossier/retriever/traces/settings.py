"""How long traces are kept."""

from pydantic import Field

from dossier.web.settings import Settings


class TraceSettings(Settings):
    trace_retention_days: float = Field(
        30, gt=0, le=36_500, description="Older traces are deleted. They hold questions, reasoning and quotes."
    )
