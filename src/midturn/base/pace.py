"""Sharing the event loop, so that a stop or a steer is not kept waiting by work that can wait itself."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator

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
        self._rush_began = 0.0
        self._next_rush = -math.inf
        self._last_busy = 0.0
        self._waiting: deque[tuple[float, Callable[[], None]]] = deque()
        """Each callback with its deadline, the earliest first."""
        self._is_watching = False
        self._holds = True

    @staticmethod
    def here() -> Traffic:
        loop = asyncio.get_running_loop()
        return _traffic.get(loop) or _traffic.setdefault(loop, Traffic())

    def note_rush(self) -> None:
        """Begin a rush, or keep one going. One that has lasted `LONGEST_WAIT` ends, and none begins for as long."""
        now = self._last_busy = clock.now()
        if not self.has_rush and now >= self._next_rush:
            self.has_rush = True
            self._rush_began = now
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

    @contextlib.contextmanager
    def holding_nothing(self) -> Iterator[None]:
        """Let all go on who have given way, and keep nobody waiting for a busy loop until the block ends."""
        self._holds = False
        self._let_go(len(self._waiting), clock.now())
        try:
            yield
        finally:
            self._holds = True

    def _call_unless_busy(self, due: float, callback: Callable[[], None]) -> None:
        if self.has_rush or clock.now() - due >= BUSY_LAG:
            self._hold(callback)
        else:
            callback()

    def _hold(self, callback: Callable[[], None]) -> None:
        if not self._holds:
            asyncio.get_running_loop().call_soon(callback)
            return
        self._waiting.append((clock.now() + LONGEST_WAIT, callback))
        self._watch(LOOK_SECONDS)

    def _watch(self, seconds: float) -> None:
        if not self._is_watching:
            self._is_watching = True
            due = clock.now() + seconds
            asyncio.get_running_loop().call_at(due, self._look, due)

    def _look(self, due: float) -> None:
        self._is_watching = False
        now = clock.now()
        is_late = now - due >= BUSY_LAG
        if is_late:
            self._last_busy = now
        if self.has_rush and now - self._rush_began >= LONGEST_WAIT:
            self.has_rush = False
            self._next_rush = now + LONGEST_WAIT
        elif now - self._last_busy >= RUSH_SECONDS:
            self.has_rush = False
        is_busy = is_late or self.has_rush
        self._let_go(0 if is_busy else LET_GO_AT_ONCE, now)
        if self._waiting or self.has_rush:
            self._watch(LOOK_SECONDS if is_busy else 0)

    def _let_go(self, count: int, now: float) -> None:
        """Let so many go on, and besides those all who have waited too long."""
        for number in range(len(self._waiting)):
            deadline, callback = self._waiting[0]
            if number >= count and deadline > now:
                return
            self._waiting.popleft()
            asyncio.get_running_loop().call_soon(callback)


_traffic = weakref.WeakValueDictionary[asyncio.AbstractEventLoop, Traffic]()
"""Its timers and its users keep it. One that nothing keeps has nothing to remember."""
