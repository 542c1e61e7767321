"""Who is calling, and what they may do. The retriever is the one authority for both services."""

from dossier.retriever.access.caller import ANYONE, Caller

__all__ = ["ANYONE", "Caller"]
