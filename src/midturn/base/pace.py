"""Sharing the event loop, so that a stop or a steer is not kept waiting by work that can wait itself."""

from __future__ import annotations

import asyncio
import time
import weakref
from collections import deque
from collections.abc import Callable

import anyio.lowlevel

from midturn.base import clock

LONGEST_RUN = 0.001
"""Seconds of work after which other tasks get to run."""
BUSY_LAG = 0.005
"""A sleep that ends this many seconds late means that the event loop is busy."""
LONGEST_WAIT = 1.0
"""The most seconds that `give_way` adds to a sleep."""
LOOK_SECONDS = 0.005
"""How often a busy loop is looked at again."""
RUSH_SECONDS = 0.02
"""A rush is over once the loop has been free for this long. It is free for moments while all wait for the disk."""
LET_GO_AT_ONCE = 16
"""So many of those that have given way go on in one turn of the loop. All of them would make it busy again."""


class Pace:
    """Tells code that seldom has to wait when to let other tasks run.

    It reads the system's clock: work keeps the processor even while a test holds the event loop's clock still.
    """

    def __init__(self) -> None:
        self._due = time.monotonic() + LONGEST_RUN

    def is_due(self) -> bool:
        return time.monotonic() > self._due

    async def yield_(self) -> None:
        await anyio.lowlevel.checkpoint()
        self._due = time.monotonic() + LONGEST_RUN


class Traffic:
    """The work that gives way on one event loop. While the loop is busy, all of it waits behind one timer."""

    def __init__(self) -> None:
        self.has_rush = False
        """Whether the loop is working through a crowd of commands. It then counts as busy."""
        self._rush_ends = 0.0
        self._waiting: deque[tuple[float, Callable[[], None]]] = deque()
        """Each callback with its deadline, the earliest first."""
        self._is_watching = False

    @staticmethod
    def here() -> Traffic:
        loop = asyncio.get_running_loop()
        return _traffic.get(loop) or _traffic.setdefault(loop, Traffic())

    def note_rush(self) -> None:
        self.has_rush = True
        self._rush_ends = clock.now() + RUSH_SECONDS
        self._watch(LOOK_SECONDS)

    async def give_way(self, seconds: float = 0) -> None:
        """Sleep, and sleep on while the loop is busy. What piles up meanwhile is cheaper to do all at once."""
        woken = asyncio.Event()
        self.call_after_giving_way(seconds, woken.set)
        await woken.wait()

    def call_after_giving_way(self, seconds: float, callback: Callable[[], None]) -> None:
        """Call back when `give_way` would return."""
        if self.has_rush and not seconds:
            self._hold(callback)
        else:
            due = clock.now() + seconds
            asyncio.get_running_loop().call_at(due, self._call_unless_busy, due, callback)

    def _call_unless_busy(self, due: float, callback: Callable[[], None]) -> None:
        if self.has_rush or clock.now() - due >= BUSY_LAG:
            self._hold(callback)
        else:
            callback()

    def _hold(self, callback: Callable[[], None]) -> None:
        self._waiting.append((clock.now() + LONGEST_WAIT, callback))
        self._watch(LOOK_SECONDS)

    def _watch(self, seconds: float) -> None:
        if not self._is_watching:
            self._is_watching = True
            due = clock.now() + seconds
            asyncio.get_running_loop().call_at(due, self._look, due)

    def _look(self, due: float) -> None:
        """Let some go on if the loop is free, and in any case those who have waited too long."""
        self._is_watching = False
        now = clock.now()
        is_late = now - due >= BUSY_LAG
        if is_late:
            self._rush_ends = now + RUSH_SECONDS
        self.has_rush = self.has_rush and now < self._rush_ends
        is_busy = is_late or self.has_rush
        room = 0 if is_busy else LET_GO_AT_ONCE
        while self._waiting and (room > 0 or self._waiting[0][0] <= now):
            asyncio.get_running_loop().call_soon(self._waiting.popleft()[1])
            room -= 1
        if self._waiting or self.has_rush:
            self._watch(LOOK_SECONDS if is_busy else 0)


_traffic = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Traffic]()
