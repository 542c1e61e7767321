"""The code of each released commit, taken from the repository's history and run in a process of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.processes import environment

HERE = Path(__file__).parent
RELEASES = {"0001": "93e0510", "0002": "f18b185"}
"""By catalog format."""


@dataclass(frozen=True)
class Release:
    folder: Path

    def run(self, script, *arguments, **settings):
        """What one of this folder's scripts prints, as JSON, when `dossier` is the release's."""
        finished = subprocess.run(
            [sys.executable, HERE / script, *map(str, arguments)],
            cwd=self.folder,
            env=environment(**settings) | {"PYTHONPATH": f"{self.folder / 'services'}{os.pathsep}{self.folder}"},
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert finished.returncode == 0, finished.stderr
        return json.loads(finished.stdout.splitlines()[-1])


def check_out(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=HERE.parent.parent, capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this checkout's history lacks {commit}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return Release(folder)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return check_out(RELEASES["0001"], tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    return check_out(RELEASES["0002"], tmp_path_factory.mktemp("release"))
