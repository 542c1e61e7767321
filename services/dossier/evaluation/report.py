"""The outcome of a run, as report.json holds it."""

from datetime import datetime

from pydantic import BaseModel, Field

from dossier.api.base import Notice
from dossier.api.retrieve import PolicyName
from dossier.evaluation import metric_names
from dossier.evaluation.asking import Options
from dossier.evaluation.intervals import Estimate
from dossier.evaluation.tasks import Passage


class ResultRow(BaseModel):
    document_id: str
    section: str | None
    start: int
    end: int
    relevant: bool


class Score(BaseModel):
    """What one policy made of one question."""

    metrics: dict[str, float]
    gold_ranks: list[int | None] = Field(description="For each piece of gold, the rank that found it.")
    results: list[ResultRow] = []
    trace_id: str | None = None
    status: str | None = None
    answer: str | None = None
    error: Notice | None = None
    fallbacks: list[str] = Field([], description="Warnings, and any stop but `concluded`.")


class QuestionReport(BaseModel):
    id: str
    text: str
    answer: str | None
    gold: list[Passage]
    outcomes: dict[PolicyName, Score]


class PolicyReport(BaseModel):
    metrics: dict[str, Estimate]
    difference: dict[str, Estimate] = Field(description="From the first policy, question by question.")
    failures: dict[str, int] = Field(description="By error code. A failed request scores 0.")
    fallbacks: dict[str, int]
    models: dict[str, str]


class Regression(BaseModel):
    policy: PolicyName
    metric: str
    baseline: float
    current: float


class Report(BaseModel):
    dataset: str
    collection: str
    documents: int
    chunks: int
    created_at: datetime
    dossier_version: str
    options: Options
    provenance: list[str] = Field([], description="Who labelled the questions, where they say.")
    warnings: list[Notice] = []
    regressions: list[Regression] | None = Field(None, description="Null where no baseline was given.")
    policies: dict[PolicyName, PolicyReport]
    questions: list[QuestionReport]

    @property
    def metrics(self) -> list[str]:
        return sorted({name for policy in self.policies.values() for name in policy.metrics}, key=metric_names.order)

    @property
    def failed(self) -> int:
        return sum(count for policy in self.policies.values() for count in policy.failures.values())
