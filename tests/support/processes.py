"""Runs the real `dossier` command, with none of the developer's settings or credentials."""

import os
import socket
import subprocess
import sys
import tempfile

import httpx2

from dossier.client import Client
from tests.support.servers import wait_until

DOSSIER = [sys.executable, "-m", "dossier"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**settings):
    """This process's environment, with each setting as its `DOSSIER_*` variable."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("DOSSIER_", "ANTHROPIC_"))}
    return inherited | {f"DOSSIER_{name.upper()}": str(value) for name, value in settings.items()}


def run_dossier(*arguments, cwd=None, **settings):
    """Run a command to its end, by default in an empty folder, where there is no `.env`."""
    with tempfile.TemporaryDirectory() as empty:
        command = [*DOSSIER, *map(str, arguments)]
        env = environment(**settings)
        return subprocess.run(command, cwd=cwd or empty, env=env, capture_output=True, text=True, timeout=900)


class ServiceProcess:
    """`dossier retriever` or `dossier answerer`, serving. As a context manager it stops at the end."""

    def __init__(self, service, *, port=None, wait=True, **settings):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory()
        self._log = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*DOSSIER, service, "--port", str(self.port)],
            cwd=self._folder.name,
            env=environment(**settings),
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )
        self.client = Client(self.url)
        self.http = httpx2.Client(base_url=self.url, timeout=120, trust_env=False, verify=False)
        if wait:
            try:
                self.wait()
            except BaseException:
                self.kill()
                raise

    def wait(self):
        wait_until(self._serves, timeout=600, interval=0.1)

    def _serves(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.http.get("/healthz").is_success
        except httpx2.TransportError:
            return False

    def log(self):
        with open(self._log.name) as log:  # noqa: PTH123
            return log.read()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.http.close()
        self.client.close()
        self.process.terminate()
        try:
            return self.process.wait(180)
        finally:
            self.kill()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
