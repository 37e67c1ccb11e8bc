"""Reading many streams in batches.

A read costs several times what the event in it does, and so does passing it on to a viewer. So in a crowd, a stream
rests between two reads, and what arrives meanwhile is left with the system. That keeps the loop free for commands.
"""

from __future__ import annotations

from functools import partial

from midturn.base import clock
from midturn.base.pace import Traffic
from midturn.models.wires.http.connection import Connection

REST_PER_STREAM = 0.0005
"""Each rests for this many seconds times the number of streams."""
LONGEST_REST = 0.1
TICK = 0.025
"""A rest ends on a multiple of this, so that several share one timer, and find the code in the processor's cache."""


class Rests:
    def __init__(self) -> None:
        self._by_tick: dict[int, list[Connection]] = {}

    def begin(self, connection: Connection, streams: int) -> None:
        """Let a connection rest. That lasts longer while the loop is busy."""
        now = clock.now()
        tick = last_tick(now, streams)
        if tick not in self._by_tick:
            self._by_tick[tick] = []
            Traffic.here().call_after_giving_way(tick * TICK - now, partial(self._end, tick))
        self._by_tick[tick].append(connection)
        connection.rest()

    def _end(self, tick: int) -> None:
        for connection in self._by_tick.pop(tick):
            connection.end_rest()


def last_tick(now: float, streams: int) -> int:
    seconds = min(max(streams * REST_PER_STREAM, TICK), LONGEST_REST)
    return int((now + seconds) / TICK)
