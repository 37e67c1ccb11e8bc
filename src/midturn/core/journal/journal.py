"""The one way that a session's state changes.

`append` takes effect at once and never waits, so commands act in the order received whatever the disk is doing.
One task, which no stop cancels, writes the records behind it. `flush` waits for that task.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from dataclasses import dataclass

from midturn.core.base.errors import StorageError
from midturn.core.base.signal import Signal
from midturn.core.base.threads import in_thread
from midturn.core.journal import codec
from midturn.core.journal.feed import Feed
from midturn.core.journal.state import State
from midturn.core.journal.store import Log
from midturn.core.types.events import Queued, Record, Withdrawn

GATHER_SECONDS = 0.001
"""A record that nobody waits for yet waits this long for others, so that they share one fsync."""


@dataclass(frozen=True, slots=True)
class _Unwritten:
    record: Record
    line: bytes
    refusable: bool


class Journal:
    def __init__(self, log: Log) -> None:
        """Load and fold what is stored. This blocks."""
        data = log.read()
        records, self.damaged = codec.decode(data)
        self.state = State()
        for record in records:
            self.state.apply(record)
        self.feed = Feed(records)
        self.log = log
        self.changed = Signal()
        self.failure: StorageError | None = None
        """Why the latest write that failed did so."""
        self.unstored: set[str] = set()
        """The messages that are neither on disk nor refused yet."""
        self._unwritten: list[_Unwritten] = []
        self._line_break = b"\n" if data and not data.endswith(b"\n") else b""
        self._writer: asyncio.Task[None] | None = None
        self._written = Signal()
        self._awaited = 0
        self._hurry = Signal()
        self._closed = False
        self.is_new = not data

    def append(self, record: Record, *, refusable: bool = False) -> None:
        """Apply a record and queue it for the disk.

        If the disk fails, records wait in memory until it recovers, except a `refusable` message: that one is
        forgotten, and its sender is told.
        """
        if self._closed:
            return
        record.seq, record.at = self.feed.seq + 1, round(time.time(), 3)
        self._unwritten.append(_Unwritten(record, codec.encode(record), refusable))
        if refusable:
            assert isinstance(record, Queued)
            self.unstored.add(record.message.id)
        if not self._writer:
            self.feed.hold_from(record.seq)
            self._start_writer()
        self.feed.publish(record)
        self.state.apply(record)
        self.changed.fire()

    async def flush(self) -> None:
        """Wait until everything appended so far is on disk, or raise `StorageError`."""
        if not self._unwritten:
            return
        last = self._unwritten[-1].record.seq

        def written() -> bool:
            return not self._unwritten or self._unwritten[0].record.seq > last

        self._awaited = last
        self._hurry.fire()
        if not self._writer and not self._closed:
            self._start_writer()
        await self._written.until(lambda: written() or not self._writer)
        if not written():
            raise self.failure or StorageError("The session closed before its journal was written.")

    async def try_flush(self) -> None:
        """For callers whose own work is done either way. The turn is what reports a failing disk."""
        with contextlib.suppress(StorageError):
            await self.flush()

    async def close(self) -> None:
        self._closed = True
        self.feed.close()
        await in_thread(self.log.close)

    def _start_writer(self) -> None:
        self._writer = asyncio.create_task(self._write(), name="midturn: journal")

    async def _write(self) -> None:
        try:
            while self._unwritten:
                if self._awaited < self._unwritten[0].record.seq:
                    await self._hurry.wait(GATHER_SECONDS)
                batch = self._unwritten[:]
                try:
                    await in_thread(self.log.append, b"".join([self._line_break, *(item.line for item in batch)]))
                except Exception as error:
                    self.failure = _explain(error)
                    if not self._refuse_messages():
                        return
                else:
                    self._line_break = b""
                    del self._unwritten[: len(batch)]
                    self.unstored -= {i.record.message.id for i in batch if isinstance(i.record, Queued)}
                self._written.fire()  # first, so that the work which waited goes before those who watch it
                self.feed.hold_from(self._unwritten[0].record.seq if self._unwritten else None)
        finally:
            self._writer = None
            self.feed.hold_from(None)
            self._written.fire()

    def _refuse_messages(self) -> bool:
        """Drop the messages that were never acknowledged. What is left may fit where they did not."""
        refused = [item.record for item in self._unwritten if item.refusable]
        self._unwritten = [item for item in self._unwritten if not item.refusable]
        for record in refused:
            assert isinstance(record, Queued)
            self.state.pending.pop(record.message.id, None)
            self.state.settled.pop(record.message.id, None)
            self.feed.retract(record, instead=Withdrawn(id=record.message.id))
        self.unstored.clear()
        self.changed.fire()
        return bool(refused)


def _explain(error: Exception) -> StorageError:
    where = f" {error.filename}" if isinstance(error, OSError) and error.filename else ""
    cause = getattr(error, "strerror", None) or error
    return StorageError(
        f"Cannot write the journal{where}: {cause}. Free some space or fix the disk, then try again. "
        "Nothing that was acknowledged is lost."
    )
