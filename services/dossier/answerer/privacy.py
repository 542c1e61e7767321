"""Which Scopes must never reach the answer model."""

from dossier.api.scope import ScopeFields, ScopeTotals
from dossier.web.settings import WebSettings, stays_local


def is_local_only(scope: ScopeFields, totals: ScopeTotals, settings: WebSettings) -> bool:
    """Either service's setting is enough, so that forgetting one of the two leaks nothing."""
    return totals.local_only or names_local_only(scope, settings)


def names_local_only(scope: ScopeFields, settings: WebSettings) -> bool:
    """By this service's setting alone, which is known before the retriever is asked."""
    return stays_local(settings.local_only_collections, scope.collection_names)
