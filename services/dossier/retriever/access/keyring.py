"""The keys in force. A change to their file takes effect with the next request."""

import hashlib
import hmac
import logging
from dataclasses import dataclass

from dossier.retriever.access.caller import Caller
from dossier.retriever.access.rate_limit import RateLimit
from dossier.retriever.access.settings import AccessSettings, ApiKey

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Holder:
    digest: bytes
    caller: Caller
    rate_limit: RateLimit | None


class Keyring:
    def __init__(self, settings: AccessSettings) -> None:
        self._settings = settings
        self._holders = {entry: self._holder(entry) for entry in settings.api_keys}
        self._stamp: object = None

    def find(self, key: str) -> Holder | None:
        self._follow_file()
        digest = _digest(key)
        found = [holder for holder in self._holders.values() if hmac.compare_digest(holder.digest, digest)]
        return found[0] if found else None

    def _follow_file(self) -> None:
        if self._settings.api_keys_file is None:
            return
        try:
            status = self._settings.api_keys_file.stat()
            stamp: object = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        except OSError as error:
            stamp = error.errno
        if stamp == self._stamp:
            return
        self._stamp = stamp
        try:
            entries = self._settings.read_keys()
        except ValueError as error:
            logger.error("The last good keys stay in force: %s", error)
            return
        if entries != list(self._holders):
            # An unchanged key keeps what it has used of its rate limit.
            self._holders = {entry: self._holders.get(entry) or self._holder(entry) for entry in entries}
            logger.info("The keys file has changed, and %d keys are in force", len(entries))

    def _holder(self, entry: ApiKey) -> Holder:
        secret = entry.key.get_secret_value()
        salt = hmac.new(secret.encode(), b"cache_salt", "sha256").hexdigest()
        rate = entry.requests_per_minute or self._settings.requests_per_minute
        caller = Caller(entry.name, entry.role, entry.collections, salt)
        return Holder(_digest(secret), caller, RateLimit(rate) if rate else None)


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them takes one time."""
    return hashlib.sha256(key.encode()).digest()
