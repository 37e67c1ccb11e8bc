"""Routing: any command for any session of a store goes to its owner, or is answered from its journal."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

import anyio

from midturn.base import clock
from midturn.base.errors import MidturnError, Unavailable
from midturn.base.threads import in_thread
from midturn.core.journal import views
from midturn.core.journal.views import Stored
from midturn.core.session.opening import Opening
from midturn.core.types.messages import Waited
from midturn.core.types.view import View
from midturn.host.keeper import Keeper
from midturn.host.owners import Moved, pause_after
from midturn.host.peers import Location, Peers
from midturn.protocol.commands import Command, Look, R, Wait
from midturn.protocol.dispatcher import Handlers, failing_alone
from midturn.protocol.transport import Transport

T = TypeVar("T")

STORED_WAIT_SECONDS = 30.0
"""The longest that one `Wait` lasts for a stored session. Each one reads the journal, and its client may have left."""
FIRST_RETRY_SECONDS = 0.005
LONGEST_RETRY_SECONDS = 0.2


class Router:
    """Takes each command to its session's owner. The keeper becomes the owner of one that needs it."""

    def __init__(self, keeper: Keeper, peers: Peers, handlers: Handlers, reopened: Callable[[Stored], View]) -> None:
        self._keeper = keeper
        self._peers = peers
        self._handlers = handlers
        self._reopened = reopened

    async def execute(self, id: str, command: Command[R], *, no_wider: bool = False) -> R:
        """Return the owner's receipt. A session that has no owner gets one, unless its journal has the answer.

        With `no_wider`, one that is reopened for this gains no right from this node's flags.
        """
        if isinstance(command, Wait):
            return cast("R", await self._wait(id, command))
        command = command.for_repeating()
        needs_owner = not (command.only_looks and type(command) in self._handlers.stored)

        async def attempt() -> R:
            if command.effect == "change":
                self._peers.require_store()
            if needs_owner:
                owner = await self._keeper.owner_for(Opening(id, no_wider=no_wider))
                return await owner.execute(command)
            found = await self.find(id)
            if isinstance(found, Location):
                return await self._from_journal(found, command)
            return await found.execute(command)

        return await self.retry_if_moved(attempt)

    async def view(self, id: str) -> View:
        return await self.execute(id, Look())

    async def _from_journal(self, where: Location, command: Command[R]) -> R:
        """Answer for a stored session. Like all looking, this neither changes it nor claims it."""
        stored = await self.read_unowned(where)
        with failing_alone(command):
            return cast("R", await self._handlers.stored[type(command)](stored, command))

    async def _wait(self, id: str, command: Wait) -> Waited:
        """Route a wait, which alone among commands is about the session's future and not about its present owner.

        So it outlasts a change of owner, an outage of the store, and an approval that is in no node's memory. In each
        case it comes back without a result, and the client asks again.
        """
        self._keeper.require_open()
        try:
            found = await self.find(id)
            if not isinstance(found, Location):
                waited = await found.execute(command)
                if waited.handed_over:
                    raise Moved(id)
                return waited
            waited = await self._from_journal(found, command)
            if waited.result is None:
                with anyio.move_on_after(STORED_WAIT_SECONDS):
                    await self.until_opened(found)
            return waited
        except Unavailable as error:
            await pause_after(error)
            return Waited()

    async def until_opened(self, where: Location) -> None:
        """Wait until anyone opens a stored session, or this node closes."""
        id = where.listing.id
        errors = []

        async def elsewhere() -> None:
            try:
                await self._peers.until_opened(id, where.version)
            except MidturnError as error:
                errors.append(error)
            group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            group.start_soon(elsewhere)
            await self._keeper.changed.until(lambda: self._keeper.local(id) or self._keeper.phase == "closed")
            group.cancel_scope.cancel()
        if errors:
            raise errors[0]

    async def find(self, id: str) -> Transport | Location:
        """Return the transport to a session's owner or, if it has none, where it is stored."""
        if local := await self._keeper.once_open_or_gone(id):
            return local
        where = await self._peers.locate(id)
        return self._keeper.local(id) or where.owner or where

    async def read(self, where: Location) -> Stored:
        """Read a stored session, as it would be if it were opened here."""
        stored = await in_thread(views.read, self._peers.store, where.listing.id, takeover=where.abandoned)
        return stored._replace(view=self._reopened(stored))

    async def read_unowned(self, where: Location) -> Stored:
        """Read a session that was found without an owner, and raise `Moved` if it has been opened since.

        A journal does not say whether its writer is alive. If an owner came between the finding and the reading, the
        turn that it is running would be read as one that has crashed. So the session is looked for once more.
        """
        id = where.listing.id
        stored = await self.read(where)
        found = await self.find(id)
        if not isinstance(found, Location) or found.version != where.version:
            raise Moved(id)
        return stored

    async def retry_if_moved(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Make the attempt again and again while its session is between two owners, for a limited time."""
        deadline = clock.now() + self._peers.search_seconds
        pause = FIRST_RETRY_SECONDS
        while True:
            try:
                return await attempt()
            except Moved:
                if clock.now() > deadline:
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_RETRY_SECONDS)
