"""Blocking work runs on daemon threads, so that one which never returns cannot hold up exit."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar

import anyio

from midturn.base.signal import wake

P = ParamSpec("P")
T = TypeVar("T")
Async = TypeVar("Async", bound=Callable[..., Awaitable[Any]])

THREAD_NAME = "midturn-worker"
IDLE_SECONDS = 5


_Inbox = queue.SimpleQueue[Callable[[], None]]


class _Workers:
    """A pool with a thread for each piece of work, since any piece may block for ever, and one spare thread.

    Starting a thread means waiting until it runs, which is long on a busy machine. So the last idle worker starts
    the next spare when it takes work, and the event loop seldom has to. The pools of asyncio and anyio would not do:
    their threads are joined at exit.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._idle: list[_Inbox] = []
        """The latest to come free is last, and is the next to get work. So those that a crowd has left can end."""
        self._lock = threading.Lock()

    @property
    def idle(self) -> int:
        return len(self._idle)

    def submit(self, work: Callable[[], None]) -> None:
        with self._lock:
            (self._idle.pop() if self._idle else self._start()).put(work)

    def _start(self) -> _Inbox:
        inbox = _Inbox()
        threading.Thread(target=self._serve, args=(inbox,), name=THREAD_NAME, daemon=True).start()
        return inbox

    def _serve(self, inbox: _Inbox) -> None:
        while work := self._next(inbox):
            if not self._idle:
                with contextlib.suppress(RuntimeError):  # there are no more to be had, or the interpreter is ending
                    self._idle.append(self._start())
            work()
            del work
            self._idle.append(inbox)

    def _next(self, inbox: _Inbox) -> Callable[[], None] | None:
        """Wait for work. Returns None if none came for `IDLE_SECONDS`, and the thread should end."""
        while True:
            with contextlib.suppress(queue.Empty):
                return inbox.get(timeout=IDLE_SECONDS)
            with self._lock:
                if inbox in self._idle:  # or else it has just been given work
                    self._idle.remove(inbox)
                    return None


workers = _Workers()
os.register_at_fork(after_in_child=workers.reset)

_running: set[asyncio.Future[None]] = set()
"""The ends of the work that threads have."""


def is_awaited_on(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether that loop is waiting for a thread."""
    return any(end.get_loop() is loop and not end.done() for end in _running.copy())  # threads change it


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` on a thread. Cancelling ends the wait at once, and the thread's result is dropped."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    return await _result_of(lambda: function(*args, **kwargs))


async def in_thread_to_the_end(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` on a thread and, once it has begun, wait for it even when cancelled."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    with anyio.CancelScope(shield=True):
        value = await _result_of(lambda: function(*args, **kwargs))
    return value


def start(work: Callable[[], None]) -> asyncio.Future[None]:
    """Run `work`, which must not raise, on a thread. Returns its end, and cancelling that leaves the work running."""
    loop = asyncio.get_running_loop()
    end: asyncio.Future[None] = loop.create_future()

    def run() -> None:
        work()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(wake, end)
        _running.discard(end)

    _running.add(end)
    try:
        workers.submit(run)
    except RuntimeError:  # there is no thread to be had
        _running.discard(end)
        raise
    return end


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, be it sync or async, without blocking the event loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    value = await in_thread_to_the_end(function, *args, **kwargs)
    return await value if inspect.isawaitable(value) else value


def cooperative(function: Async) -> Async:
    """Mark an async function of our own that ends when it is cancelled. As a hook, it then needs no task of its own."""
    vars(function)["is_cooperative"] = True
    return function


def is_cooperative(function: Callable[..., Any]) -> bool:
    return getattr(function, "is_cooperative", False) is True


async def _result_of(work: Callable[[], T]) -> T:
    values: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            values.append(work())
        except BaseException as error:
            errors.append(error)

    await start(partial(contextvars.copy_context().run, run))
    if errors:
        raise errors.pop()
    return values.pop()
