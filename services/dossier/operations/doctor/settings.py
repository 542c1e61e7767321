"""What the settings keep local, and which of them are not read."""

from dossier.api.errors import DossierError
from dossier.client import AsyncClient
from dossier.client.settings import ClientSettings
from dossier.operations.doctor.finding import Finding
from dossier.web.settings import WebSettings, stays_local
from dossier.web.variables import check_variables


async def check_settings() -> list[Finding]:
    ignored = [Finding("settings", "warning", " ".join(notes))] if (notes := check_variables()) else []
    return [*ignored, await _check_local_only(WebSettings().local_only_collections, ClientSettings())]


async def _check_local_only(patterns: list[str], addresses: ClientSettings) -> Finding:
    key = addresses.api_key.get_secret_value() if addresses.api_key else None
    try:
        async with AsyncClient(addresses.retriever_url, key) as client:
            names = [each.name for each in (await client.list_collections()).collections]
            theirs = (await client.capabilities()).local_only
    except DossierError:
        here = f"This machine keeps {', '.join(patterns) or 'no collection'} local."
        return Finding("local-only", "skipped", f"{here} With DOSSIER_API_KEY and the retriever, they are listed.")
    local = [name for name in names if name in theirs or stays_local(patterns, [name])]
    found = f"No remote model gets the text of: {', '.join(local)}." if local else "No collection is local-only."
    if idle := [pattern for pattern in patterns if not stays_local([pattern], names)]:
        cure = f"No collection matches {', '.join(idle)} yet. Check DOSSIER_LOCAL_ONLY_COLLECTIONS for a slip."
        return Finding("local-only", "warning", f"{found} {cure}")
    return Finding("local-only", "ok", found)
