"""The owner's end of `transport.py`: it answers other nodes' requests for the sessions that are open here."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections import OrderedDict
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import anyio
import msgspec
from msgspec import Raw

from midturn.base.errors import Conflict, MidturnError, describe
from midturn.core.session.session import LiveSession
from midturn.host.owners import Ended, LocalTransport, Moved
from midturn.host.postgres.rpc import RpcRequest
from midturn.host.postgres.transport import MOVED, RpcResult
from midturn.protocol import commands
from midturn.protocol.dispatcher import Dispatcher, Handlers

T = TypeVar("T")

QUIET_SECONDS = 5.0
"""A request for events is answered after this long, even with none."""
GATHER_SECONDS = 0.001
BATCH_BYTES = 1024 * 1024
MAX_ENDED = 10_000
"""So many sessions are remembered as closed on purpose. A viewer of an older one waits, as for one that was let go."""


class _OpenSession:
    """A session, with what another thread needs in order to run work on its event loop."""

    def __init__(self, local: LocalTransport) -> None:
        self.local = local
        self.loop = asyncio.get_running_loop()
        self.answering: set[Future[Any]] = set()
        self._context = contextvars.copy_context()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return self._context.copy().run(asyncio.run_coroutine_threadsafe, work, self.loop)


class RpcHandler:
    """Takes other nodes' requests to the sessions that are open here.

    All but `listen` is called on the database's threads.
    """

    def __init__(self) -> None:
        self._sessions: dict[str, _OpenSession] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()

    @contextlib.asynccontextmanager
    async def listen(self, handlers: Handlers, session: LiveSession) -> AsyncIterator[None]:
        """Answer for a session. On the way out, wait for the answers that have been begun."""
        opened = _OpenSession(LocalTransport(Dispatcher(session, handlers)))
        self._sessions[session.id] = opened
        self._ended.pop(session.id, None)
        try:
            yield
        finally:
            if self._sessions.get(session.id) is opened:
                if opened.local.ownership.ended:
                    self._remember_end(session.id)
                del self._sessions[session.id]
            if answering := [asyncio.wrap_future(each) for each in opened.answering.copy()]:
                await asyncio.wait(answering)

    def handle(self, request: RpcRequest) -> Future[bytes]:
        """Begin to answer a request, and return a future for the body of the reply."""
        opened = self._sessions.get(request.session)
        fields = msgspec.json.decode(request.body)
        if not opened or opened.loop.is_closed():
            gone: Future[bytes] = Future()
            gone.set_result(msgspec.json.encode(RpcResult(code=self._why_gone(request.session, fields))))
            return gone
        reply = opened.start(_reply(opened.local, fields))
        if fields["type"] != "close":  # a close waits for `listen` to end, so `listen` must not wait for it
            opened.answering.add(reply)
            reply.add_done_callback(opened.answering.discard)
        return reply

    def give_up_all(self) -> None:
        """End whatever still runs here, since the sessions have other owners now."""
        for opened in self._sessions.copy().values():
            if not opened.loop.is_closed():
                opened.start(opened.local.session.hand_over(0))

    def _remember_end(self, id: str) -> None:
        self._ended[id] = None
        if len(self._ended) > MAX_ENDED:
            self._ended.popitem(last=False)

    def _why_gone(self, id: str, fields: dict[str, Any]) -> str:
        """Return the error code for a session that is not open here.

        A viewer is often between two requests when its session closes, and is told with the next one. A viewer's first
        request is not told of an earlier close: the table can name this node as the new owner before `listen` has
        begun, and such a viewer has come for the session that is opening.
        """
        was_watching = fields["type"] == "events" and fields.get("again")
        return Ended.code if was_watching and id in self._ended else MOVED


async def _reply(local: LocalTransport, fields: dict[str, Any]) -> bytes:
    try:
        result = RpcResult(Raw(msgspec.json.encode(await _execute(local, fields))))
    except Moved:
        result = RpcResult(code=MOVED)
    except MidturnError as error:
        result = RpcResult(code=error.code, message=str(error))
    except Exception as error:
        result = RpcResult(code=MidturnError.code, message=describe(error))
    return msgspec.json.encode(result)


async def _execute(local: LocalTransport, fields: dict[str, Any]) -> object:
    """Call the transport's method that the request stands for."""
    await local.ownership.opened()
    match fields["type"]:
        case "events":
            return await _next_events(local, fields["after"])
        case "close":
            if parent := local.ownership.state.created.parent:
                raise Conflict(f"Session {local.session.id} belongs to its parent, session {parent}. Close that.")
            await local.close()
            return None
    return await local.execute(commands.parse(fields))


async def _next_events(local: LocalTransport, after: int | None) -> list[Raw]:
    """Wait for an event, and return it with those that follow at once."""
    session = local.session
    batch: list[Raw] = []
    size = 0
    async with contextlib.aclosing(session.events(after)) as events:
        with anyio.move_on_after(QUIET_SECONDS) as scope:
            async for event in events:
                encoded = msgspec.json.encode(event)
                batch.append(Raw(encoded))
                size += len(encoded)
                if size > BATCH_BYTES:
                    break
                scope.deadline = min(scope.deadline, anyio.current_time() + GATHER_SECONDS)
    if not batch and session.closed and not scope.cancelled_caught:
        raise Ended(session.id) if local.ownership.ended else Moved(session.id)
    return batch
