"""Reads the dashboard and the rules."""

import json
import re

import yaml

from tests.deploy.compose import ROOT

PROMETHEUS = ROOT / "deploy/prometheus"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/dossier.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
RULES = [
    rule
    for name in ("recording.yml", "alerts.yml")
    for group in yaml.safe_load((PROMETHEUS / name).read_text())["groups"]
    for rule in group["rules"]
]


def metrics_used(prefix):
    """The names with that prefix that a panel or a rule reads from a service."""
    expressions = " ".join([*PANEL_QUERIES, *(rule["expr"] for rule in RULES)])
    return set(re.findall(rf"(?<![\w:]){prefix}\w+", expressions))
