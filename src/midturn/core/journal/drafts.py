"""Keeping the text of a reply while it streams, so that a crash costs only its last moments.

A record would hold viewers back until it is durable, so the text goes into the log's side file, if it has one. Its
first line says which reply it is of, and each further line is a JSON string with more of the text.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from midturn.base import chores
from midturn.base.chores import Chore
from midturn.core.types.events import CallStarted, Delivered, Opened, Record, Replied, TurnEnded
from midturn.core.types.messages import Text, Usage
from midturn.core.types.model import Draft
from midturn.core.types.store import SideFile

SAVE_SECONDS = 0.5

_LATER_THAN_A_REPLY = (Replied, CallStarted, Delivered, TurnEnded, Opened)
"""Any of them shows that a reply is over, even if its own record is damaged."""


class _Heading(msgspec.Struct, frozen=True):
    """The first line of a draft. It names the reply by the last record before its request."""

    seq: int
    at: float
    model: str


class _Streaming(msgspec.Struct):
    heading: _Heading
    draft: Draft
    saved: str = ""


class Drafts:
    """Saves the reply that is streaming, as a chore that nothing waits for. One save is under way at a time."""

    def __init__(self, file: SideFile | None) -> None:
        self._file = file
        self._reply: _Streaming | None = None
        self._grown = False
        self._is_saving = False
        """Whether a save is scheduled or running."""

    def begin(self, draft: Draft, model: str, after: Record) -> None:
        self._reply = _Streaming(_Heading(after.seq, after.at, model), draft)

    def note_text(self) -> None:
        """Have the reply's new text saved soon."""
        self._grown = True
        if self._file and not self._is_saving:
            self._is_saving = True
            chores.do_within(SAVE_SECONDS, Chore(self._prepare_save, self._after_save))

    def end(self) -> None:
        """Save no more of it. The file stays, since the reply's record is not stored yet."""
        self._reply = None
        self._grown = False

    def _prepare_save(self) -> Callable[[], None] | None:
        reply = self._reply
        if not (self._file and reply and self._grown):
            return None
        self._grown = False
        saved = reply.saved
        text = reply.saved = reply.draft.so_far("text")
        if saved and text.startswith(saved):
            return partial(self._file.append, _line(text[len(saved) :]))
        return partial(self._file.write, _line(reply.heading) + _line(text))  # it is new, or some was taken back

    def _after_save(self, error: Exception | None) -> None:
        if error and self._reply:
            self._reply.saved = ""  # the file may end in half a line, so the next attempt starts over
            self._grown = True
        self._is_saving = False
        if self._grown and self._reply:
            self.note_text()


def _line(value: _Heading | str) -> bytes:
    return msgspec.json.encode(value) + b"\n"


def unrecorded_reply(file: SideFile, records: Sequence[Record]) -> Replied | None:
    """Return the record of the reply that was streaming when these records ended, if the file has it. This blocks."""
    try:
        first, *lines = file.read().split(b"\n")
        heading = msgspec.json.decode(first, type=_Heading)
    except (OSError, ValueError):
        return None
    pieces = []
    with contextlib.suppress(ValueError):
        for line in lines:
            pieces.append(msgspec.json.decode(line, type=str))
    text = "".join(pieces)
    if not text.strip() or not _awaits_reply(records, heading):
        return None
    return Replied(parts=(Text(text),), model=heading.model, usage=Usage(), cut="error")


def _awaits_reply(records: Sequence[Record], heading: _Heading) -> bool:
    for record in reversed(records):
        if (record.seq, record.at) == (heading.seq, heading.at):
            return True
        if isinstance(record, _LATER_THAN_A_REPLY):
            return False
    return False
