"""A live session as a place to send commands to, whether it is in this process or in another."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from midturn.base import clock
from midturn.base.errors import Closed, StorageError, Unavailable
from midturn.core.types.events import Event
from midturn.protocol.commands import Command, R
from midturn.protocol.dispatcher import Dispatcher

MOVED_SECONDS = 0.02
AWAY_SECONDS = 0.25


class Moved(Unavailable):
    """The session is not where it was looked for. The command can safely go to wherever it is now."""

    def __init__(self, id: str, why: str = "is between two owners. Try again in a moment.") -> None:
        super().__init__(f"Session {id} {why}")


class Ended(Closed):
    """The session was closed on purpose while a viewer followed it. The store has the records that it has not seen."""

    code = "ended"

    def __init__(self, id: str) -> None:
        super().__init__(f"Session {id} has been closed.")


async def pause_after(error: Unavailable) -> None:
    """Wait before trying again: briefly for a session that has moved, and longer for a store that is away."""
    await asyncio.sleep(MOVED_SECONDS if isinstance(error, Moved) else AWAY_SECONDS)


def in_doubt(why: str) -> Unavailable:
    """Return the error for a command of which it is not known whether it arrived."""
    return Unavailable(f"{why}. The command may or may not have taken effect.")


def owner_gone(id: str, command: Command[Any]) -> Unavailable:
    """Return the error for an owner that went after it was given the command, and before it answered."""
    return Moved(id) if command.can_be_sent_again else in_doubt(f"Session {id} has lost its owner")


class LocalTransport:
    """The transport to a session that is open in this process, and may leave it. Then it raises `Moved`."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.session = dispatcher.session
        self.ownership = dispatcher.ownership
        self.used = clock.now()
        self.hand_over = dispatcher.hand_over
        self._dispatcher = dispatcher

    async def execute(self, command: Command[R]) -> R:
        session = self.session
        if session.closed:
            raise Moved(session.id)
        if command.effect != "none":
            self.used = clock.now()
        try:
            return await self._dispatcher.execute(command)
        except (Closed, StorageError):
            if session.closed:
                raise owner_gone(session.id, command) from None
            raise

    async def events(self, after: int | None) -> AsyncGenerator[Event]:
        async with contextlib.aclosing(self._dispatcher.events(after)) as events:
            async for event in events:
                yield event
        if not self.ownership.ended:
            raise Moved(self.session.id)

    async def close(self) -> None:
        await self._dispatcher.close()
