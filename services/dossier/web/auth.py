"""The caller's API key. The retriever checks it, and the answerer passes it on."""

from typing import Annotated

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from dossier.api.errors import UnauthorizedError

bearer = HTTPBearer(auto_error=False, description="Needed where the retriever has `DOSSIER_API_KEYS`.")


async def bearer_key(credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]) -> str | None:
    if credentials is None or not credentials.credentials:
        return None
    if not (credentials.credentials.isascii() and credentials.credentials.isprintable()):
        raise UnauthorizedError("The API key holds a character that no key has. Copy it again.")
    return credentials.credentials


BearerKey = Annotated[str | None, Depends(bearer_key)]
