"""Waiting for a condition without polling."""

from __future__ import annotations

import asyncio
from collections.abc import Callable


class Signal:
    """Wakes every waiting task when something has changed. Each checks its own condition again, so none is missed.

    Unlike `asyncio.Condition` it has no lock, so plain functions and timers can fire it.
    """

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], None] = {}  # they wake in the order in which they came

    @property
    def is_awaited(self) -> bool:
        """Whether a task waits that has been neither woken nor cancelled."""
        return not all(map(asyncio.Future.done, self._waiters))

    def fire(self) -> None:
        for waiter in self._waiters:
            wake(waiter)

    async def wait(self, seconds: float | None = None) -> None:
        """Wait until the next change, or for `seconds` at most."""
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        timer = None if seconds is None else loop.call_later(seconds, wake, waiter)
        self._waiters[waiter] = None
        try:
            await waiter
        finally:
            del self._waiters[waiter]
            if timer:
                timer.cancel()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.wait()


def wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
