"""The sessions that a server reaches: those that it owns, and those that it relays to."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Protocol

from midturn.core.base.errors import Closed, Conflict, MidturnError
from midturn.core.base.signal import Signal
from midturn.core.base.threads import in_thread
from midturn.core.session.commands import Command, Receipt
from midturn.core.session.session import Session
from midturn.core.types.events import Event
from midturn.surfaces.control.client import Remote
from midturn.surfaces.host import Host
from midturn.surfaces.web import stored

MAX_SESSIONS = 256
POLL_SECONDS = 1.0
"""How often a stored session that somebody follows is checked for having been opened by another process."""


class TooMany(MidturnError):
    code = "too_many"


class Ended(MidturnError):
    code = "conflict"


class Target(Protocol):
    """A live session, wherever it runs."""

    async def execute(self, command: Command) -> Receipt: ...

    def events(self, after: int) -> AsyncGenerator[Event]: ...


class _Owned:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.closing = asyncio.Event()

    async def execute(self, command: Command) -> Receipt:
        return await command.run(self.session)

    def events(self, after: int) -> AsyncGenerator[Event]:
        return self.session.events(after)


class _Place:
    """A session's place in the pool, from the start of its opening to the end of its closing."""

    def __init__(self) -> None:
        self.target: asyncio.Future[Target] = asyncio.get_running_loop().create_future()
        self.owned: _Owned | None = None
        self.freed = asyncio.Event()


class Pool:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.closing = False
        self._places: dict[str, _Place] = {}
        self._keepers: dict[asyncio.Task[None], _Place] = {}
        self._open = 0
        self._changed = Signal()

    def require_open(self) -> None:
        if self.closing:
            raise Closed("The server is shutting down. Its sessions are stored, and go on once it is started again.")

    async def create(self) -> str:
        place = self._start(None)
        await asyncio.shield(place.target)
        assert place.owned
        await place.owned.session.wait()  # for its first record, without which it is not listed
        return place.owned.session.id

    async def reach(self, id: str) -> Target:
        """The session, which is opened here unless another process has it."""
        return await asyncio.shield((await self._place(id) or self._start(id)).target)

    async def find(self, id: str) -> Target | stored.Stored:
        """The session as it is, without opening it."""
        if place := await self._place(id):
            return await asyncio.shield(place.target)
        if await in_thread(self.host.store.is_live, id):
            return await self.find(id) if id in self._places else Remote(self.host.store, id)
        return await in_thread(stored.read, self.host, id)

    async def until_opened(self, id: str, size: int) -> None:
        """Wait for anyone to open a stored session, whose journal was last seen at that size."""
        while id not in self._places:
            self.require_open()
            await self._changed.wait(POLL_SECONDS)
            if id not in self._places and await in_thread(stored.size, self.host, id) != size:
                return

    def owned(self, id: str) -> Session | None:
        place = self._places.get(id)
        return place.owned.session if place and place.owned else None

    async def release(self, id: str) -> bool:
        """Close a session, so that another process can own it. False if it was not open."""
        if place := self._places.get(id):
            await asyncio.shield(place.target)
            if place.owned:
                place.owned.closing.set()
                await place.freed.wait()
                return True
        if await in_thread(self.host.store.is_live, id):
            raise Conflict(f"Session {id} belongs to another process or to its parent session. Close it there.")
        await in_thread(stored.size, self.host, id)  # to tell an unknown session from a closed one
        return False

    async def close(self, seconds: float) -> None:
        """Refuse new work, and close every session side by side."""
        self.closing = True
        self._changed.fire()
        for keeper, place in self._keepers.items():
            place.owned.closing.set() if place.owned else keeper.cancel()
        if self._keepers:
            await asyncio.wait(self._keepers, timeout=seconds)

    async def _place(self, id: str) -> _Place | None:
        """One that is on its way out is waited for, so that the session can be opened anew."""
        while (place := self._places.get(id)) and place.owned and place.owned.closing.is_set() and not self.closing:
            await place.freed.wait()
        return place

    def _start(self, id: str | None) -> _Place:
        self.require_open()
        place = _Place()
        if id:
            self._places[id] = place
            self._changed.fire()
        keeper = asyncio.create_task(self._keep(id, place), name="midturn: served session")
        self._keepers[keeper] = place
        keeper.add_done_callback(lambda _: self._free(keeper, id))
        return place

    async def _keep(self, id: str | None, place: _Place) -> None:
        try:
            if not id or not await in_thread(self.host.store.is_live, id):
                with contextlib.suppress(Conflict) if id else contextlib.nullcontext():  # someone else was quicker
                    return await self._own(id, place)
            assert id
            place.target.set_result(Remote(self.host.store, id))
        except Exception as error:
            if place.target.done():
                raise
            place.target.set_exception(error)

    async def _own(self, id: str | None, place: _Place) -> None:
        if id and (listing := await in_thread(self.host.store.listing, id)) and listing.parent:
            raise Ended(f"That subagent has ended. Send the message to its parent, session {listing.parent}.")
        if self._open >= MAX_SESSIONS:
            raise TooMany(
                f"This server has {MAX_SESSIONS} sessions open, which is its limit. "
                "Close one with POST /api/sessions/ID/close."
            )
        self._open += 1
        try:
            async with self.host.open(id) as session:
                self._places[session.id] = place
                place.owned = _Owned(session)
                place.target.set_result(place.owned)
                await place.owned.closing.wait()
        finally:
            self._open -= 1

    def _free(self, keeper: asyncio.Task[None], id: str | None) -> None:
        place = self._keepers.pop(keeper)
        self._places.pop(place.owned.session.id if place.owned else id or "", None)
        if not place.target.done():
            place.target.set_exception(Closed("The server shut down while the session was being opened."))
        place.freed.set()
