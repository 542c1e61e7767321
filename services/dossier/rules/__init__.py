"""The language of rules, formulas and filters."""

from dossier.rules.rules import Rule, apply_rules, parse_rule, parse_rules

__all__ = ["Rule", "apply_rules", "parse_rule", "parse_rules"]
