"""The client of a session that runs in another process, and that may close at any instant."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, Callable
from typing import cast

from midturn.base.errors import Closed, MidturnError
from midturn.base.threads import in_thread
from midturn.core.types.events import Event
from midturn.core.types.messages import Waited
from midturn.protocol.client import Client
from midturn.protocol.commands import Command, R, Transcript, Wait
from midturn.protocol.socket.client import SocketTransport
from midturn.protocol.socket.connection import NotTaken, wait_until_closed


class RemoteClient(Client):
    """A client over the socket.

    How the session's work ended can still be asked once it has closed. The answer then comes from its journal.
    """

    def __init__(self, socket: SocketTransport, untie: Callable[[], None] | None = None) -> None:
        """`untie` is given if the session is to end with this client, and keeps it from that."""
        super().__init__(socket.id, _OrFromJournal(socket))
        self.socket = socket
        self._untie = untie

    @property
    def ends_session(self) -> bool:
        """Whether the session closes when this client goes."""
        return self._untie is not None

    def detach(self) -> None:
        """Let the session go on without this client. One that the client has only joined does so anyway."""
        if self._untie:
            self._untie()
            self._untie = None


class _OrFromJournal:
    """A socket's transport that answers `Wait` and `Transcript` from the journal once the session has closed."""

    def __init__(self, socket: SocketTransport) -> None:
        self._socket = socket

    async def execute(self, command: Command[R]) -> R:
        try:
            return await self._socket.execute(command)
        except (Closed, NotTaken):
            socket = self._socket
            if isinstance(command, Wait | Transcript) and await in_thread(wait_until_closed, socket.store, socket.id):
                return cast("R", await self._from_journal(command))
            raise

    async def events(self, after: int | None) -> AsyncGenerator[Event]:
        with contextlib.suppress(Closed, NotTaken):  # it closed before the first of them
            async with contextlib.aclosing(self._socket.events(after)) as events:
                async for event in events:
                    yield event

    async def close(self) -> None:
        await self._socket.close()

    async def _from_journal(self, command: Wait | Transcript) -> object:
        from midturn.core.journal import views  # a client of a live session does without the runtime
        from midturn.protocol.handlers import HANDLERS

        id = self._socket.id
        store = self._socket.store
        answer = HANDLERS.stored[type(command)]
        if isinstance(command, Transcript):
            return await answer(await in_thread(views.read, store, id), command)

        before = await in_thread(store.listing, id)
        stored = await in_thread(views.read, store, id)
        after = await in_thread(store.listing, id)
        if after != before or (after and after.live):
            return Waited()  # it has been opened again, and a running turn would be read as one that has crashed
        receipt = await answer(stored, command)
        if receipt.result is None:
            left = "an approval open" if stored.state.approval else "work left to do"
            raise MidturnError(f"Session {id} has closed with {left}. `midturn -c {id}` continues it.")
        return receipt
