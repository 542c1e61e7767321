import sys
from dataclasses import dataclass

import pytest

from dossier.cli.main import main


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def dossier(monkeypatch, capsys):
    """Runs the command in this process, which saves an interpreter's start for each call."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["dossier", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return Finished(exit.value.code, *capsys.readouterr())

    return run
