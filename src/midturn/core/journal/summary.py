"""What a list of sessions says of one: its title, and how it stands.

How it stands is read from the fold in `state.py`. Folding a long journal whole would make a list slow. The fold
tolerates any record being missing, so it is given only those that bear on the answer, and no other line is decoded.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from mmap import mmap
from typing import Any, Literal

from midturn.base import patterns
from midturn.core.journal import codec
from midturn.core.journal.state import State
from midturn.core.types import events as e
from midturn.core.types.messages import TurnResult
from midturn.core.types.store import as_title

ListedState = Literal["idle", "working", "approval", "failed"]


def listed_state(state: State, *, live: bool) -> ListedState:
    """Say how a session stands. `live` is whether it has an owner."""
    if state.approval if live else state.lasting_approval:
        return "approval"
    if state.suspended:  # any node takes a session up, but only its parent takes up a subagent, and may never
        return "idle" if state.created.parent and not live else "working"
    if state.open_turn:
        return "working" if live else "failed"
    return "failed" if state.result.reason == "error" else "idle"


class Summary:
    """A journal's header, title and state. Raises `SetupError` if the journal is of a newer format."""

    def __init__(self, id: str, journal: bytes | mmap, *, live: bool) -> None:
        self._live = live
        self._state = State(id)
        self._name = ""
        self._turn_at = 0.0
        self._asked_at = 0.0
        first_records, _ = codec.decode(line_at(journal, 0))  # unlike `_decode`, this refuses a newer format
        self._fold(record for record in first_records if isinstance(record, e.Created))
        self._first_words: dict[str, str] = {}
        """The start of each message that may turn out to be the first, by its id."""
        self._has_begun = False
        self._find_first_words(journal)
        tail = _start_of_tail(journal)
        for start in self._outlasting_turns(journal, tail):
            self._fold(_decode(journal, start))
        self._fold(_RELEVANT.records_in(journal, tail))

    @property
    def header(self) -> e.Created:
        return self._state.created

    @property
    def title(self) -> str:
        """The name that the session was given, or else the start of its first message that was not withdrawn."""
        return self._name or next(iter(self._first_words.values()), "")

    @property
    def state(self) -> ListedState:
        return listed_state(self._state, live=self._live)

    @property
    def result(self) -> TurnResult[Any]:
        """The result of the latest turn that has ended."""
        return self._state.result

    @property
    def since(self) -> float:
        """When its open approval was asked, or else when its latest turn began or ended."""
        return self._asked_at if self._state.approval else self._turn_at or self.header.at

    def add(self, lines: bytes) -> None:
        """Account for what has been appended to the journal."""
        self._find_first_words(lines)
        self._fold(_RELEVANT.records_in(lines))

    def _find_first_words(self, data: bytes | mmap) -> None:
        """Follow the messages that a person wrote, until one is delivered. A hook may turn one away for its secret."""
        records = _ON_MESSAGES.records_in(data)
        while not self._has_begun and (record := next(records, None)):
            if isinstance(record, e.Withdrawn):
                self._first_words.pop(record.id, None)
            elif isinstance(record, e.Queued | e.Edited | e.Delivered):
                messages = record.messages if isinstance(record, e.Delivered) else [record.message]
                words = {each.id: as_title(each.typed or each.text) for each in messages if each.source == "user"}
                self._has_begun = isinstance(record, e.Delivered) and bool(words)
                if self._has_begun:
                    self._first_words.clear()
                self._first_words.update(words)

    def _fold(self, records: Iterable[e.Record]) -> None:
        for record in records:
            self._state.apply(record)
            if isinstance(record, e.Renamed):
                self._name = record.title
            elif isinstance(record, e.TurnStarted | e.TurnEnded):
                self._turn_at = record.at
            elif isinstance(record, e.ApprovalAsked):
                self._asked_at = record.at

    def _outlasting_turns(self, journal: bytes | mmap, end: int) -> list[int]:
        """Find what still counts from before `end`: the latest name, and the approval of a job that runs on."""
        starts = [_last(e.Renamed, journal, 0, end)]
        asked = _last(e.ApprovalAsked, journal, 0, end)
        if asked and not _last(e.ApprovalSettled, journal, asked, end):
            starts.append(asked)
            while end := _last(e.Opened, journal, asked, end) or 0:
                starts.append(end)
        return sorted(start for start in starts if start is not None)


class _Filter:
    """Picks the records of some kinds out of a journal."""

    def __init__(self, *kinds: type[e.Record]) -> None:
        beginning = b"(?:%b)" % b"|".join(re.escape(_beginning(kind)) for kind in kinds)
        self._here = patterns.lazy(beginning)
        self._after_a_break = patterns.lazy(rb"\n" + beginning)  # `^` would be tried at every byte

    def records_in(self, data: bytes | mmap, start: int = 0) -> Iterator[e.Record]:
        if self._here.match(data, start):
            yield from _decode(data, start)
        for found in self._after_a_break.finditer(data, start):
            yield from _decode(data, found.start() + 1)


@functools.cache
def _beginning(kind: type[e.Record]) -> bytes:
    """Return what every line of that kind begins with."""
    return b'{"type":"%b"' % e.snake_case(kind.__name__).encode()


_ON_MESSAGES = _Filter(e.Queued, e.Edited, e.Withdrawn, e.Delivered)
_RELEVANT = _Filter(
    e.Created,
    e.Opened,
    e.Suspended,
    e.Renamed,
    e.TurnStarted,
    e.Delivered,
    e.TurnEnded,
    e.ApprovalAsked,
    e.ApprovalSettled,
)
"""The kinds that change a summary. A property test holds it to the whole fold."""


def _start_of_tail(journal: bytes | mmap) -> int:
    """Return where the latest turn's end is recorded. If a crash has torn that line, the one before counts."""
    end = len(journal)
    while start := _last(e.TurnEnded, journal, 0, end):
        if any(isinstance(record, e.TurnEnded) for record in _decode(journal, start)):
            return start
        end = start
    return 0


def _last(kind: type[e.Record], data: bytes | mmap, start: int, end: int) -> int | None:
    """Return where the last line of that kind begins, of those between `start` and `end`."""
    line_break = data.rfind(b"\n" + _beginning(kind), start, end)
    return None if line_break < 0 else line_break + 1


def line_at(data: bytes | mmap, start: int) -> bytes:
    """Return the line that begins there, without its line break."""
    end = data.find(b"\n", start)
    return data[start:] if end < 0 else data[start:end]


def _decode(data: bytes | mmap, start: int) -> list[e.Record]:
    return codec.decode_line(line_at(data, start))
