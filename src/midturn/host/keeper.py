"""The sessions that are open in one process: it opens them on demand, takes orphans over, and lets idle ones go."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal

import anyio
from msgspec.structs import replace

from midturn.base import clock
from midturn.base.errors import Closed, Conflict, NotFound, Unavailable, describe
from midturn.base.signal import Signal
from midturn.base.threads import in_thread
from midturn.core.session.opening import Opening
from midturn.core.session.session import LiveSession
from midturn.core.types.store import Listing
from midturn.host.owners import LocalTransport, Moved
from midturn.host.peers import Location, Peers
from midturn.protocol.dispatcher import Dispatcher, Handlers
from midturn.protocol.transport import Transport

log = logging.getLogger("midturn")
Open = Callable[[Opening], AbstractAsyncContextManager[LiveSession]]
Phase = Literal["new", "serving", "draining", "closed"]

MAX_IDLE = 256
"""Past this many idle sessions, the oldest is let go before its time."""
TAKEOVERS_AT_ONCE = 8
RETRY_TAKEOVER_SECONDS = 60.0
CLOSE_SECONDS = 4.5


class _Slot:
    """A session's slot here, from when it is first looked for until it has closed."""

    def __init__(self) -> None:
        self.owner: asyncio.Future[Transport] = asyncio.get_running_loop().create_future()
        self.owner.add_done_callback(asyncio.Future.exception)  # whoever asked may have left
        self.local: LocalTransport | None = None


class Keeper:
    """Becomes the owner of a session that has none, and stays so until it is idle or the process drains."""

    def __init__(
        self, open: Open, peers: Peers, idle_seconds: float, takes: Callable[[Listing], bool], handlers: Handlers
    ) -> None:
        """`takes` says whether this node can go on with a session as well as any other. It may block."""
        self.phase: Phase = "new"
        self.changed = Signal()
        """Fired when the phase changes, and when a session opens or has closed."""
        self._open = open
        self._peers = peers
        self._idle_seconds = idle_seconds
        self._takes = takes
        self._handlers = handlers
        self._slots: dict[str, _Slot] = {}
        self._slot_tasks: dict[asyncio.Task[None], _Slot] = {}
        self._takeovers: asyncio.Task[None] | None = None
        self._context = contextvars.Context()

    # Its own life

    async def start(self, *, take_over: bool = True) -> None:
        await self._peers.join()
        self.phase = "serving"
        self._context = contextvars.copy_context()
        if take_over:
            self._takeovers = self._spawn(self._take_over_orphans(), "midturn: takeovers")

    async def drain(self, seconds: float) -> None:
        """Hand every session over at its step's end, or after `seconds`. Until then, each takes commands as ever."""
        self._stop_serving("draining")
        async with anyio.create_task_group() as group:
            for local in self._locals():
                group.start_soon(local.hand_over, seconds)  # promise: N4

    async def close(self) -> None:
        """Refuse new work, and close what is still open side by side: by a handover, if a drain has begun."""
        drained = self.phase == "draining"
        self._stop_serving("closed")
        for task, slot in self._slot_tasks.items():
            if not drained and not slot.local:
                task.cancel()
        with anyio.move_on_after(CLOSE_SECONDS, shield=True):
            async with anyio.create_task_group() as group:
                for local in self._locals():
                    if drained:
                        group.start_soon(local.hand_over, 0)
                    else:
                        group.start_soon(local.close)
            tasks = [*self._slot_tasks]
            if self._takeovers:
                tasks.append(self._takeovers)
            if tasks:
                await asyncio.wait(tasks)

    def require_open(self) -> None:
        if self.phase == "new":
            raise Closed("The pool is not open yet. Use it inside `async with`.")
        if self.phase == "closed":
            raise _shutting_down()

    # Its sessions

    def local(self, id: str) -> LocalTransport | None:
        """Return the transport to a session, if it is open here."""
        slot = self._slots.get(id)
        return slot.local if slot and slot.local and not slot.local.session.closed else None

    async def owner_for(self, opening: Opening) -> Transport:
        """Return the transport to a session's owner, opening the session here if it has none.

        Commands that come while the owner is being looked for all wait on the one slot. So the session is opened
        once, and they go on in the order in which they came. The wait is shielded, since one caller that leaves must
        not cancel the opening for the others.
        """
        id = opening.id or ""
        await self.changed.until(lambda: not self._is_leaving(id))
        self.require_open()
        slot = self._slots.get(id) or self._start(opening)
        return await asyncio.shield(slot.owner)

    async def once_open_or_gone(self, id: str) -> LocalTransport | None:
        """Return the transport to a session if it is open here, once it is neither opening nor closing."""
        await self.changed.until(lambda: id not in self._slots or self.local(id))
        return self.local(id)

    def _is_leaving(self, id: str) -> bool:
        slot = self._slots.get(id)
        return bool(slot and slot.local and slot.local.session.closed)

    def _start(self, opening: Opening) -> _Slot:
        slot = _Slot()
        if opening.id:
            self._slots[opening.id] = slot
        task = self._spawn(self._fill(replace(opening, again=True), slot), "midturn: pooled session")
        self._slot_tasks[task] = slot
        task.add_done_callback(lambda _: self._free(task, opening.id))
        return slot

    async def _fill(self, opening: Opening, slot: _Slot) -> None:
        """Give the slot its owner: another process, or this one for as long as the session stays open."""
        try:
            where = await self._locate(opening)
            if where and where.owner:
                slot.owner.set_result(where.owner)
                return
            await self._admit(where)
            async with contextlib.AsyncExitStack() as stack:
                if where and where.listing.folder:
                    opening = replace(opening, takeover=where.abandoned, metadata=where.listing.metadata)  # promise: N3
                try:
                    session = await stack.enter_async_context(self._open(opening))
                except Conflict as error:  # somebody else was quicker
                    raise Moved(str(opening.id), f"cannot be reached. {error}") from None
                await self._hold(session, slot)
        except Exception as error:
            if slot.owner.done():
                log.error("A session did not close cleanly: %s", describe(error))
            else:
                slot.owner.set_exception(error)

    async def _locate(self, opening: Opening) -> Location | None:
        """Find the session, or return None if it is still to be created."""
        if opening.id is None:
            return None
        try:
            return await self._peers.locate(opening.id)
        except NotFound:
            if opening.create:
                return None
            raise

    async def _admit(self, where: Location | None) -> None:
        """Raise unless this node is to open it."""
        if where and where.listing.parent:
            raise Conflict(f"That subagent has ended. Send the message to its parent, session {where.listing.parent}.")
        if where and (self.phase != "serving" or not await self._is_ours(where.listing)):
            await self._peers.request_takeover(where.listing)
        if self.phase != "serving":
            raise _shutting_down()

    async def _is_ours(self, listing: Listing) -> bool:
        return not self._peers.can_request_takeover or not listing.folder or await in_thread(self._takes, listing)

    async def _hold(self, session: LiveSession, slot: _Slot) -> None:
        """Keep an open session in its slot until it is idle or closes."""
        self._slots[session.id] = slot
        local = LocalTransport(Dispatcher(session, self._handlers, paced=True))
        slot.local = local
        slot.owner.set_result(local)
        self.changed.fire()
        try:
            if self.phase == "serving":
                await self._make_room()
                await self._until_idle_too_long(local)
        finally:
            await session.hand_over(0)

    async def _until_idle_too_long(self, local: LocalTransport) -> None:
        """Wait until the session has been idle for long enough, or has closed in any other way."""
        ownership = local.ownership
        while True:
            seq = ownership.seq
            with anyio.move_on_after(max(self._idle_seconds / 4, 0.01)):
                return await ownership.released()
            if not ownership.idle or ownership.seq != seq:
                local.used = clock.now()
            elif clock.now() - local.used >= self._idle_seconds:
                return None

    async def _make_room(self) -> None:
        """Let the session go that has been idle for longest, if too many are."""
        if len(self._slots) <= MAX_IDLE:
            return
        idle = [local for local in self._locals() if local.ownership.idle]
        if len(idle) > MAX_IDLE:
            await min(idle, key=lambda local: local.used).session.hand_over(0)

    def _free(self, task: asyncio.Task[None], id: str | None) -> None:
        slot = self._slot_tasks.pop(task)
        id = slot.local.session.id if slot.local else id
        if id and self._slots.get(id) is slot:  # a new session takes the place of a search that came before it was held
            del self._slots[id]
        if not slot.owner.done():
            slot.owner.set_exception(_shutting_down())
        self.changed.fire()

    async def _take_over_orphans(self) -> None:
        """Open the sessions that have work and no owner, a few at a time so that the nodes share them out."""
        failed: dict[str, float] = {}

        async def take_over(listing: Listing) -> None:
            try:
                if await in_thread(self._takes, listing):
                    await self.owner_for(Opening(listing.id))
            except Exception as error:
                if not isinstance(error, Unavailable | Closed | NotFound):
                    failed[listing.id] = clock.now()
                    log.error("Cannot go on with session %s: %s", listing.id, describe(error))

        async with contextlib.aclosing(self._peers.orphans()) as rounds:
            async for orphans in rounds:
                failed = {id: at for id, at in failed.items() if at > clock.now() - RETRY_TAKEOVER_SECONDS}
                orphans = [listing for listing in orphans if listing.id not in failed]
                for at in range(0, len(orphans), TAKEOVERS_AT_ONCE):
                    await asyncio.gather(*map(take_over, orphans[at : at + TAKEOVERS_AT_ONCE]))

    def _stop_serving(self, phase: Literal["draining", "closed"]) -> None:
        self.phase = phase
        self.changed.fire()
        if self._takeovers:
            self._takeovers.cancel()

    def _locals(self) -> list[LocalTransport]:
        return list(filter(None, map(self.local, self._slots)))

    def _spawn(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        """Start a task without the caller's context variables, since a session outlives the request that opened it."""
        return asyncio.create_task(work, name=name, context=self._context.copy())


def _shutting_down() -> Closed:
    return Closed("The server is shutting down. Its sessions are stored, and go on once it is started again.")
