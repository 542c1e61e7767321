"""Extracted rows as people read them: in words, in a workbook and as CSV."""
