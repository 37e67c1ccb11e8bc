"""Small blocking work that nobody waits for. All that is due together shares one timer and one thread.

A task, a timer and a trip to a thread for each piece would cost several times what a short write does.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable, Sequence

from msgspec import Struct

from midturn.base import threads

BEAT_SECONDS = 0.125
"""A chore is brought forward to a multiple of this."""

_Key = tuple[asyncio.AbstractEventLoop, int]
"""A beat's loop and its number."""


class Chore(Struct, frozen=True):
    """Both are called on the event loop."""

    prepare: Callable[[], Callable[[], None] | None]
    """Returns the blocking work, if there is still any to do."""
    after: Callable[[Exception | None], None]
    """Hears that it is over, and of any error."""


class _Beat:
    def __init__(self) -> None:
        self.chores: list[Chore] = []

    def run(self, key: _Key) -> None:
        del _beats[key]
        works = [chore.prepare() for chore in self.chores]
        if not any(works):
            self._report([None] * len(works))
            return
        errors: list[Exception | None] = []
        try:
            end = threads.start(lambda: errors.extend(map(_error_of, works)))
        except RuntimeError as error:
            self._report([error] * len(works))
        else:
            end.add_done_callback(lambda _: self._report(errors))

    def _report(self, errors: Sequence[Exception | None]) -> None:
        for chore, error in zip(self.chores, errors, strict=True):
            chore.after(error)


_beats = weakref.WeakValueDictionary[_Key, _Beat]()
"""Only its timer keeps a beat, so it goes with a loop that closes."""


def do_within(seconds: float, chore: Chore) -> None:
    loop = asyncio.get_running_loop()
    number = int((loop.time() + seconds) / BEAT_SECONDS)
    key = loop, number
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
