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
RELEASES = {"0001": "93e0510"}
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


@pytest.fixture(scope="session", params=RELEASES.values())
def release(request, tmp_path_factory):
    archive = subprocess.run(["git", "archive", request.param], cwd=HERE.parent.parent, capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this checkout's history lacks {request.param}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return Release(folder)
