"""Blocking work runs on daemon threads, so that one which never returns cannot hold up exit."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import anyio

P = ParamSpec("P")
T = TypeVar("T")

THREAD_NAME = "midturn-worker"


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` on a thread. Cancelling ends the wait at once, and the thread's result is dropped."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    return await _start(lambda: function(*args, **kwargs))


async def in_thread_to_the_end(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` on a thread and, once it has begun, wait for it even when cancelled."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    with anyio.CancelScope(shield=True):
        value = await _start(lambda: function(*args, **kwargs))
    return value


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, be it sync or async, without blocking the event loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    value = await in_thread_to_the_end(function, *args, **kwargs)
    return await value if inspect.isawaitable(value) else value


async def _start(work: Callable[[], T]) -> T:
    loop = asyncio.get_running_loop()
    finished = asyncio.Event()
    values: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            values.append(work())
        except BaseException as error:
            errors.append(error)
        with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            loop.call_soon_threadsafe(finished.set)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name=THREAD_NAME, daemon=True).start()
    await finished.wait()
    if errors:
        raise errors.pop()
    return values.pop()
