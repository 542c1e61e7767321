"""Numbers, amounts, durations and dates read as values, and the check that a claim's values stand in its quotes."""

from dossier.answerer.checks.values.reading import mentions_within, read_values
from dossier.answerer.checks.values.support import unsupported
from dossier.answerer.checks.values.tables import with_accounting_sign, with_header
from dossier.answerer.checks.values.value import Value

__all__ = ["Value", "mentions_within", "read_values", "unsupported", "with_accounting_sign", "with_header"]
