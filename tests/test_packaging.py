"""Dossier runs when it is installed outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.processes import environment

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(wheel):
    source = ROOT / "services"
    files = {path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts}
    assert {path.relative_to(source).as_posix() for path in files} - set(zipfile.ZipFile(wheel).namelist()) == set()


def test_the_answerer_and_the_commands_load_nothing_of_the_retrievers(tmp_path):
    program = "import sys, dossier.answerer.app, dossier.cli.main; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", program, cwd=tmp_path).split())
    assert "dossier.answerer.app" in loaded
    assert not loaded & {"torch", "chromadb", "sqlalchemy", "dossier.retriever"}


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs(origin, wheel, examples, tmp_path):
    source = wheel.as_uri() if origin == "wheel" else f"git+file://localhost{ROOT}"
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    install = ["venv/bin/pip", "install", "--constraint", ROOT / "constraints.txt"]

    run(*install, f"dossier @ {source}", cwd=tmp_path)
    assert "torch" not in run("venv/bin/pip", "freeze", cwd=tmp_path)
    run("venv/bin/python", "-c", "from dossier.answerer.app import create_app; create_app()", cwd=tmp_path)
    assert "vllm serve" in run("venv/bin/dossier", "engine", "--dry-run", cwd=tmp_path)

    run(*install, f"dossier[retriever] @ {source}", cwd=tmp_path)
    serve = ["venv/bin/dossier", "serve", examples, "--port", "0", "--retriever-port", "0"]
    assert "60 days" in run(*serve, "--ask", "How much notice must an employee give to resign?", cwd=tmp_path)
    shutil.rmtree(tmp_path / "venv")
