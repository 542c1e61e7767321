"""Numbers, amounts, durations and dates read as values, and the check that a claim's values stand in its quotes."""

from dossier.answerer.values.mentions import mentions_within, read_values
from dossier.answerer.values.support import unsupported
from dossier.answerer.values.tables import with_accounting_sign, with_header
from dossier.answerer.values.value import Value

__all__ = ["Value", "mentions_within", "read_values", "unsupported", "with_accounting_sign", "with_header"]
