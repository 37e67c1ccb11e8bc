"""The one dispatcher. Every command ends up here, whichever transport brought it."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import Any, TypeVar, cast

import anyio

from midturn.base.errors import Invalid, MidturnError, StorageError, describe
from midturn.core.journal.state import State
from midturn.core.journal.views import Stored
from midturn.core.session.ownership import Ownership
from midturn.core.session.session import LiveSession
from midturn.core.types.events import Event
from midturn.protocol.commands import Command, R
from midturn.protocol.queueing import Line

log = logging.getLogger("midturn")

C = TypeVar("C", bound=Command[Any])
Handler = Callable[[LiveSession, C], Awaitable[Any]]
Reader = Callable[[State, C], Awaitable[Any]]
StoredHandler = Callable[[Stored, C], Awaitable[Any]]

CANCEL_SECONDS = 0.25
"""How long the receipt of a cancel waits for the store."""


class Handlers:
    """Which function carries out which command."""

    def __init__(self, base: Handlers | None = None) -> None:
        self.live: dict[type, Handler[Any]] = dict(base.live) if base else {}
        self.stored: dict[type, StoredHandler[Any]] = dict(base.stored) if base else {}
        """These need only the journal, so a session that is merely stored is not opened for them."""

    def handles(self, command: type[C]) -> Callable[[Handler[C]], Handler[C]]:
        """Decorate the handler of a command."""

        def register(handler: Handler[C]) -> Handler[C]:
            self.live[command] = handler
            return handler

        return register

    def handles_stored(self, command: type[C]) -> Callable[[StoredHandler[C]], StoredHandler[C]]:
        """Decorate what answers a command for a session that is not open."""

        def register(handler: StoredHandler[C]) -> StoredHandler[C]:
            self.stored[command] = handler
            return handler

        return register

    def reads(self, command: type[C]) -> Callable[[Reader[C]], Reader[C]]:
        """Decorate what answers a command from the state. It serves a live session too, unless that has a handler."""

        def register(reader: Reader[C]) -> Reader[C]:
            self.stored[command] = lambda stored, given: reader(stored.state, given)
            self.live.setdefault(command, lambda session, given: reader(Ownership(session).state, given))
            return reader

        return register


class Dispatcher:
    """Carries out commands on a session of this process. Used as it is, it is the direct transport."""

    def __init__(self, session: LiveSession, handlers: Handlers, *, paced: bool = False) -> None:
        """If it is `paced`, its changes wait in line in a crowd. Any other command only stays behind those."""
        self.session = session
        self.ownership = Ownership(session)
        self._handlers = handlers
        self._paced = paced
        self._line = Line.here()

    async def execute(self, command: Command[R]) -> R:
        handler = self._handlers.live.get(type(command))
        if not handler:
            raise Invalid(f"This session does not take the {command.name} command, which is the coding agent's.")
        command.check_sizes()
        with failing_alone(command), contextlib.ExitStack() as held:
            if command.effect != "none":
                held.enter_context(self.ownership.presence.hold())
                await self.ownership.opened()
            await self._line.wait(self.session.id, urgent=not (self._paced and command.effect == "change"))
            receipt = await handler(self.session, command)
            if command.waits_for_store:
                await self._wait_for_store(command)
        return cast("R", receipt)

    def events(self, after: int | None) -> AsyncGenerator[Event]:
        return self.session.events(after)

    async def close(self) -> None:
        await self._line.wait(self.session.id, urgent=True)
        await self.session.close()

    async def hand_over(self, seconds: float) -> None:
        await self._line.wait(self.session.id, urgent=True)
        await self.session.hand_over(seconds)

    async def _wait_for_store(self, command: Command[Any]) -> None:
        """What a receipt says should hold under the next owner too, and this one may have been replaced already."""
        if command.effect == "change":
            await self.ownership.flush()
        elif command.effect == "cancel":
            try:
                with anyio.move_on_after(CANCEL_SECONDS):
                    await self.ownership.flush()
            except StorageError:
                if self.ownership.lost:
                    raise


@contextlib.contextmanager
def failing_alone(command: Command[Any]) -> Iterator[None]:
    """Turn an unforeseen error into an ordinary one, so that it fails its command and nothing else."""
    try:
        yield
    except MidturnError:
        raise
    except Exception as error:
        log.warning("The %s command failed.", command.name, exc_info=True)
        raise MidturnError(f"The {command.name} command failed: {describe(error)}") from error
