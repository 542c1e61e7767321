"""Starts the real engines that `setup.sh` installed."""

import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.servers import wait_until


@pytest.fixture(scope="session")
def engines():
    folder = Path(__file__).parents[2] / ".engines"
    assert (folder / "smollm2.gguf").exists(), "Run `make test-engines`, which installs the engines first."
    return folder


@pytest.fixture(scope="module")
def start_engine(tmp_path_factory):
    def start(command, port, env):
        folder = tmp_path_factory.mktemp("engine")
        log, url = folder / "log", f"http://127.0.0.1:{port}"
        with log.open("wb") as output:
            # In a group of its own, so that its workers end with it.
            process = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output, process_group=0)
        running.callback(_stop, process)

        def is_healthy():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health", trust_env=False).is_success

        wait_until(is_healthy, timeout=900, interval=1)
        return url

    with ExitStack() as running:
        yield start


def _stop(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(30)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
