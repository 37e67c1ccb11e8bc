"""The sessions that a server reaches: those that it owns, and those that it relays to."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Protocol

from midturn.core.commands import Command, Diff, Look, Receipt, Redo, Rewind, Undo
from midturn.core.errors import Closed, Conflict, MidturnError, NotFound
from midturn.core.events import Event
from midturn.core.session import Session
from midturn.core.signal import Signal
from midturn.core.threads import in_thread
from midturn.surfaces.control.client import Remote
from midturn.surfaces.host import Host

MAX_SESSIONS = 256
LOOK_SECONDS = 10.0
"""How long a session stays open after a look, if nothing has changed it. Until then no other process can own it."""


class TooMany(MidturnError):
    code = "too_many"


class Target(Protocol):
    """A live session, wherever it runs."""

    async def execute(self, command: Command) -> Receipt: ...

    def events(self, after: int) -> AsyncGenerator[Event]: ...


class _Owned:
    def __init__(self, session: Session, *, kept: bool) -> None:
        self.session = session
        self.closing = False
        self._kept = kept
        self._commands = 0
        self._changed = Signal()

    async def execute(self, command: Command) -> Receipt:
        self._commands += 1
        try:
            receipt = await command.run(self.session)
            self._kept = self._kept or not _only_looks(command)
            return receipt
        finally:
            self._commands -= 1

    def events(self, after: int) -> AsyncGenerator[Event]:
        return self.session.events(after)

    def close(self) -> None:
        self.closing = True
        self._changed.fire()

    async def hold(self, look_seconds: float) -> None:
        """Until it is closed, or turns out to have been only looked at."""
        while not self.closing:
            await self._changed.wait(None if self._kept else look_seconds)
            # The control socket reaches it too, so the view is asked whether anything goes on.
            view = self.session.view()
            if not (self._kept or self._commands or view.status != "idle" or view.running or view.question):
                self.closing = True


class _Place:
    """A session's place in the pool, from the start of its opening to the end of its closing."""

    def __init__(self) -> None:
        self.target: asyncio.Future[Target] = asyncio.get_running_loop().create_future()
        self.owned: _Owned | None = None
        self.freed = asyncio.Event()


class Pool:
    def __init__(self, host: Host, *, limit: int = MAX_SESSIONS, look_seconds: float = LOOK_SECONDS) -> None:
        self.host = host
        self.closing = False
        self._limit = limit
        self._look_seconds = look_seconds
        self._places: dict[str, _Place] = {}
        self._keepers: dict[asyncio.Task[None], _Place] = {}
        self._open = 0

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
        while (place := self._places.get(id)) and place.owned and place.owned.closing and not self.closing:
            await place.freed.wait()
        return await asyncio.shield((place or self._start(id)).target)

    def owned(self, id: str) -> Session | None:
        place = self._places.get(id)
        return place.owned.session if place and place.owned else None

    async def release(self, id: str) -> bool:
        """Close a session, so that another process can own it. False if it was not open."""
        if place := self._places.get(id):
            await asyncio.shield(place.target)
            if place.owned:
                place.owned.close()
                await place.freed.wait()
                return True
        if await in_thread(self.host.store.is_live, id):
            raise Conflict(f"Session {id} belongs to another process or to its parent session. Close it there.")
        await in_thread(_require_stored, self.host, id)
        return False

    async def close(self, seconds: float) -> None:
        """Refuse new work, and close every session side by side."""
        self.closing = True
        for keeper, place in self._keepers.items():
            place.owned.close() if place.owned else keeper.cancel()
        if self._keepers:
            await asyncio.wait(self._keepers, timeout=seconds)

    def _start(self, id: str | None) -> _Place:
        self.require_open()
        place = _Place()
        if id:
            self._places[id] = place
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
        if self._open >= self._limit:
            raise TooMany(
                f"This server has {self._limit} sessions open, which is its limit. "
                "Close one with POST /api/sessions/ID/close."
            )
        self._open += 1
        try:
            async with self.host.open(id) as session:
                self._places[session.id] = place
                place.owned = _Owned(session, kept=id is None)
                place.target.set_result(place.owned)
                await place.owned.hold(self._look_seconds)
        finally:
            self._open -= 1

    def _free(self, keeper: asyncio.Task[None], id: str | None) -> None:
        place = self._keepers.pop(keeper)
        self._places.pop(place.owned.session.id if place.owned else id or "", None)
        if not place.target.done():
            place.target.set_exception(Closed("The server shut down while the session was being opened."))
        place.freed.set()


def _only_looks(command: Command) -> bool:
    return isinstance(command, Look | Diff) or (isinstance(command, Undo | Redo | Rewind) and command.preview)


def _require_stored(host: Host, id: str) -> None:
    if not host.store.journal(id).exists():
        raise NotFound(f"There is no session {id!r}. GET /api/sessions lists them.")
