"""The one metric that the loop's policies and their callers both add to."""

from prometheus_client import Counter

FALLBACKS = Counter(
    "dossier_fallbacks_total",
    "Times that second best served: builtin for a model, a ranking for a conclusion, or one replica for another.",
    ["kind"],
)

for _kind in ("engine_unavailable", "ranking", "replica"):
    FALLBACKS.labels(_kind)
