"""Getting records into the store, in order and once each, whatever the store does."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable

from msgspec import Struct

from midturn.base.errors import Conflict, StorageError, Unavailable
from midturn.base.signal import Signal
from midturn.base.threads import in_thread
from midturn.core.journal import codec
from midturn.core.journal.feed import Feed
from midturn.core.types.events import Queued, Record
from midturn.core.types.store import Displaced, Log

GATHER_SECONDS = 0.004
"""A record that nobody waits for yet waits this long for others, so that they share one fsync."""
FIRST_RETRY_SECONDS = 0.05
LONGEST_RETRY_SECONDS = 1.0


class _Unwritten(Struct, frozen=True):
    record: Record
    line: bytes
    refusable: bool


class Troubles(Struct, frozen=True, kw_only=True):
    """Whom the writer tells."""

    refused: Callable[[Queued], None]
    displaced: Callable[[str], None]
    disowned: Callable[[], None]


class Writer:
    """One task, which no stop cancels, writes behind the session and holds viewers back until it has."""

    def __init__(self, log: Log, feed: Feed, troubles: Troubles, *, torn: bool) -> None:
        self.failure: StorageError | None = None
        """Why the latest write that failed did so."""
        self.disowned = False
        """Whether the store has given the session to another owner."""
        self.unstored: set[str] = set()
        """The messages that are neither stored nor refused yet."""
        self._log = log
        self._feed = feed
        self._troubles = troubles
        self._unwritten: list[_Unwritten] = []
        self._torn = torn  # promise: O3 false
        """The stored bytes end in the middle of a line."""
        self._lost = b""
        """What the store had and has lost."""
        self._in_doubt: list[_Unwritten] = []
        """A batch whose append failed, and which may be stored all the same."""
        self._task: asyncio.Task[None] | None = None
        self._awaited = 0
        self._setbacks = 0
        self._hurry = Signal()
        self._progress = Signal()
        self._closed = False

    def add(self, record: Record, line: bytes, *, refusable: bool) -> None:
        if not self._unwritten:
            self._feed.hold_from(record.seq)
        self._unwritten.append(_Unwritten(record, line, refusable))
        if refusable:
            assert isinstance(record, Queued)
            self.unstored.add(record.message.id)
        if not self._task and not self._closed:
            self._task = asyncio.create_task(self._write(), name="midturn: journal")

    def hurry(self, seq: int) -> None:
        """Have the records up to that one written without gathering others."""
        self._awaited = max(self._awaited, seq)
        self._hurry.fire()

    async def flush(self, *, patiently: bool, needed: Callable[[Record], bool]) -> None:
        last = next((item.record.seq for item in reversed(self._unwritten) if needed(item.record)), None)
        if last is None:
            return
        setbacks = self._setbacks

        def written() -> bool:
            return not self._unwritten or self._unwritten[0].record.seq > last

        def hopeless() -> bool:
            return self._setbacks > setbacks and not (patiently and isinstance(self.failure, Unavailable))

        self.hurry(last)
        await self._progress.until(lambda: written() or hopeless() or self._closed)
        if not written():
            raise self.failure or StorageError("The session closed before its journal was written.")

    def close(self) -> None:
        self._closed = True
        self._progress.fire()
        if self._task:
            self._task.cancel()

    async def _write(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while self._unwritten and not self._closed:
            if self._awaited < self._unwritten[0].record.seq:
                await self._hurry.wait(GATHER_SECONDS)
            try:
                await self._attempt()
            except Displaced as error:
                self._start_over(str(error))
            except Conflict as error:
                self.failure = StorageError(f"This process no longer owns the session. {error}")
                self._closed = True
                self.disowned = True
                self._troubles.disowned()
                self._report(self.failure)
            except Exception as error:
                self.failure = _explain(error)
                if not self._refuse_messages():  # if it did, what is left may fit where they did not
                    self._report(self.failure)
                    await self._hurry.wait(pause)
                    pause = min(pause * 2, LONGEST_RETRY_SECONDS)
        self._task = None

    async def _attempt(self) -> None:
        if self._in_doubt and await self._was_stored_anyway():
            return
        batch = self._unwritten[:]
        try:
            await in_thread(self._log.append, b"\n" * self._torn + self._lost + _bytes(batch))
        except (Displaced, Conflict):
            raise
        except Exception:
            self._in_doubt = batch
            with contextlib.suppress(Exception):
                if await self._was_stored_anyway():
                    return
            raise
        self._stored(batch)

    async def _was_stored_anyway(self) -> bool:
        """Find out whether the batch in doubt was stored, and only the answer lost."""
        data = await in_thread(self._log.read)
        batch = self._in_doubt
        self._in_doubt = []
        self._torn = bool(data) and not data.endswith(b"\n")
        if stored := data.endswith(_bytes(batch)):
            self._stored(batch)
        return stored

    def _stored(self, batch: list[_Unwritten]) -> None:
        self._torn = False
        self._lost = b""
        self._unwritten = [item for item in self._unwritten if item.record.seq > batch[-1].record.seq]
        self.unstored = {i.record.message.id for i in self._unwritten if i.refusable and isinstance(i.record, Queued)}
        self._progress.fire()  # first, so that the work which waited goes before those who watch it
        self._feed.hold_from(self._unwritten[0].record.seq if self._unwritten else None)

    def _report(self, failure: StorageError) -> None:
        self._setbacks += 1
        self._progress.fire()
        self._feed.hold_from(self._unwritten[0].record.seq, alarm=str(failure))  # promise: J3

    def _refuse_messages(self) -> bool:
        """Drop the messages that were never acknowledged."""
        refused = [item.record for item in self._unwritten if item.refusable]
        self._unwritten = [item for item in self._unwritten if not item.refusable]
        self.unstored.clear()
        for record in refused:
            assert isinstance(record, Queued)
            self._feed.retract(record)
            self._troubles.refused(record)
        return bool(refused)

    def _start_over(self, why: str) -> None:
        """Have the whole journal written again, from the records in memory."""
        first = self._unwritten[0].record
        self._lost = b"".join(codec.encode(record) for record in self._feed.records if record.seq < first.seq)
        self._torn = False
        self._troubles.displaced(f"{why} It is written again from memory.")


def _bytes(batch: list[_Unwritten]) -> bytes:
    return b"".join(item.line for item in batch)


def _explain(error: Exception) -> StorageError:
    cause = getattr(error, "strerror", None) or error
    if isinstance(error, ConnectionError | TimeoutError | Unavailable):
        return Unavailable(f"The store cannot be reached: {cause}. Work waits, and goes on once it is back.")
    where = f" {error.filename}" if isinstance(error, OSError) and error.filename else ""
    return StorageError(
        f"Cannot write the journal{where}: {cause}. Free some space or fix the disk, then try again. "
        "Nothing that was acknowledged is lost, and the rest waits in memory."
    )
