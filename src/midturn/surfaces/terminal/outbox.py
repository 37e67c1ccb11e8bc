"""The user's messages on their way to the session: in order, with their files attached, and never dropped."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from midturn.core.session.session import Session
from midturn.core.types.messages import Image, When
from midturn.workspace import mentions

if TYPE_CHECKING:
    from midturn.surfaces.terminal.app import Terminal


class Outbox:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._order = anyio.Lock(fast_acquire=True)
        self._preparing: list[anyio.CancelScope] = []

    async def send(self, text: str, when: When, to: Session | None = None) -> None:
        """With no file to read, the session has the message before this first waits."""
        session = to or self._terminal.session
        images: tuple[Image, ...] = ()
        with anyio.CancelScope() as scope:
            self._preparing.append(scope)
            try:
                async with self._order:
                    if "@" in text:
                        whole, images = await mentions.expand(text, Path(session.view().folder))
                    else:
                        whole = text
            finally:
                self._preparing.remove(scope)
        if scope.cancel_called:
            self._terminal.controls.give_back(text)
        else:
            await session.send(whole, when, images=images)

    def cancel(self) -> None:
        """A stop also reaches messages whose files are still being read. They go back to the box."""
        for scope in self._preparing:
            scope.cancel()
