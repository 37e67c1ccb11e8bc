"""When to try a failed request again."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING

from midturn.core.base.errors import ModelError
from midturn.core.types.events import Retrying

if TYPE_CHECKING:
    from midturn.core.session.runtime import Runtime

FIRST_DELAY = 0.5
LONGEST_DELAY = 8.0


class Backoff:
    """The retries of one request."""

    def __init__(self, runtime: Runtime, *, announce: bool = True) -> None:
        self._runtime = runtime
        self._announce = announce
        self._attempt = 0

    def delay(self, error: ModelError) -> float:
        """The seconds to wait before the next attempt. Raises if there should be none."""
        limits = self._runtime.setup.limits
        if error.kind != "transient":
            raise error
        if self._attempt >= limits.max_retries:
            raise ModelError(f"{error} (Tried {self._attempt + 1} times.)") if self._attempt else error
        if (error.retry_after or 0) > limits.max_retry_wait:
            raise ModelError(
                f"{error} The service asks for a wait of {error.retry_after:.0f} s, and midturn waits at most "
                f"{limits.max_retry_wait:g} s. Resume later."
            )
        seconds = min(FIRST_DELAY * 2**self._attempt, LONGEST_DELAY, limits.max_retry_wait) * random.uniform(0.8, 1)
        if error.retry_after is not None:
            seconds = max(error.retry_after, 0)
        self._attempt += 1
        if self._announce:
            cause = self._runtime.secrets.mask(str(error))
            self._runtime.publish(Retrying(attempt=self._attempt, of=limits.max_retries, seconds=seconds, cause=cause))
        return seconds
