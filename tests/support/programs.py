"""Finds the system programs that some tests drive."""

import os
import shutil

import pytest


def require_program(name):
    """Its path. Without it the test is skipped, except in CI, which installs them all."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
