"""Requests to one model server, and its failures in words for the user."""

from __future__ import annotations

import contextlib
import ssl
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Iterator
from itertools import accumulate
from typing import Any

import anyio
import anyio.lowlevel
import msgspec

from midturn.base.errors import ModelError
from midturn.base.pace import Traffic
from midturn.models import failures
from midturn.models.providers import Endpoint
from midturn.models.wires.http.connection import Broken, Connection, Head, Stalled
from midturn.models.wires.http.events import Event, EventSplitter, LineSplitter
from midturn.models.wires.http.pool import ConnectionPool
from midturn.models.wires.http.rests import Rests
from midturn.models.wires.http.route import CONNECT_SECONDS, Route, Unreachable
from midturn.models.wires.parser import ReplyParser

STALL_TIMEOUT = 300.0
LINGER = 0.1
"""Seconds to wait for a body to end after its final event. Only then can its connection be used again."""
LARGEST_ERROR = 64 << 10
LARGEST_LISTING = 16 << 20
WRITE_SIZE = 256 << 10
MANY_STREAMS = 20
"""With more open, they are read in batches."""


class HttpClient:
    """Sends requests to one server. It keeps no cookies, follows no redirect and logs no address."""

    def __init__(self, endpoint: Endpoint) -> None:
        """Blocks: it may read the system's certificates and proxy settings."""
        try:
            self._route = Route(endpoint.base_url)
        except (ValueError, OSError) as error:
            raise ModelError(
                f"Cannot connect to {endpoint.address} ({failures.quote(endpoint, str(error))}). "
                f"Check {endpoint.address_source}, HTTPS_PROXY and SSL_CERT_FILE."
            ) from None
        self._pool = ConnectionPool(self._route)
        self._streams = 0
        self._rests = Rests()

    def connect_ahead(self) -> None:
        self._pool.open_spare()

    async def close(self) -> None:
        """Close the connections. No request may be open."""
        await self._pool.close()

    async def stream(
        self,
        endpoint: Endpoint,
        url: str,
        headers: dict[str, str],
        body: list[bytes],
        parser: ReplyParser,
        on_accepted: Callable[[], None],
    ) -> None:
        """Post `body` and feed the answer's events to `parser`, until it has a finish. Raises `ModelError`."""
        stall = endpoint.settings.stall_timeout or STALL_TIMEOUT
        start = self._route.request_head("POST", url, {**headers, "content-length": str(sum(map(len, body)))})

        def on_sent(connection: Connection) -> None:
            parser.billed = True
            self._pool.open_spare()  # a steer would hang up on this one
            if self._streams > MANY_STREAMS and Traffic.here().has_rush:
                self._rests.begin(connection, self._streams)

        self._streams += 1
        try:
            async with self._exchange([start, *body], stall, on_sent) as (head, connection):
                media_type = "application/x-ndjson" if parser.is_json_lines else "text/event-stream"
                parser.billed = head.is_success and media_type in head.headers.get("content-type", "").lower()
                if not parser.billed:
                    text = (await _read_start(connection, LARGEST_ERROR)).decode(errors="replace")
                    raise failures.from_response(endpoint, head.status, head.headers, text)
                on_accepted()
                await self._read_events(endpoint, connection, parser)
        except (Broken, Unreachable) as error:
            if parser.finish is None:  # else the reply is whole, and only what trails it was lost
                raise _explain(endpoint, error, stall) from None
        finally:
            self._streams -= 1
        if parser.finish is None:
            raise ModelError(f"The reply from {endpoint.address} ended early. Try again.", "transient")

    async def get_json(self, url: str, headers: dict[str, str], *, post: object = None) -> Any:
        """Return the JSON at `url`, or None if there is none to be had. `post` is JSON to send there."""
        try:
            if post is None:
                request = [self._route.request_head("GET", url, headers)]
            else:
                sent = msgspec.json.encode(post)
                request = [self._route.request_head("POST", url, {**headers, "content-length": str(len(sent))}), sent]
            async with self._exchange(request, STALL_TIMEOUT) as (head, connection):
                body = await _read_start(connection, LARGEST_LISTING)
            return msgspec.json.decode(body) if head.is_success else None
        except (Broken, Unreachable, ValueError, RecursionError):
            return None

    @contextlib.asynccontextmanager
    async def _exchange(
        self, request: list[bytes], stall: float, on_sent: Callable[[Connection], None] = lambda _: None
    ) -> AsyncIterator[tuple[Head, Connection]]:
        """Send a request, and give the head of its response with the connection from which to read the body.

        A server may close an idle connection just as it is being used, perhaps with a 408. That is no failure of the
        service, so the request is sent a second time, on a new connection.
        """

        async def ask(connection: Connection) -> Head:
            await connection.send(_joined(request), stall)
            on_sent(connection)
            return await connection.head()

        await anyio.lowlevel.checkpoint_if_cancelled()
        head = None
        connection = await self._pool.take()
        try:
            if connection:
                try:
                    head = await ask(connection)
                except Stalled:
                    raise
                except Broken:
                    pass
                if not head or head.status == 408:
                    connection.close()
                    head = None
            if not (connection and head):
                connection = await self._route.connect(min(stall, CONNECT_SECONDS))
                head = await ask(connection)
            yield head, connection
        finally:
            if connection:
                self._pool.give_back(connection)

    async def _read_events(self, endpoint: Endpoint, connection: Connection, parser: ReplyParser) -> None:
        """Feed the response's events to `parser`. After the last, read on briefly to keep the connection."""
        splitter = LineSplitter() if parser.is_json_lines else EventSplitter()
        failure: ModelError | None = None

        def consume(piece: bytes) -> bool:
            nonlocal failure
            is_crowded = self._streams > MANY_STREAMS
            failure = _feed(endpoint, parser, splitter.feed(piece), as_one=is_crowded)
            if failure or parser.ended:
                return False
            if is_crowded:
                self._rests.begin(connection, self._streams)
            return True

        await connection.feed(consume)
        connection.end_rest()
        # A service that reports an error often hangs up next, and its report says more than that.
        with anyio.move_on_after(LINGER), contextlib.suppress(Broken):
            while await connection.read():
                pass
        if failure:
            raise failure


def _joined(pieces: list[bytes]) -> Iterator[bytes]:
    """Join a request a little at a time: it can be tens of megabytes, and must not hold up a stop."""
    offsets = list(accumulate(map(len, pieces), initial=0))
    start = 0
    while start < len(pieces):
        end = bisect_left(offsets, offsets[start] + WRITE_SIZE)
        yield b"".join(pieces[start:end])
        start = end


def _feed(endpoint: Endpoint, parser: ReplyParser, events: list[Event], *, as_one: bool) -> ModelError | None:
    """Feed events up to the final one, and return any failure. `as_one`, their text reaches viewers as one delta."""
    if as_one:
        parser.draft.hold_deltas()
    try:
        for event in events:
            parser.feed(event.data)
            if parser.ended:
                break
    except failures.StreamError as error:
        return failures.from_stream(endpoint, error.payload)
    except (msgspec.DecodeError, RecursionError) as error:
        if event.name == "error":
            return failures.from_stream(endpoint, event.data)
        cause = failures.quote(endpoint, str(error))
        return ModelError(f"The reply from {endpoint.address} is damaged ({cause}). Try again.", "transient")
    finally:
        parser.draft.release_deltas()
    return None


async def _read_start(connection: Connection, limit: int) -> bytes:
    body = bytearray()
    while len(body) <= limit and (data := await connection.read()):
        body += data
    return bytes(body)


def _explain(endpoint: Endpoint, error: Broken | Unreachable, stall: float) -> ModelError:
    who = endpoint.address
    detail = failures.quote(endpoint, str(error))
    if isinstance(error.__cause__, ssl.SSLCertVerificationError):
        return ModelError(f"The certificate of {who} is not trusted ({detail}). Name its issuer in SSL_CERT_FILE.")
    if isinstance(error, Unreachable):
        advice = "Start the server" if endpoint.is_local else "Check the network"
        return ModelError(
            f"Cannot reach {who} ({detail}). {advice}, or correct {endpoint.address_source}.", "transient"
        )
    if isinstance(error, Stalled):
        advice = f"Try again, or raise stall_timeout under [providers.{endpoint.provider}] in the config."
        return ModelError(f"{who} sent nothing for {stall:g} seconds. {advice}", "transient")
    return ModelError(f"The connection to {who} broke ({detail}). Try again.", "transient")
