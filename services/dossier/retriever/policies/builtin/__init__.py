"""The `builtin` policy: a multi-hop searcher that needs no language model."""

from dossier.retriever.policies.builtin.policy import BuiltinPolicy

__all__ = ["BuiltinPolicy"]
