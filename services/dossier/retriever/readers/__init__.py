"""Bytes to structured text to chunks."""
