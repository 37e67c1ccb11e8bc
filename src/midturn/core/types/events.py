"""Everything that a session tells its viewers.

A `Record` is also a line of the journal, and the session's state is a fold over the records. The other
events are live only: they show progress that a later record sums up. In JSON, `type` is the class's
name in snake case.
"""

from __future__ import annotations

import re
from typing import Literal

from msgspec import Struct

from midturn.core.types.messages import Cut, Entry, Message, Outcome, Part, Reason, Result, Usage
from midturn.core.types.model import ToolSpec
from midturn.core.types.view import Answer, Approval, JobInfo, Question, View

FORMAT = 1


def snake_case(name: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


class Event(Struct, tag=snake_case, gc=False):
    seq: int = 0
    """Rises with every event of the session. Pass it to `events(after=...)` to carry on from there."""


class Record(Event):
    at: float = 0
    """Unix time."""


# The session


class Created(Record, kw_only=True):
    format: int = FORMAT
    id: str
    folder: str
    parent: str | None = None


class Opened(Record):
    """A process has taken the session over. Whatever was still running before this record died with the last one."""


class Configured(Record, kw_only=True):
    """What every request starts with from here on. It is a break in the history."""

    model: str
    system: str
    tools: tuple[ToolSpec, ...]


class ModeChanged(Record, kw_only=True):
    plan: bool


class Spent(Record, kw_only=True):
    """Usage outside the main replies: by a subagent, a side question or a summary."""

    usage: Usage


# Messages


class Queued(Record, kw_only=True):
    message: Message


class Edited(Record, kw_only=True):
    message: Message


class Withdrawn(Record, kw_only=True):
    id: str


class Delivered(Record, kw_only=True):
    messages: tuple[Message, ...]


class Parked(Record):
    """Pending messages now wait for `resume`, and notices wake nobody."""


class Resumed(Record):
    pass


# Turns


class TurnStarted(Record, kw_only=True):
    turn: int
    cause: Literal["message", "notice", "resume", "compact"]


class Replied(Record, kw_only=True):
    parts: tuple[Part, ...]
    model: str
    usage: Usage = Usage()
    cut: Cut | None = None


class CallStarted(Record, kw_only=True):
    call_id: str
    name: str
    title: str


class CallEnded(Record, kw_only=True):
    result: Result
    name: str
    title: str
    diff: str | None = None
    job_id: int | None = None


class TurnEnded(Record, kw_only=True):
    turn: int
    reason: Reason
    text: str = ""
    detail: str = ""
    usage: Usage = Usage()
    seconds: float = 0
    jobs: tuple[JobInfo, ...] = ()
    """Those still running."""


class JobStarted(Record, kw_only=True):
    """A job was listed, or has become another kind."""

    job: JobInfo


class JobEnded(Record, kw_only=True):
    job_id: int
    title: str
    outcome: Outcome
    text: str
    notice: Message | None = None
    """It joins the inbox with this same record, so a crash cannot keep the end and lose the notice."""


class QuestionAsked(Record, kw_only=True):
    question: Question


class QuestionEnded(Record, kw_only=True):
    question: Question


# Breaks in the history


class Compacted(Record, kw_only=True):
    text: str
    """It replaces all of the history but the last `kept` entries."""
    kept: int


class Rewritten(Record, kw_only=True):
    """A hook has replaced the history."""

    history: tuple[Entry, ...]


class Checkpointed(Record, kw_only=True):
    turn: int
    before: str
    after: str | None = None


FileVersions = dict[str, tuple[str | None, str | None]]
"""For each path, its version before and after a change. None is "no such file"."""


class Rewound(Record, kw_only=True):
    message_id: str
    conversation: bool
    files: FileVersions


class Redone(Record):
    """The latest `Rewound` was taken back."""


# Live only


class StepStarted(Event, kw_only=True):
    step: int
    model: str


class TextDelta(Event, kw_only=True):
    text: str


class ThinkingDelta(Event, kw_only=True):
    text: str


class OutputDelta(Event, kw_only=True):
    """New output of a call or job. In a flood, only the latest part is sent and `skipped` is set."""

    call_id: str | None
    job_id: int | None
    text: str
    skipped: bool = False


class AnswerDelta(Event, kw_only=True):
    question_id: str
    text: str


class Retrying(Event, kw_only=True):
    attempt: int
    of: int
    seconds: float
    cause: str


class ApprovalAsked(Event, kw_only=True):
    approval: Approval


class ApprovalSettled(Event, kw_only=True):
    id: str
    answer: Answer | None
    """None if the call was stopped or steered away first."""


class StatusChanged(Event, kw_only=True):
    """Something in the view has changed that no other event tells."""

    what: Literal["stopping", "pausing", "paused", "compacting", "model", "question_closed"]


class Warned(Event, kw_only=True):
    text: str


class Snapshot(Event, kw_only=True):
    """The viewer has missed live events. It has had the records since, and `view` replaces what it shows as running."""

    view: View


AnyRecord = (
    Created
    | Opened
    | Configured
    | ModeChanged
    | Spent
    | Queued
    | Edited
    | Withdrawn
    | Delivered
    | Parked
    | Resumed
    | TurnStarted
    | Replied
    | CallStarted
    | CallEnded
    | TurnEnded
    | JobStarted
    | JobEnded
    | QuestionAsked
    | QuestionEnded
    | Compacted
    | Rewritten
    | Checkpointed
    | Rewound
    | Redone
)
AnyEvent = (
    AnyRecord
    | StepStarted
    | TextDelta
    | ThinkingDelta
    | OutputDelta
    | AnswerDelta
    | Retrying
    | ApprovalAsked
    | ApprovalSettled
    | StatusChanged
    | Warned
    | Snapshot
)
