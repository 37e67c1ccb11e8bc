"""Running a surface as the whole process: its event loop, its signals, and an exit that nothing can hold up."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from midturn.surfaces import signals

T = TypeVar("T")

YOUNG_OBJECTS = 10_000
"""How many new objects start a collection. At Python's 700, most are timers and futures that are about to go anyway."""
COLLECT_SECONDS = 1.0

_leftovers: list[asyncio.Task[Any]] = []


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine. `asyncio.run` would wait for ever for work that a session has abandoned."""
    logging.getLogger("midturn").setLevel(logging.ERROR)  # warnings reach the user as events
    logging.getLogger("midturn.tools").addHandler(logging.NullHandler())  # and a tool's crash as its result
    gc.set_threshold(YOUNG_OBJECTS)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        return loop.run_until_complete(main)
    finally:
        _leftovers.extend(asyncio.all_tasks(loop))


async def collect_only_when_free() -> None:
    """Let the garbage collector run only for a moment now and then, giving way to a busy event loop.

    It would otherwise run just when much is in flight, and so hold up a crowd of commands to look at what is about to
    go anyway. That would age too, and set off a search of all sessions.
    """
    from midturn.base.pace import Traffic

    try:
        while True:
            gc.disable()
            await Traffic.here().give_way(COLLECT_SECONDS)
            gc.enable()
            await asyncio.sleep(0)
    finally:
        gc.enable()


def leave(status: int) -> None:
    """Exit now if a normal exit might not: it joins threads and closes coroutines, abandoned ones too."""
    if _leftovers or any(not t.daemon and t is not threading.main_thread() for t in threading.enumerate()):
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError):
                stream.flush()
        os._exit(status)


@contextlib.contextmanager
def on_signals(handle: Callable[[signal.Signals], object]) -> Iterator[None]:
    """Call `handle` on the event loop for SIGINT, SIGTERM and SIGHUP. A SIGHUP that `nohup` has muted stays so."""
    loop = asyncio.get_running_loop()
    numbers = signals.ending()
    for number in numbers:
        loop.add_signal_handler(number, handle, number)
    try:
        yield
    finally:
        for number in numbers:
            loop.remove_signal_handler(number)
