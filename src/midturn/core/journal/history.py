"""The conversation as the model sees it. It is valid for a request after any record, with any record missing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from midturn.core.journal import notes
from midturn.core.types.events import Checkpointed, Rewound
from midturn.core.types.messages import Call, Entry, Message, Part, Prompt, Result, Step, calls_in

CHARS_PER_TOKEN = 4
IMAGE_TOKENS = 1500


@dataclass(frozen=True, slots=True)
class Point:
    """A user's message, and the history just before it: `entries[:length]`."""

    message: Message
    turn: int
    entries: list[Entry]
    length: int


@dataclass(frozen=True, slots=True)
class Undone:
    """What a rewind set aside."""

    record: Rewound
    entries: list[Entry]
    points: list[Point]
    checkpoints: dict[int, Checkpointed]


class History:
    def __init__(self) -> None:
        # A break starts a new list and leaves the old one alone, so a Point needs no copy.
        self.entries: list[Entry] = []
        self.signed_from = 0
        self.points: list[Point] = []
        self.checkpoints: dict[int, Checkpointed] = {}
        self.undone: list[Undone] = []
        self.call_ids: set[str] = set()
        self._open: dict[str, tuple[int, int]] = {}
        self._counted_tokens = 0
        self._counted_entries = 0

    @property
    def awaits_reply(self) -> bool:
        return bool(self.entries) and not (isinstance(last := self.entries[-1], Step) and not last.results)

    @property
    def tokens(self) -> int:
        """The service's last count, plus an estimate for what has been added since."""
        added = self.entries[self._counted_entries :]
        if self._counted_entries and isinstance(last := self.entries[self._counted_entries - 1], Step):
            added.append(Step((), last.results))
        return self._counted_tokens + sum(map(estimate, added))

    def note(self, text: str) -> None:
        self.entries.append(Prompt(text))

    def say(self, message: Message, turn: int, preface: str | None) -> None:
        if message.source == "user":
            self.points.append(Point(message, turn, self.entries, len(self.entries)))
            self.undone.clear()
        self.entries.append(Prompt(f"{preface}\n{message.text}" if preface else message.text, message.images))

    def reply(self, parts: tuple[Part, ...], model: str, counted: int) -> None:
        """Each call gets at once the result that is true if nothing more is ever heard of it."""
        if not self.awaits_reply:
            self.note(notes.MISSING)
        calls = calls_in(parts)
        self._open = {call.id: (len(self.entries), index) for index, call in enumerate(calls)}
        self.call_ids.update(self._open)
        self._counted_tokens = counted or self.tokens + estimate(Step(parts))
        self.entries.append(Step(parts, tuple(_not_reached(call) for call in calls), model))
        self._counted_entries = len(self.entries)

    def settle(self, result: Result) -> bool:
        """Replace a call's result, if the latest step has that call."""
        if result.call_id not in self._open:
            return False
        at, index = self._open[result.call_id]
        step = self.entries[at]
        assert isinstance(step, Step)
        self.entries[at] = replace(step, results=(*step.results[:index], result, *step.results[index + 1 :]))
        return True

    def void_signatures(self) -> None:
        self.signed_from = len(self.entries)

    def start_over(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)
        self._open = {}
        self._counted_tokens, self._counted_entries = sum(map(estimate, self.entries)), len(self.entries)
        self.void_signatures()

    def rewind(self, record: Rewound) -> None:
        self.undone.append(Undone(record, self.entries, self.points, self.checkpoints))
        at = next((at for at, point in enumerate(self.points) if point.message.id == record.message_id), None)
        if at is None or not record.conversation:
            return
        point, self.points = self.points[at], self.points[:at]
        first_of_turn = not self.points or self.points[-1].turn != point.turn
        first_gone = point.turn if first_of_turn else point.turn + 1
        self.checkpoints = {turn: kept for turn, kept in self.checkpoints.items() if turn < first_gone}
        self.start_over(point.entries[: point.length])

    def redo(self) -> None:
        if self.undone and (undone := self.undone.pop()).record.conversation:
            self.points, self.checkpoints = undone.points, undone.checkpoints
            self.start_over(undone.entries)


def mended(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    """A history from outside, made valid: prompts at both ends, and one result for each call."""
    whole: list[Entry] = []
    for entry in entries:
        if isinstance(entry, Step):
            given = {result.call_id: result for result in entry.results}
            entry = replace(entry, results=tuple(given.get(c.id) or _not_reached(c) for c in entry.calls))
        if entry.parts if isinstance(entry, Step) else entry.text.strip() or entry.images:
            whole.append(entry)
    if not whole or isinstance(whole[0], Step):
        whole.insert(0, Prompt(notes.MISSING))
    if isinstance(last := whole[-1], Step) and not last.results:
        whole.append(Prompt(notes.GO_ON))
    return tuple(whole)


def estimate(entry: Entry) -> int:
    """Roughly how many tokens an entry takes."""
    if isinstance(entry, Prompt):
        return len(entry.text) // CHARS_PER_TOKEN + len(entry.images) * IMAGE_TOKENS
    said = sum(len(part.arguments if isinstance(part, Call) else part.text) for part in entry.parts)
    returned = sum(len(result.text) for result in entry.results)
    return (said + returned) // CHARS_PER_TOKEN + sum(len(r.images) for r in entry.results) * IMAGE_TOKENS


def _not_reached(call: Call) -> Result:
    return Result(call.id, "not_started", notes.NOT_REACHED)
