"""One connection, which carries one exchange at a time."""

from __future__ import annotations

import asyncio
import os
import socket
import ssl
import sys
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple, cast

import httptools

from midturn.base import clock
from midturn.base.pace import Pace
from midturn.base.signal import Signal

LONGEST_HEAD = 256 << 10
MOST_UNREAD = 256 << 10
"""The socket is not read while this many bytes of a body wait for their reader."""
PIECE_BYTES = 8 << 10
"""So many bytes of events are parsed in about a millisecond."""
HAS_LOW_WATER_MARK = sys.platform == "linux" and int(os.uname().release.partition(".")[0]) >= 5
"""Raising a socket's mark costs far less than pausing it. Other systems may not wake its reader when it is lowered."""
UNANSWERED_MS = 10_000
"""A router may forget an idle connection and tell neither end. One that answers no packet for this long is lost."""


class Broken(Exception):
    """The connection has ended before the response did, or has carried something that is not HTTP."""


class Stalled(Broken):
    """Nothing has been sent or received for too long."""


class Head(NamedTuple):
    status: int
    headers: dict[str, str]
    """By their names in lower case."""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


class Connection(asyncio.Protocol):
    """Call `send`, then `head`, and then `feed` or `read` to the end. If it `is_free` after that, begin again."""

    _transport: asyncio.Transport
    _socket: socket.socket

    def __init__(self) -> None:
        self.last_used = clock.now()
        self._changed = Signal()
        self._response: _Response | None = None
        self._failure: Broken | None = None
        self._can_write = True
        self._is_resting = False
        self._consumer: _Consumer | None = None
        self.is_closed = False
        self._stall_seconds = 0.0
        self._stall_timer: asyncio.TimerHandle | None = None

    @property
    def is_free(self) -> bool:
        """Whether it can take a request, as far as is known."""
        return self._is_open and (self._response is None or self._response.leaves_connection_free)

    async def send(self, request: Iterable[bytes], stall_seconds: float) -> None:
        """Write a request piece by piece. A response that comes before its end, such as a refusal, ends the writing."""
        response = self._response = _Response()
        self.end_rest()
        self.last_used = clock.now()
        if not self._stall_timer or stall_seconds != self._stall_seconds:
            self._stall_seconds = stall_seconds
            self._watch_for_stall()
        for number, piece in enumerate(request):
            if number:
                await asyncio.sleep(0)  # a stop must not wait for megabytes to be written
                await self._changed.until(lambda: self._can_write or response.head or self._failure)
            if response.head or not self._is_open:
                return
            self._transport.write(piece)
            self.last_used = clock.now()
        response.request_is_whole = True

    async def head(self) -> Head:
        response = self._current
        while not response.head:
            await self._next_change()
        return response.head

    async def read(self) -> bytes:
        """Return all of the body that has come since the last call, or nothing once it has ended."""
        response = self._current
        while not (response.unread or response.has_ended):
            await self._next_change()
        return self._take(len(response.unread))

    async def feed(self, consume: Callable[[bytes], bool]) -> None:
        """Give `consume` the body in short pieces, until that ends or it returns False.

        A piece that arrives while this waits is given to it straight from the event loop. To wake the task instead
        would cost as much again as a few events do.
        """
        response = self._current
        consumer = self._consumer = _Consumer(consume)
        pace = Pace()
        try:
            while consumer.wants_more and (response.unread or not response.has_ended):
                if not response.unread:
                    await self._next_change()
                    continue
                consumer.give(self._take(PIECE_BYTES))
                if response.unread and pace.is_due():
                    await pace.yield_()
        finally:
            self._consumer = None
        if consumer.error:
            raise consumer.error

    def rest(self) -> None:
        """Leave what arrives with the system, until `end_rest` is called."""
        if self._is_open and not (self._is_resting or self._current.has_ended):
            self._is_resting = True
            if HAS_LOW_WATER_MARK:
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, PIECE_BYTES)
            else:
                self._transport.pause_reading()

    def end_rest(self) -> None:
        if self._is_open and self._is_resting:
            self._is_resting = False
            if HAS_LOW_WATER_MARK:
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
            else:
                self._transport.resume_reading()

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        """Go on in TLS, as through a tunnel that a proxy has just opened."""
        self._response = None
        secured = await asyncio.get_running_loop().start_tls(self._transport, self, context, server_hostname=host)
        self._transport = cast(asyncio.Transport, secured)

    def expect_answers(self) -> None:
        """Have the system give up soon on packets that get no answer, where it can. By default it tries for minutes."""
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNANSWERED_MS)

    def close(self) -> None:
        """Hang up, without waiting for the server's leave."""
        self._fail(Broken("it was closed"))

    async def closed(self) -> None:
        await self._changed.until(lambda: self.is_closed)

    # What the transport calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._socket = transport.get_extra_info("socket")

    def data_received(self, data: bytes) -> None:
        response = self._response
        self.last_used = clock.now()
        if response is None or response.has_ended:
            self._fail(Broken("the server spoke unasked"))  # such as a 408 before it closes an idle connection
            return
        try:
            response.feed(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(Broken(f"its answer is not valid HTTP: {error.__context__ or error}"))
        if len(response.unread) >= MOST_UNREAD and not self._failure:
            self._transport.pause_reading()
        # With nobody waiting, `feed` is in the middle of a flood, or has been cancelled.
        if self._consumer and self._changed.is_awaited and 0 < len(response.unread) <= PIECE_BYTES:
            self._consumer.give(self._take(PIECE_BYTES))
            if self._consumer.wants_more and not response.has_ended:
                return
        self._changed.fire()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_closed = True
        if self._response and not (error or self._failure):
            self._response.at_end_of_input()
        self._fail(Broken(str(error or "the server closed it")))

    def pause_writing(self) -> None:
        self._can_write = False

    def resume_writing(self) -> None:
        self._can_write = True
        self._changed.fire()

    @property
    def _current(self) -> _Response:
        assert self._response, "no request has been sent"
        return self._response

    @property
    def _is_open(self) -> bool:
        """A transport lets its socket go a turn of the loop before it calls `connection_lost`."""
        return not (self._failure or self._transport.is_closing())

    def _take(self, most: int) -> bytes:
        unread = self._current.unread
        was_full = len(unread) >= MOST_UNREAD
        data = bytes(unread[:most])
        del unread[:most]
        if was_full and len(unread) < MOST_UNREAD and self._is_open:
            self._transport.resume_reading()
        return data

    async def _next_change(self) -> None:
        if self._failure:
            raise self._failure
        await self._changed.wait()

    def _watch_for_stall(self) -> None:
        """One timer looks at the time of the last byte. Setting it anew would cost more than a read does."""
        if self._stall_timer:
            self._stall_timer.cancel()
            self._stall_timer = None
        deadline = self.last_used + self._stall_seconds
        if self._failure or self._response is None or self._response.has_ended:
            return
        if clock.now() >= deadline:
            self._fail(Stalled())
        else:
            self._stall_timer = asyncio.get_running_loop().call_at(deadline, self._watch_for_stall)

    def _fail(self, failure: Broken) -> None:
        if not self._failure:
            self._failure = failure
            self._transport.abort()
        if self._stall_timer:
            self._stall_timer.cancel()
        self._changed.fire()


class _Consumer:
    """What `feed` was given. Its error is kept for that task, since the event loop may be the one that calls it."""

    def __init__(self, consume: Callable[[bytes], bool]) -> None:
        self.wants_more = True
        self.error: Exception | None = None
        self._consume = consume

    def give(self, piece: bytes) -> None:
        try:
            self.wants_more = self._consume(piece)
        except Exception as error:
            self.wants_more = False
            self.error = error


class _Response:
    """A response as far as it has come. The parser calls the `on_` methods."""

    def __init__(self) -> None:
        self.head: Head | None = None
        self.unread = bytearray()
        self.has_ended = False
        self.request_is_whole = False
        self._keeps_alive = False
        self._head_length = 0
        self._headers: dict[str, str] = {}
        self._unzip: zlib._Decompress | None = None
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # a danger only to a proxy

    @property
    def leaves_connection_free(self) -> bool:
        """What is unread may have stopped the reading of the socket, which only its reader starts again."""
        return self.has_ended and not self.unread and self.request_is_whole and self._keeps_alive

    def feed(self, data: bytes) -> None:
        self._parser.feed_data(data)
        self._head_length += len(data)
        if not self.head and self._head_length > LONGEST_HEAD:
            raise httptools.HttpParserError("its headers are too long")

    def at_end_of_input(self) -> None:
        """A body that says nothing of its length ends with the connection."""
        if self.head and not self._headers.keys() & {"content-length", "transfer-encoding"}:
            self.has_ended = True

    def on_message_begin(self) -> None:
        if self.has_ended:
            raise httptools.HttpParserError("it sent two responses")
        self._headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.head:  # else it is a trailer
            self._headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200:  # else it is a hint, and the response is still to come
            self.head = Head(status, self._headers)
            if self._headers.get("content-encoding", "").lower() in ("gzip", "deflate"):  # some gateways do it unasked
                self._unzip = zlib.decompressobj(32 + zlib.MAX_WBITS)

    def on_body(self, data: bytes) -> None:
        self.unread += self._unzip.decompress(data) if self._unzip else data

    def on_message_complete(self) -> None:
        self.has_ended = self.head is not None
        self._keeps_alive = self._parser.should_keep_alive()
