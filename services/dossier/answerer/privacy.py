"""Which Scopes must never reach the answer model."""

from dossier.api.scope import ScopeFields, ScopeTotals
from dossier.web.settings import WebSettings, matches


def is_local_only(scope: ScopeFields, totals: ScopeTotals, settings: WebSettings) -> bool:
    """Either service's setting is enough, so that forgetting one of the two leaks nothing."""
    return totals.local_only or any(matches(settings.local_only_collections, name) for name in scope.collection_names)
