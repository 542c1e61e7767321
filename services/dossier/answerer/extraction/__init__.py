"""Typed fields, read from each document of a Scope."""
