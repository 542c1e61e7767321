"""The language of rules, formulas and filters. docs/rules.md describes it."""

from collections.abc import Mapping
from datetime import date

from dossier.api.extract import Cell, ExtractRequest, Violation
from dossier.rules.playbook import Condition, Playbook
from dossier.rules.row import AppliedRow, Rule

__all__ = ["AppliedRow", "Condition", "Playbook", "Rule"]


def parse_rules(request: ExtractRequest) -> Playbook:
    return Playbook(request.fields, request.rules)


def apply_rules(playbook: Playbook, cells: Mapping[str, Cell]) -> tuple[list[Violation], list[str]]:
    row = playbook.apply(cells, date.today())
    return row.violations, row.undecided
