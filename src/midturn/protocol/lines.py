"""The transport of JSON lines, at the session's end. Standard input and the socket both speak it."""

from __future__ import annotations

import codecs
import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import anyio
import anyio.abc
import msgspec

from midturn.base.errors import Invalid, MidturnError, TooLarge, describe
from midturn.core.types.events import Event
from midturn.protocol import commands
from midturn.protocol.local_view import DELTAS
from midturn.protocol.transport import Transport

if TYPE_CHECKING:
    from midturn.protocol.gauge import Gauge

TOO_LONG = f"A line of input may be at most {commands.MAX_BYTES >> 20} MB."
CHUNK_BYTES = 64 << 10
_KEPT_BYTES = 256 << 10


class Refused(NamedTuple):
    """A line that is too large. Only its two ends are kept, in which to find how its sender knows it."""

    why: str
    start: bytes
    end: bytes

    def label(self, name: str) -> object:
        from midturn.protocol.gauge import label_in_ends

        return label_in_ends(self.start, self.end, name)


class Watch(msgspec.Struct, tag="watch", forbid_unknown_fields=True):
    """Asks for events on this connection: from now, after a `seq`, or from the `last` so many records."""

    after: int | None = None
    last: Annotated[int, msgspec.Meta(gt=0)] | None = None
    deltas: bool = True


class LineServer:
    """Serves one connection. Its events are relayed in `tasks`, until the session closes or `unwatch` is called."""

    def __init__(
        self,
        session: Transport,
        write: Callable[[bytes], Awaitable[None]],
        tasks: anyio.abc.TaskGroup,
        attach: Callable[[bool], None] = lambda shows: None,
    ) -> None:
        """`write` must take its bytes at once, and only then wait for a reader that is behind.

        `attach` is called if the client wants the session kept open, with whether it shows it to somebody.
        """
        self.closed = anyio.Event()
        """Set once the session's last event has been relayed."""
        self._attach = attach
        self._session = session
        self._write = write
        self._tasks = tasks
        self._watching = anyio.CancelScope()

    async def serve(self, lines: AsyncIterable[bytes | Refused]) -> None:
        """Answer each line that `json_lines` gives. Returns once all have been answered."""
        async with anyio.create_task_group() as answering:  # a slow stop must not hold up the commands behind it
            async for line in lines:
                if isinstance(line, Refused) or not line.isspace():
                    answering.start_soon(self._answer, line)
                await anyio.lowlevel.checkpoint()  # the command takes effect now, and a flood starves nothing

    def watch(self, after: int | None, *, deltas: bool = True) -> None:
        """Relay the events after that `seq`, in place of any that were being relayed."""
        self.unwatch()
        self._watching = anyio.CancelScope()
        self._tasks.start_soon(self._relay, self._session.events(after), deltas, self._watching)

    def unwatch(self) -> None:
        self._watching.cancel()

    async def send(self, value: object) -> None:
        await self._write(_line(value))

    async def _answer(self, line: bytes | Refused) -> None:
        ref = None
        try:
            if isinstance(line, Refused):
                ref = line.label("ref")
                raise TooLarge(line.why)
            fields = fields_of(line)
            ref = fields.pop("ref", None)
            answer = await self._receipt(fields, ref)
        except MidturnError as error:
            answer = _line({"type": "error", "ref": ref, "code": error.code, "message": str(error)})
        await self._write(answer)

    async def _receipt(self, fields: dict[str, Any], ref: object) -> bytes:
        """Carry out a command, and return the line that answers it."""
        envelope = {"type": "receipt", "ref": ref, "command": fields.get("type")}
        if fields.get("type") == "watch":
            await self._start_watching(fields)
            return _line(envelope)
        if fields.get("type") == "attach":
            self._attach(fields.get("shows") is not False)
            commands.parse({"type": "send", "text": ""})  # the first takes a millisecond, which no message should wait
            return _line(envelope)
        command = commands.parse(fields)
        receipt = await self._session.execute(command)
        try:
            return _line(envelope | msgspec.structs.asdict(receipt))
        except (TypeError, ValueError) as error:
            raise MidturnError(f"The receipt of the {command.name} command is not JSON: {describe(error)}") from None

    async def _start_watching(self, fields: dict[str, Any]) -> None:
        try:
            watch = msgspec.convert(fields, Watch)
        except msgspec.ValidationError as error:
            raise Invalid(f"Bad watch command: {error}. It takes after, last or deltas.") from None
        after = watch.after
        if watch.last:
            recent = (await self._session.execute(commands.Transcript(last=watch.last))).records
            after = recent[0].seq - 1 if recent else after
        self.watch(after, deltas=watch.deltas)

    async def _relay(self, events: AsyncGenerator[Event], deltas: bool, scope: anyio.CancelScope) -> None:
        with scope:
            async with contextlib.aclosing(events):
                async for event in events:
                    if deltas or not isinstance(event, DELTAS):
                        await self.send(event)
            self.closed.set()


async def json_lines(chunks: AsyncIterable[bytes], *, of_commands: bool = True) -> AsyncIterator[bytes | Refused]:
    """Split a stream into lines, each with its line break. They are measured as they come."""
    line = _GrowingLine(of_commands)
    async for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line.add(end + b"\n")
            yield line.take()
            line = _GrowingLine(of_commands)
        line.add(rest)
    if last := line.take():
        yield last


class _GrowingLine:
    """A line as its pieces arrive. Once it is too large, only its two ends are kept."""

    def __init__(self, of_command: bool) -> None:
        self._of_command = of_command
        self._held = bytearray()
        self._gauge: Gauge | None = None
        self._refused: Refused | None = None

    def add(self, piece: bytes) -> None:
        if self._refused:
            self._refused = self._refused._replace(end=(self._refused.end + piece)[-_KEPT_BYTES:])
            return
        self._held += piece
        try:
            self._measure()
        except TooLarge as error:
            self._refused = Refused(str(error), bytes(self._held[:_KEPT_BYTES]), bytes(self._held[-_KEPT_BYTES:]))
            self._held.clear()

    def take(self) -> bytes | Refused:
        line = self._refused or bytes(self._held).removeprefix(codecs.BOM_UTF8)
        self._held.clear()
        return line

    def _measure(self) -> None:
        if len(self._held) > commands.MAX_BYTES:
            raise TooLarge(TOO_LONG)
        if len(self._held) > commands.DEFAULT_LIMIT:
            from midturn.protocol.gauge import Gauge

            self._gauge = self._gauge or Gauge(of_command=self._of_command)
            self._gauge.scan(self._held)


def fields_of(line: bytes) -> dict[str, Any]:
    """Decode one command's JSON, or raise `Invalid`."""
    try:
        return msgspec.json.decode(line, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        example = '{"type": "send", "text": "hello"}'
        raise Invalid(f"{error}. A command is one JSON object on one line, such as {example}.") from None


def _line(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"
