"""Extracted rows as people read them: in a workbook, as CSV and as a calendar."""
