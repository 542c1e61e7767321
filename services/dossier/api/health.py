"""The routes that need no key: `GET /healthz`, `GET /readyz` and the retriever's `GET /access`."""

from typing import Literal

from pydantic import Field

from dossier.api.base import Output


class Health(Output):
    status: Literal["ok"] = "ok"
    version: str


class DependencyState(Output):
    ok: bool
    required: bool = Field(True, description="False where the service can serve without it.")
    detail: str | None = None


class Readiness(Output):
    ready: bool
    dependencies: dict[str, DependencyState]


class Access(Output):
    keys_required: bool
