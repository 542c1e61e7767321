"""The rate limit of one key."""

import math
import time

from dossier.api.errors import OverloadedError


class RateLimit:
    """A token bucket that holds one minute's requests."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self.allowance = float(per_minute)
        self.counted_at = time.monotonic()

    def take(self) -> None:
        now = time.monotonic()
        self.allowance = min(self.per_minute, self.allowance + (now - self.counted_at) * self.per_minute / 60)
        self.counted_at = now
        if self.allowance < 1:
            wait = math.ceil((1 - self.allowance) * 60 / self.per_minute)
            raise OverloadedError(
                f"This key may make {self.per_minute} requests a minute. Try again in {wait} s.",
                code="rate_limited",
                retry_after_s=wait,
            )
        self.allowance -= 1
