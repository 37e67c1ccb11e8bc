"""The one way that a session's state changes.

`append` takes effect at once and never waits, so commands act in the order received whatever the store is doing.
The writer follows behind, and `flush` waits for it.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from midturn.base.errors import StorageError
from midturn.base.secrets import Secrets
from midturn.base.signal import Signal
from midturn.base.threads import in_thread
from midturn.core.journal import codec
from midturn.core.journal.drafts import Drafts, unrecorded_reply
from midturn.core.journal.feed import Feed
from midturn.core.journal.state import State
from midturn.core.journal.writer import Troubles, Writer
from midturn.core.types.events import (
    AnswerDelta,
    Event,
    OutputDelta,
    Record,
    Replied,
    TextDelta,
    ThinkingDelta,
    Warned,
    Withdrawn,
)
from midturn.core.types.observer import Observer
from midturn.core.types.store import Log, SideFile

_NOT_MASKED = (Replied, TextDelta, ThinkingDelta, AnswerDelta, OutputDelta)
"""The model's own words, which may be signed, and output, which was masked as a stream."""


class Listener(Protocol):
    """The one way from the journal back up to its session. `Runtime` is that listener."""

    def on_record(self, record: Record) -> None:
        """React to a record that is in the state, and not stored yet. It may append more."""

    def on_disowned(self) -> None:
        """React to the store's giving the session to another owner."""


class Journal:
    def __init__(self, id: str, log: Log) -> None:
        """Load and fold what is stored. This blocks."""
        data = log.read()
        records, self.damaged = codec.load(data)
        self.is_new = not data
        self.log = log
        self.outputs: Path | None = getattr(log, "outputs", None)
        """A folder for outputs too long for the journal, if the store has one."""
        self._draft_file: SideFile | None = getattr(log, "draft", None)
        self.drafts = Drafts(self._draft_file)
        self.unrecorded = unrecorded_reply(self._draft_file, records) if self._draft_file else None
        """The reply in the middle of which the last owner died."""
        self.state = State(id, records)
        self.feed = Feed(records)
        self.secrets = Secrets()
        """What is kept out of it."""
        self.changed = Signal()
        self.observer = Observer()
        self.warnings: list[str] = []
        self.listener: Listener | None = None
        troubles = Troubles(
            refused=lambda queued: self.append(Withdrawn(id=queued.message.id, refused=True)),
            displaced=self.warn,
            disowned=self._tell_of_disowning,
        )
        self.writer = Writer(log, self.feed, troubles, torn=bool(data) and not data.endswith(b"\n"))
        self._closed = False

    def append(self, record: Record, *, refusable: bool = False) -> None:
        """Apply a record and queue it for the store.

        If the store fails, records wait in memory until it recovers, except a `refusable` message: that one is
        forgotten, and its sender is told.
        """
        if self._closed:
            return
        self._mask(record)  # promise: A2
        record.seq = self.feed.seq + 1
        record.at = round(time.time(), 3)
        self.writer.add(record, codec.encode(record), refusable=refusable)
        self.feed.publish(record)
        self.state.apply(record)
        self.observer.recorded(record)
        self.changed.fire()
        if self.listener:
            self.listener.on_record(record)

    def publish(self, event: Event) -> None:
        """Tell viewers something that is not kept."""
        self._mask(event)
        self.feed.publish(event)

    def _mask(self, event: Event) -> None:
        """Take the secrets out. The history is made of records, so this stands before the model too."""
        if not isinstance(event, _NOT_MASKED):
            for name, value in self.secrets.changes_to(event).items():
                setattr(event, name, value)

    def warn(self, text: str, *, once: bool = True) -> None:
        """Tell the user. A warning given `once` stays in the view, for viewers who come later."""
        text = self.secrets.mask(text)
        if text not in self.warnings:
            self.warnings += [text] if once else []
            self.publish(Warned(text=text))

    async def flush(self, *, patiently: bool = False, needed: Callable[[Record], bool] = lambda _: True) -> None:
        """Wait until the records so far are stored, up to the last `needed` one, or raise `StorageError`.

        `patiently` outlasts an outage.
        """
        await self.writer.flush(patiently=patiently, needed=needed)

    async def try_flush(self) -> None:
        """Flush, for a caller whose own work is done either way. The turn is what reports a failing store."""
        with contextlib.suppress(StorageError):
            await self.flush()

    def _tell_of_disowning(self) -> None:
        if self.listener:
            self.listener.on_disowned()

    async def close(self) -> None:
        self._closed = True
        self.writer.close()
        self.drafts.end()
        self.feed.close()
        await in_thread(self._let_go, all_stored=self.feed.visible == self.feed.seq)

    def _let_go(self, *, all_stored: bool) -> None:
        if self._draft_file and all_stored:
            with contextlib.suppress(OSError):
                self._draft_file.remove()
        self.log.close()
