"""Dossier answers questions that need several pieces of evidence from a private corpus."""
