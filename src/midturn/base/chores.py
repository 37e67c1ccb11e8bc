"""Small blocking work that nobody waits for. All that is due together shares one timer and one thread.

A task, a timer and a trip to a thread for each piece would cost several times what a short write does.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable
from itertools import zip_longest

from msgspec import Struct

from midturn.base import threads

BEAT_SECONDS = 0.125
"""A chore is brought forward to a multiple of this."""


class Chore(Struct, frozen=True):
    """Both are called on the event loop."""

    prepare: Callable[[], Callable[[], None] | None]
    """Returns the blocking work, if there is still any to do."""
    after: Callable[[Exception | None], None]
    """Hears that it is over, and of any error."""


class _Beat:
    def __init__(self) -> None:
        self.chores: list[Chore] = []

    def run(self, key: tuple[int, int]) -> None:
        del _beats[key]
        works = [chore.prepare() for chore in self.chores]
        errors: list[Exception | None] = []

        def work() -> None:
            errors.extend(map(_error_of, works))

        def report() -> None:
            for chore, error in zip_longest(self.chores, errors):
                chore.after(error)

        if any(works):
            threads.start(work, then=report)
        else:
            report()


_beats = weakref.WeakValueDictionary[tuple[int, int], _Beat]()
"""By loop and number. Only its timer keeps a beat, so it goes with a loop that closes."""


def do_within(seconds: float, chore: Chore) -> None:
    loop = asyncio.get_running_loop()
    number = int((loop.time() + seconds) / BEAT_SECONDS)
    key = id(loop), number
    if not (beat := _beats.get(key)):
        beat = _beats[key] = _Beat()
        loop.call_at(number * BEAT_SECONDS, beat.run, key)
    beat.chores.append(chore)


def _error_of(work: Callable[[], None] | None) -> Exception | None:
    try:
        if work:
            work()
    except Exception as error:
        return error
    return None
