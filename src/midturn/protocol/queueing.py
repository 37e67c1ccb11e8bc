"""The line in which commands wait when many come at once.

A steer takes some twenty turns of the event loop to become a request. If hundreds began together, they would go through
each of those turns together. All would be as late as the last, and so would a stop that came meanwhile. So the commands
of only a few sessions begin in each turn, in the order in which they came.
"""

from __future__ import annotations

import asyncio
import weakref
from collections import deque

from midturn.base.pace import Traffic

SESSIONS_PER_TURN = 6
RUSH_SESSIONS = 20
"""With so many waiting, all else gives way."""


class _Place:
    """One session's place in the line, which all of its commands share."""

    def __init__(self) -> None:
        self.called = asyncio.Event()
        self.commands = 0


class Line:
    def __init__(self) -> None:
        self._places: dict[str, _Place] = {}
        """By session, until the last of its commands has gone on."""
        self._uncalled: deque[_Place] = deque()
        self._begun = 0
        """In this turn of the loop."""
        self._traffic = Traffic.here()

    @staticmethod
    def here() -> Line:
        """Return that of the running loop. Every way to a session leads through it."""
        loop = asyncio.get_running_loop()
        return _lines.get(loop) or _lines.setdefault(loop, Line())

    async def wait(self, id: str, *, urgent: bool = False) -> None:
        """Wait for that session's turn, if there is a crowd.

        An `urgent` command passes other sessions, but never an earlier command of its own, which it takes along. A stop
        that overtook a message would leave that to start a turn.
        """
        place = self._places.get(id)
        if not place:
            if urgent:
                return
            if self._begun < SESSIONS_PER_TURN:
                self._count_one()
                return
            place = self._places[id] = _Place()
            self._uncalled.append(place)
        if urgent:
            place.called.set()
        place.commands += 1
        try:
            # Once the place is called, its earlier commands are ready to run, and yielding puts this one behind them.
            await (asyncio.sleep(0) if place.called.is_set() else place.called.wait())
        finally:
            place.commands -= 1
            if not place.commands:
                del self._places[id]

    def _count_one(self) -> None:
        if not self._begun:
            asyncio.get_running_loop().call_soon(self._next_turn)
        self._begun += 1

    def _next_turn(self) -> None:
        self._begun = 0
        if len(self._uncalled) >= RUSH_SESSIONS:
            self._traffic.note_rush()
        while self._uncalled and self._begun < SESSIONS_PER_TURN:
            self._uncalled.popleft().called.set()
            self._count_one()


_lines = weakref.WeakValueDictionary[asyncio.AbstractEventLoop, Line]()
