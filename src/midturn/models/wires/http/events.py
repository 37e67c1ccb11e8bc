"""Splitting a stream of server-sent events."""

from __future__ import annotations

from msgspec import Struct

from midturn.models.wires.http.connection import Broken

LARGEST_EVENT = 64 << 20
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Event(Struct, frozen=True):
    name: str
    data: str


class EventSplitter:
    def __init__(self) -> None:
        self._unended_line = bytearray()
        self._after_carriage_return = False
        self._name = b""
        self._data = bytearray()

    def feed(self, piece: bytes) -> list[Event]:
        """Return the events with data that this piece of the stream completes."""
        if self._after_carriage_return:  # a line's end may be split between two pieces
            piece = piece.removeprefix(b"\n")
        self._after_carriage_return = piece.endswith(b"\r")
        lines = piece.splitlines()
        unended = lines.pop() if lines and not piece.endswith((b"\n", b"\r")) else b""
        if lines and self._unended_line:
            lines[0] = bytes(self._unended_line) + lines[0]
            self._unended_line.clear()
        self._unended_line += unended
        events = self._events_in(lines)
        if len(self._data) + len(self._unended_line) > LARGEST_EVENT:
            raise Broken(f"an event is larger than {LARGEST_EVENT >> 20} MB")
        return events

    def _events_in(self, lines: list[bytes]) -> list[Event]:
        events = []
        for line in lines:
            if not line:
                if len(self._data) > 1:
                    events.append(Event(self._name.decode(errors="replace"), self._data[:-1].decode(errors="replace")))
                self._name = b""
                self._data.clear()
                continue
            field, _, value = line.removeprefix(_BYTE_ORDER_MARK).partition(b":")
            if field == b"data":
                self._data += value.removeprefix(b" ") + b"\n"
            elif field == b"event":
                self._name = value.removeprefix(b" ")
        return events


class LineSplitter(EventSplitter):
    """For a stream in which each line is an event."""

    def _events_in(self, lines: list[bytes]) -> list[Event]:
        return [Event("", line.decode(errors="replace")) for line in lines if line]
