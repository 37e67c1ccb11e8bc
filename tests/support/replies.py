"""The pieces of which the test server's replies are scripted. `support.model_server` explains their use."""

import asyncio
import contextlib
import threading
from dataclasses import dataclass, field

PATIENCE = 30
"""Seconds after which a wait fails its test."""


class Flag(threading.Event):
    """A threading event that any event loop can also await: `flag.wait(5)` or `await flag`."""

    def __init__(self):
        super().__init__()
        self._wakers = []

    def set(self):
        super().set()
        for loop, event in list(self._wakers):
            with contextlib.suppress(RuntimeError):  # that loop has closed
                loop.call_soon_threadsafe(event.set)

    async def forever(self):
        """Wait with no time limit."""
        waker = asyncio.get_running_loop(), asyncio.Event()
        self._wakers.append(waker)
        try:
            if not self.is_set():
                await waker[1].wait()
        finally:
            self._wakers.remove(waker)

    def __await__(self):
        return asyncio.wait_for(self.forever(), PATIENCE).__await__()


class Gate:
    """Holds a reply at this point until `open()`, or until the client hangs up."""

    def __init__(self):
        self.reached = Flag()
        self.opened = Flag()

    def open(self):
        self.opened.set()

    def wait(self, timeout=PATIENCE):
        """Block until a reply has come this far. Async tests write `await gate.reached`."""
        assert self.reached.wait(timeout), "no reply reached the gate"


@dataclass
class Think:
    """More thinking. The block stays open, and so unsigned, until something other than a gate follows."""

    text: str


@dataclass
class Sign:
    """Ends the thinking block. `hold` is a gate in the middle of its signature."""

    hold: Gate | None = None


@dataclass
class ToolCall:
    """`arguments` is a dict, or a string to send as it is. `hold` is a gate half-way through them."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None
    hold: Gate | None = None


def call(name, /, **arguments):
    return ToolCall(name, arguments)


class HalfCall(ToolCall):
    """A call of which only the first half of the arguments ever comes."""


@dataclass
class Tokens:
    """The usage to report. `input` is the whole prompt, cached or not."""

    input: int = 100
    output: int = 10
    cache_read: int = 0
    cache_write: int = 0


@dataclass
class Finish:
    """Sends the final event now: `done`, `length`, `refusal`, `pause`, or a reason in the wire's own words."""

    how: str = "done"


@dataclass
class HttpError:
    """Comes instead of a stream. `body` replaces the usual JSON error."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    type: str | None = None
    body: bytes | None = None


@dataclass
class StreamError:
    """An error event after the 200, which ends the stream."""

    message: str = "Overloaded"
    type: str = "overloaded_error"


class Drop:
    """Closes the connection."""


class End:
    """Ends the body in good order, without a final event."""


@dataclass
class Endless:
    """Repeats a piece until the client hangs up. With `every=0`, as fast as the client reads."""

    piece: object = "more "
    every: float = 0.01


@dataclass
class Raw:
    """Bytes for the body. A reply that starts with them has no opening event."""

    data: bytes


class Reply:
    """Pieces in order; a string is text. The final event is added unless a piece has ended the reply."""

    def __init__(self, *pieces):
        self.pieces = pieces
