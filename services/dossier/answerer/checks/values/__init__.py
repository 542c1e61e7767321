"""Numbers, amounts, durations and dates read as values, and the check that a claim's values stand in its quotes."""

from dossier.answerer.checks.values.reading import mentions_within, read_values
from dossier.answerer.checks.values.support import unsupported
from dossier.answerer.checks.values.tables import with_header
from dossier.answerer.checks.values.value import CalendarDate, Kind, Value

__all__ = ["CalendarDate", "Kind", "Value", "mentions_within", "read_values", "unsupported", "with_header"]
