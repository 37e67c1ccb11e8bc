"""Giving the event loop a turn during long work, so that a stop is never kept waiting."""

from __future__ import annotations

import time

import anyio.lowlevel

LONGEST_RUN = 0.001
"""Seconds of work after which the event loop gets a turn."""


class Pace:
    """Keeps a loop that seldom has to wait from starving everything else."""

    def __init__(self) -> None:
        self._due = time.monotonic() + LONGEST_RUN

    def is_due(self) -> bool:
        return time.monotonic() > self._due

    async def yield_(self) -> None:
        await anyio.lowlevel.checkpoint()
        self._due = time.monotonic() + LONGEST_RUN
