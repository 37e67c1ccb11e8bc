"""The owner's end of the socket: accepting connections, and serving JSON lines on each."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable

import anyio

from midturn.base.threads import in_thread, in_thread_to_the_end
from midturn.core.session.session import LiveSession
from midturn.protocol.dispatcher import Dispatcher, Handlers
from midturn.protocol.lines import CHUNK_BYTES, LineServer, Refused, json_lines
from midturn.protocol.socket.address import Binding, socket_path
from midturn.protocol.socket.connection import PROTOCOL
from midturn.stores.files import FileStore


@contextlib.asynccontextmanager
async def listen(store: FileStore, handlers: Handlers, session: LiveSession) -> AsyncIterator[None]:
    """Serve the session's socket. On the way out, clients get what they are owed until the caller cancels."""
    path = socket_path(store, session.id)
    try:
        binding = await in_thread_to_the_end(Binding, path)
    except OSError as error:
        session.warn(f"`midturn send` cannot reach this session: cannot listen on {path}: {error.strerror or error}.")
        binding = None
    if not binding:
        yield
        return

    clients: dict[_Accepted, asyncio.Task[None]] = {}

    def accept(stream: _Stream, writer: asyncio.StreamWriter) -> None:
        client = _Accepted(Dispatcher(session, handlers), stream, writer)
        clients[client] = asyncio.create_task(client.serve(), name="midturn: control client")
        clients[client].add_done_callback(lambda _: clients.pop(client))

    server = await asyncio.get_running_loop().create_unix_server(lambda: _Stream(accept), sock=binding.socket)
    try:
        yield
    finally:
        try:
            await in_thread(binding.remove)
            for client in clients:
                client.stop_reading()
            if clients:
                await asyncio.wait(clients.values())
        finally:
            server.close()
            for task in clients.values():
                task.cancel()


class _Stream(asyncio.StreamReaderProtocol):
    """A connection whose reader gets all that the client has sent, even if a write to it has failed.

    A client may send a message and leave while this process is busy or suspended. asyncio gives up the whole
    connection at the first answer that cannot be written, with whatever has not been read yet.
    """

    def __init__(self, accept: Callable[[_Stream, asyncio.StreamWriter], None]) -> None:
        self.reader = asyncio.StreamReader()
        self._descriptor: int | None = None
        super().__init__(self.reader, lambda _, writer: accept(self, writer))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._descriptor = transport.get_extra_info("socket").fileno()
        super().connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        with contextlib.suppress(OSError):
            while error and self._descriptor is not None and (data := os.read(self._descriptor, CHUNK_BYTES)):
                self.reader.feed_data(data)
        super().connection_lost(None)

    def end_input(self) -> None:
        self._descriptor = None
        self.reader.feed_eof()


class _Accepted:
    """The owner's end of one connection."""

    def __init__(self, dispatcher: Dispatcher, stream: _Stream, writer: asyncio.StreamWriter) -> None:
        self._dispatcher = dispatcher
        self._stream = stream
        self._writer = writer
        self._closing = False
        self._attachment = contextlib.ExitStack()

    def stop_reading(self) -> None:
        """Take no more commands, since the session has closed. Its last events and receipts still go out."""
        self._closing = True
        self._writer.transport.pause_reading()  # type: ignore[attr-defined]
        self._stream.end_input()

    async def serve(self) -> None:
        """Answer commands. Those that were received run to their end, whether or not the client stays."""
        try:
            async with anyio.create_task_group() as tasks:
                server = LineServer(self._dispatcher, self._write, tasks, self._attach)
                await server.send({"type": "hello", "session": self._dispatcher.session.id, "protocol": PROTOCOL})
                await self._dispatcher.ownership.opened()
                with self._attachment:
                    await server.serve(self._lines(server))
                if not self._closing:
                    server.unwatch()  # in case the last command was a watch
            self._writer.close()
            with contextlib.suppress(OSError):
                await self._writer.wait_closed()
        except BaseException:
            self._writer.transport.abort()
            raise

    def _attach(self, shows: bool) -> None:
        ownership = self._dispatcher.ownership
        ownership.require_open()
        self._attachment.enter_context(ownership.presence.attach() if shows else ownership.presence.hold())

    async def _lines(self, server: LineServer) -> AsyncIterator[bytes | Refused]:
        async for line in json_lines(self._chunks()):
            if self._closing and isinstance(line, bytes) and not line.endswith(b"\n"):
                break
            yield line
            with contextlib.suppress(OSError):  # it has hung up
                await self._writer.drain()  # a client that reads nothing cannot pile up receipts
        if not self._closing:
            server.unwatch()

    async def _chunks(self) -> AsyncIterator[bytes]:
        while chunk := await self._stream.reader.read(CHUNK_BYTES):
            yield chunk

    async def _write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)
            with contextlib.suppress(OSError):
                await self._writer.drain()
