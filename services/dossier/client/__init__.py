"""The typed Python client, blocking and async. Errors are those of `dossier.api.errors`."""

from dossier.client.asynchronous import AsyncClient
from dossier.client.blocking import Client
from dossier.client.paging import apages, pages

__all__ = ["AsyncClient", "Client", "apages", "pages"]
