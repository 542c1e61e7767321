"""The language of rules, formulas and filters. docs/rules.md describes it."""

from dossier.rules.playbook import Condition, Playbook
from dossier.rules.row import AppliedRow, Rule

__all__ = ["AppliedRow", "Condition", "Playbook", "Rule"]
