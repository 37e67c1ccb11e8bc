"""Listening, and the order in which a server shuts down."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import socket
from collections.abc import Awaitable, Callable, Iterator

import uvicorn
from starlette.types import ASGIApp

from midturn.base.errors import SetupError
from midturn.base.pace import Traffic
from midturn.host.node import Node

READER_SECONDS = 0.2
"""What readers get for the last events. A stuck one, or one of a session in another process, is then cut off."""
KEEP_ALIVE_SECONDS = 75


def bind(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise SetupError(f"There is no port {port}. Give --port a number from 0 to 65535.")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Choose another with --port, or --port 0 for any.") from None
        cause = getattr(error, "strerror", None) or error
        raise SetupError(f"Cannot listen on {host} port {port}: {cause}. Check --host and --port.") from None
    # Accepted connections inherit this. Without it, an answer's body waits up to 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """Serves for as long as `lifetime` takes.

    uvicorn would stop listening first and then wait for every reader. Here the sessions close first, while requests are
    still answered, and no reader is waited for.
    """

    def __init__(self, app: ASGIApp, node: Node, lifetime: Callable[[], Awaitable[object]]) -> None:
        config = uvicorn.Config(
            app,
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)
        self._node = node
        self._lifetime = lifetime

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await self._lifetime()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._node.close()
        for listener in self.servers:
            listener.close()
        with Traffic.here().holding_nothing():  # a receipt or a last event could wait for longer than readers get
            await self._requests_end()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await self._requests_end()

    async def _requests_end(self) -> None:
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=READER_SECONDS)
