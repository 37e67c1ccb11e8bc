"""A session's events as server-sent events. Those that are ready together share one write.

sse-starlette sends the pings. It also ends the stream when uvicorn is told to exit, without which an
application that mounts these routes would wait for its viewers for ever.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any

import msgspec
from sse_starlette import EventSourceResponse
from starlette.types import Receive, Scope, Send

from midturn.base import clock
from midturn.base.errors import MidturnError
from midturn.base.pace import BUSY_LAG, Traffic
from midturn.base.signal import Signal
from midturn.core.types.events import Event, TextDelta, ThinkingDelta

GATHER_SECONDS = 0.002
"""The least time between two writes."""
BATCH_BYTES = 64 << 10
"""No more is gathered for a reader that does not keep up."""
_PIECES_OF_A_REPLY = (TextDelta, ThinkingDelta)


def event_stream(events: AsyncGenerator[Event]) -> EventSourceResponse:
    """Return a response that streams these events, and that ends when the server is told to exit."""
    return _BatchedStream(events, _frame)


def json_stream(values: AsyncGenerator[Any], headers: Mapping[str, str] | None = None) -> EventSourceResponse:
    """Do the same for any values, each as the JSON data of an event with no id."""
    return _BatchedStream(values, lambda value: b"data: %b\n\n" % msgspec.json.encode(value), headers)


def _frame(event: Event) -> bytes:
    """Frame one event. JSON has no line break to escape, and `ServerSentEvent` takes 5 µs where this takes 0.6."""
    return b"id: %d\ndata: %b\n\n" % (event.seq, msgspec.json.encode(event))


class _BatchedStream(EventSourceResponse):
    """One task gathers events into a batch, and another writes it. A lone piece of a reply skips that handover."""

    _send: Send

    def __init__(
        self, events: AsyncGenerator[Any], frame: Callable[[Any], bytes], headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(self._batches(), headers=headers, data_sender_callable=self._gather, sep="\n")
        self._events = events
        self._frame = frame
        self._batch = bytearray()
        self._ended = False
        self._is_writer_idle = False
        self._batch_began = 0.0
        self._last_write = 0.0
        self._changed = Signal()
        self._traffic = Traffic.here()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        await super().__call__(scope, receive, send)

    async def _gather(self) -> None:
        # The session may be deleted, or a relayed one's process may die. The stream then ends, as at a close.
        with contextlib.suppress(MidturnError):
            async with contextlib.aclosing(self._events):
                async for event in self._events:
                    if self._traffic.has_rush:
                        await self._traffic.give_way()
                    now = clock.now()
                    if isinstance(event, _PIECES_OF_A_REPLY) and self._is_quiet(now):
                        self._last_write = now
                        await self._send({"type": "http.response.body", "body": self._frame(event), "more_body": True})
                        continue
                    if not self._batch:
                        self._batch_began = now
                        self._changed.fire()
                    self._batch += self._frame(event)
                    while len(self._batch) >= BATCH_BYTES:
                        await self._changed.wait()
        self._ended = True
        self._changed.fire()

    def _is_quiet(self, now: float) -> bool:
        return self._is_writer_idle and not self._batch and now - self._last_write >= GATHER_SECONDS

    async def _batches(self) -> AsyncGenerator[bytes]:
        while True:
            self._is_writer_idle = True
            await self._changed.until(lambda: self._batch or self._ended)
            self._is_writer_idle = False
            if not self._batch:
                return
            now = clock.now()
            if now - self._last_write < GATHER_SECONDS or now - self._batch_began > BUSY_LAG:
                await self._traffic.give_way(GATHER_SECONDS)
            batch = bytes(self._batch)
            self._batch = bytearray()
            self._last_write = clock.now()
            self._changed.fire()
            yield batch
