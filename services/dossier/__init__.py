"""Dossier answers questions that need several pieces of evidence from a private corpus."""

from importlib.metadata import version

__version__ = version("dossier")
