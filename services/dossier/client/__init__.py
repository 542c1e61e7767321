"""The typed Python client, blocking and async. Errors are those of `dossier.api.errors`."""

from dossier.client.asynchronous import AsyncClient
from dossier.client.blocking import Client

__all__ = ["AsyncClient", "Client"]
