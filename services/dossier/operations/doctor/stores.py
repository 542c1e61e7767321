"""Checks the catalog and the Chroma server without changing them, whether or not a retriever runs."""

from urllib.request import getproxies

import httpx2

from dossier.api.errors import DossierError
from dossier.operations.doctor.finding import Finding
from dossier.retriever.catalog import database
from dossier.retriever.catalog.settings import CorpusSettings


def check_catalog(settings: CorpusSettings) -> Finding:
    file = settings.data_dir / database.CATALOG_FILE
    if settings.database_url is None and not file.exists():
        return Finding("catalog", "skipped", f"There is none at {file} yet. The retriever makes it when it starts.")
    try:
        engine = database.connect(settings)
        try:
            with engine.connect() as connection:
                if not database.is_embedded(engine):
                    version = connection.exec_driver_sql("SHOW server_version").scalar()
                    return Finding("catalog", "ok", f"PostgreSQL {version} answers.")
                verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        finally:
            engine.dispose()
    except DossierError as error:
        return Finding("catalog", "failed", error.detail)
    if verdict != "ok":
        return Finding("catalog", "failed", f"{file} is damaged. Restore a sound backup into a new data directory.")
    return Finding("catalog", "ok", f"{file} passes SQLite's check.")


def check_chroma(settings: CorpusSettings) -> Finding:
    if settings.chroma_url is None:
        return Finding("chroma", "skipped", "It is embedded, and the retriever checks its files at each start.")
    url = settings.chroma_url.rstrip("/")
    try:
        # Through the environment's proxy, if there is one: Chroma's client takes it, so the retriever does.
        httpx2.get(f"{url}/api/v2/heartbeat", timeout=settings.store_timeout_s).raise_for_status()
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = str(error).partition("\n")[0] or "timed out"
        detail = f"No Chroma answers at {url} ({cause}). Start it, or correct DOSSIER_CHROMA_URL."
        if getproxies().keys() & {"all", url.partition(":")[0]}:
            detail += " A proxy is set, so Chroma's host also belongs in NO_PROXY."
        return Finding("chroma", "failed", detail)
    return Finding("chroma", "ok", f"It answers at {url}.")
