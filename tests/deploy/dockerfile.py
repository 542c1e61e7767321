"""Reads our Dockerfiles."""

import json

from tests.deploy.compose import ROOT


def stages(service):
    """Each stage, as its (instruction, argument) pairs."""
    found = []
    for line in (ROOT / f"Dockerfile.{service}").read_text().replace("\\\n", " ").splitlines():
        if line.startswith("FROM"):
            found.append([])
        if line and not line.startswith("#"):
            found[-1].append(tuple(line.split(" ", 1)))
    return found


def command(service):
    return json.loads(dict(stages(service)[-1])["CMD"])


def health_check(service):
    return json.loads(dict(stages(service)[-1])["HEALTHCHECK"].partition("CMD ")[2])
