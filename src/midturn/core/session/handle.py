"""A session for threads other than its own."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from midturn.core.base.errors import Closed
from midturn.core.session.session import Session
from midturn.core.types.events import Event

if TYPE_CHECKING:
    from midturn.core.types.view import View

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[Concatenate[Session, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Handle, P], T]:
    def blocking(self: Handle, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._on_loop(lambda: method(self._session, *args, **kwargs))

    blocking.__name__, blocking.__doc__ = method.__name__, method.__doc__
    return blocking


class Handle:
    """Each method does what the session's method of that name does, and blocks until it is done."""

    def __init__(self, session: Session) -> None:
        self.id = session.id
        self._session = session
        self._loop = session._runtime.loop

    send = _blocking(Session.send)
    steer = _blocking(Session.steer)
    follow_up = _blocking(Session.follow_up)
    run = _blocking(Session.run)
    edit = _blocking(Session.edit)
    withdraw = _blocking(Session.withdraw)
    wait = _blocking(Session.wait)
    stop = _blocking(Session.stop)
    pause = _blocking(Session.pause)
    resume = _blocking(Session.resume)
    answer = _blocking(Session.answer)
    ask = _blocking(Session.ask)
    kill = _blocking(Session.kill)
    close = _blocking(Session.close)

    def view(self) -> View:
        async def look() -> View:
            return self._session.view()

        return self._on_loop(look)

    def events(self, after: int | None = None) -> Iterator[Event]:
        events = self._session.events(after)

        async def next_event() -> Event | None:
            return await anext(events, None)

        def follow() -> Iterator[Event]:
            try:
                while event := self._on_loop(next_event):
                    yield event
            except Closed:
                return

        return follow()

    def _on_loop(self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if asyncio._get_running_loop() is self._loop:
            raise RuntimeError("A handle would block its own event loop here. Await the session's method instead.")
        if not self._loop.is_running():
            raise Closed(f"Session {self.id} is closed. Reopen it to go on.")
        return asyncio.run_coroutine_threadsafe(start(), self._loop).result()
