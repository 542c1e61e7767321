"""Runs each Dockerfile's steps without Docker: the same files, install commands, health check and command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dossier.client import Client
from tests.deploy import dockerfile
from tests.deploy.compose import ROOT
from tests.retriever.readers.samples import column, scan_of
from tests.support.processes import environment, free_port
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow

KEY = "image-test-key"


class Image:
    """The build stage, run with /opt/dossier moved into a temporary folder."""

    def __init__(self, service, folder):
        self.service, self.folder, self.port = service, folder, free_port()
        self.prefix = folder / "opt"
        source = folder / "src"
        source.mkdir()
        allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]
        for instruction, argument in dockerfile.stages(service)[0]:
            if instruction == "COPY":
                *names, target = argument.split()
                assert set(names) <= set(allowed)
                for name in names:
                    (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / target)
            if instruction == "RUN":
                words = [word for word in argument.split() if not word.startswith("--mount")]
                step = " ".join(words).replace("/opt/dossier", str(self.prefix))
                subprocess.run(step, shell=True, cwd=source, env=_environment(Path(sys.executable).parent), check=True)
        shutil.rmtree(source)  # the final stage has no source

    def _local(self, command):
        """On loopback and a free port, since there is no container around it."""
        port = dockerfile.command(self.service)[-1]
        return [word.replace("0.0.0.0", "127.0.0.1").replace(port, str(self.port)) for word in command]

    def run(self, command, **settings):
        env = _environment(self.prefix / "bin", **settings)
        return subprocess.run(self._local(command), cwd=self.folder, env=env, capture_output=True, text=True)

    def is_healthy(self):
        return self.run(dockerfile.health_check(self.service)).returncode == 0

    def start(self, request, **settings):
        assert not self.is_healthy()
        env = _environment(self.prefix / "bin", **settings)
        process = subprocess.Popen(self._local(dockerfile.command(self.service)), cwd=self.folder, env=env)
        request.addfinalizer(process.kill)
        wait_until(lambda: process.poll() is not None or self.is_healthy(), timeout=600, interval=2)
        assert process.poll() is None
        return process


def _environment(programs, **settings):
    variables = {name: value for name, value in environment(**settings).items() if name != "PYTHONPATH"}
    return variables | {"PATH": os.pathsep.join([str(programs), os.defpath])}


def test_both_images_install_serve_an_answer_and_stop_cleanly(tmp_path_factory, request, examples):
    answerer, retriever = (Image(name, tmp_path_factory.mktemp(name)) for name in ("answerer", "retriever"))
    for image in (answerer, retriever):
        request.addfinalizer(lambda folder=image.prefix: shutil.rmtree(folder))
    installed = answerer.run(["pip", "list", "--format", "freeze"]).stdout
    assert "fastapi==" in installed
    assert "torch==" not in installed
    assert "chromadb==" not in installed

    urls = {"retriever_url": f"http://127.0.0.1:{retriever.port}", "answerer_url": f"http://127.0.0.1:{answerer.port}"}
    processes = [
        retriever.start(request, api_keys=f'[{{"name": "test", "key": "{KEY}", "role": "write"}}]'),
        answerer.start(request, **urls),
    ]
    with Client(urls["answerer_url"], KEY) as client:
        for file in examples.glob("*.md"):
            client.upload_file("default", file.name, file.read_bytes())
        assert client.answer("If an employee resigns tomorrow, what happens to their bonus?").citations
        client.upload_file("default", "signed.pdf", scan_of(column("The deposit is returned within 14 days.")))
        assert "within 14 days" in client.get_document("default", "signed.pdf").text
    for command in (["doctor"], ["engine", "--dry-run"]):
        result = answerer.run(["dossier", *command], **urls)
        assert result.returncode == 0, result.stdout + result.stderr

    for process in reversed(processes):
        process.terminate()
        assert process.wait(180) == 0
