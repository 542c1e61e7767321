"""`dossier serve`: both services on one machine, each in its own process."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from dossier.api.errors import DependencyError, UnavailableError
from dossier.api.scope import DEFAULT_COLLECTION
from dossier.cli import ask as asking
from dossier.cli.ingest import ingest_paths
from dossier.cli.options import Collection, connect
from dossier.cli.services import Host, require_retriever_extra
from dossier.cli.terminal import err, show
from dossier.cli.uploader import Uploader, UploadOptions
from dossier.client import Client
from dossier.client.settings import ClientSettings
from dossier.web.settings import WebSettings

LOOPBACK = "127.0.0.1"


def serve(
    paths: Annotated[list[Path] | None, typer.Argument(exists=True, help="Files and folders to ingest.")] = None,
    collection: Collection = DEFAULT_COLLECTION,
    host: Host = LOOPBACK,
    port: Annotated[int | None, typer.Option(help="The answerer's; 0 takes a free one. Default: 8002.")] = None,
    retriever_port: Annotated[int | None, typer.Option(help="Always on loopback. Default: 8001.")] = None,
    ask: Annotated[str | None, typer.Option(help="Ask this question, print the answer and stop.")] = None,
) -> None:
    """Start both services, ingest the paths and print the console's address."""
    require_retriever_extra()
    settings = ClientSettings()
    retriever_port = _free_port(LOOPBACK, retriever_port, urlsplit(settings.retriever_url).port or 8001)
    port = _free_port(host, port, urlsplit(settings.answerer_url).port or 8002)
    retriever_url = f"http://{LOOPBACK}:{retriever_port}"
    reachable = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    answerer_url = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    show("Starting. The first start downloads the search models.", "dim", console=err)
    with (
        _running("retriever", LOOPBACK, retriever_port, retriever_url) as retriever,
        _running("answerer", host, port, retriever_url) as answerer,
    ):
        processes = {"retriever": retriever, "answerer": answerer}
        _wait_until_ready(answerer_url, processes)
        if paths:
            with connect("retriever", retriever_url) as client:
                ingest_paths(Uploader(client, collection, UploadOptions()), paths)
        if ask:
            show(f"\n{ask}\n", "bold")
            asking.ask(ask, [collection], url=answerer_url)
            return
        show(f"Console: {answerer_url}/", "bold")
        show(f"API: {answerer_url}/docs. Ctrl-C stops both services.")
        while True:
            _check_alive(processes)
            time.sleep(0.5)


def _free_port(host: str, given: int | None, default: int) -> int:
    """Fail now if the port is taken, or another service's health would pass for ours."""
    from dossier.web.server import bind

    with bind(host, default if given is None else given) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _running(service: str, host: str, port: int, retriever_url: str) -> Iterator[subprocess.Popen[bytes]]:
    environment = os.environ | {"DOSSIER_RETRIEVER_URL": retriever_url}
    if "log_level" not in WebSettings().model_fields_set:
        environment["DOSSIER_LOG_LEVEL"] = "warning"
    # -P: a folder of documents that is named like a module must not be imported.
    command = [sys.executable, "-P", "-m", "dossier", service, "--host", host, "--port", str(port)]
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def _wait_until_ready(url: str, processes: dict[str, subprocess.Popen[bytes]]) -> None:
    with Client(url) as client:
        while True:
            _check_alive(processes)
            with suppress(DependencyError):
                if client.readiness().ready:
                    return
            time.sleep(0.2)


def _check_alive(processes: dict[str, subprocess.Popen[bytes]]) -> None:
    for service, process in processes.items():
        if process.poll() is not None:
            raise UnavailableError(f"The {service} stopped, with status {process.returncode}. Its reason is above.")
