"""What the holder of a key may do."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from dossier.api.errors import ForbiddenError
from dossier.web.settings import matches

Role = Literal["read", "write"]


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role
    collections: tuple[str, ...]
    cache_salt: str = field(repr=False)
    """Keeps this key's prompts apart in vLLM's prefix cache, where a hit's speed would betray another's text."""

    def can_read(self, collection: str) -> bool:
        return matches(self.collections, collection)

    def can_write(self, collection: str) -> bool:
        return self.role == "write" and self.can_read(collection)

    def require_read(self, collections: Iterable[str]) -> None:
        """Call this before looking a collection up, so that a 404 never tells a stranger what exists."""
        for collection in collections:
            if not self.can_read(collection):
                raise ForbiddenError(
                    f"The key {self.name!r} has no access to the collection {collection!r}. "
                    f"It reaches: {', '.join(self.collections) or 'none'}."
                )

    def require_write(self, collection: str) -> None:
        self.require_read([collection])
        if self.role != "write":
            raise ForbiddenError(f"The key {self.name!r} may only read. Use a key with the role 'write'.")


ANYONE = Caller(name="", role="write", collections=("*",), cache_salt="open")
"""The caller of a retriever that has no keys. No key can have its name."""
