"""A service with a few routes of its own, to test what both real services share."""

import asyncio
import threading
from contextlib import ExitStack, asynccontextmanager

import pytest
from fastapi import Request

from dossier.api.base import Input, Notice
from dossier.api.errors import OverloadedError
from dossier.api.events import ProgressEvent
from dossier.api.health import DependencyState
from dossier.web.replies import respond
from dossier.web.service import create_service
from dossier.web.settings import WebSettings
from tests.support.servers import Service


class Job(Input):
    steps: list[str] = []
    text: str = "done"
    stream: bool = False


@asynccontextmanager
async def nothing_to_open(app):
    yield


def create_app(settings, has_keys, store_is_up):
    async def readiness(request):
        return {"store": DependencyState(ok=store_is_up), "extra": DependencyState(ok=False, required=False)}

    async def keys_required(request):
        return has_keys

    app = create_service("Test", "", settings, nothing_to_open, readiness, keys_required)
    app.state.waiting, app.state.cancelled = threading.Event(), threading.Event()

    @app.post("/jobs/{name}")
    async def run(name: str, job: Job, request: Request):
        async def work(emit):
            for step in job.steps:
                if step == "emit":
                    emit(ProgressEvent(stage=job.text))
                elif step == "refuse":
                    raise OverloadedError("Busy.", retry_after_s=7)
                elif step == "crash":
                    raise RuntimeError(job.text)
                elif step == "hang":
                    app.state.waiting.set()
                    try:
                        await asyncio.Event().wait()
                    finally:
                        app.state.cancelled.set()
            return Notice(code="ok", message=job.text)

        return await respond(request, work, stream=job.stream)

    return app


@pytest.fixture
def start():
    def start(has_keys=False, store_is_up=True, **settings):
        settings = WebSettings(**settings)
        service = Service(create_app(settings, has_keys, store_is_up), settings)
        running.callback(service.stop)
        return service

    with ExitStack() as running:
        yield start
