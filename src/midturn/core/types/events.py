"""Everything that a session tells its viewers.

A `Record` is also a line of the journal, and the session's state is a fold over the records. The other
events are live only: they show progress that a later record sums up. In JSON, `type` is the class's
name in snake case.

A break is a record after which a request no longer extends the one before.
"""

from __future__ import annotations

import functools
import re
from typing import Any, Literal

from msgspec import Struct

from midturn.core.types.data import Data
from midturn.core.types.messages import (
    CallCause,
    Cut,
    Entry,
    Message,
    Outcome,
    Part,
    Reason,
    Result,
    Todo,
    TurnCause,
    Usage,
)
from midturn.core.types.model import ToolSpec
from midturn.core.types.view import Answer, Approval, JobInfo, Question, View

FORMAT = 3


@functools.cache
def snake_case(name: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


class Event(Struct, Data, tag=snake_case, gc=False):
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
    role: str = ""
    """Which kind of subagent it is, if it is a named one."""
    metadata: dict[str, Any] = {}
    model: str | None = None
    effort: str | None = None
    given: dict[str, str] = {}
    """The model, effort and mode that flags or arguments gave."""
    flags: dict[str, Any] = {}
    """All the flags of the program that opened it."""
    after_clear: bool = False
    """Whether it was made to follow a session that the user cleared."""


class Opened(Record, kw_only=True):
    """The session has a new owner. Whatever was still running before this record is out of its reach."""

    cause: Literal["open", "takeover", "fork"] = "open"
    """After a `takeover`, the turn that was running goes on."""
    format: int = 1
    given: dict[str, str] = {}
    flags: dict[str, Any] = {}
    own_folder: bool = False
    """Whether a fork works apart from its original."""
    kept: tuple[str, ...] = ()
    """The calls whose subagents go on all the same, since one of them awaits approval."""
    turn_waits: bool = False
    """Whether the open turn is waiting for any of those."""


class Suspended(Record):
    """The owner has let the session go with work to do, which the next owner takes up."""


class Renamed(Record, kw_only=True):
    title: str


class Chosen(Record, kw_only=True):
    """The model and the reasoning effort, from the next request on."""

    model: str
    effort: str | None


class Configured(Record, kw_only=True):
    """What every request starts with from here on. It is a break in the history."""

    model: str
    system: str
    tools: tuple[ToolSpec, ...]


class ModeChanged(Record, kw_only=True):
    plan: bool
    auto: bool = False
    """It is kept during plan mode, for when that ends."""


class TodosChanged(Record, kw_only=True):
    todos: tuple[Todo, ...]


class Spent(Record, kw_only=True):
    """Usage outside the main replies: by a subagent, a side question or a summary."""

    usage: Usage


# Messages


class Queued(Record, kw_only=True):
    """The message is pending."""

    message: Message


class Edited(Record, kw_only=True):
    message: Message


class Withdrawn(Record, kw_only=True):
    id: str
    refused: bool = False
    """The store failed and its sender was told, so the id may be sent again."""


class Delivered(Record, kw_only=True):
    """The messages leave the inbox and join the history."""

    messages: tuple[Message, ...]


class Parked(Record):
    """Pending messages now wait for `resume`, and notices wake nobody."""


class Paused(Record):
    """The turn holds once its step is over."""


class Resumed(Record):
    """The turn and the parked messages go on."""


# Turns


class TurnStarted(Record, kw_only=True):
    turn: int
    cause: Literal["message", "notice", "resume", "compact"]


class Traced(Record, kw_only=True):
    """The turn has a span, under which it goes on when it is resumed or has another owner."""

    traceparent: str


class Replied(Record, kw_only=True):
    """A reply of the model's. Its calls count as `not_started` until later records say more."""

    parts: tuple[Part, ...]
    model: str
    usage: Usage = Usage()
    cut: Cut | None = None


class CallStarted(Record, kw_only=True):
    """It is stored before the call runs. The outcome is `unknown` until `CallEnded`, so a crash needs no repair."""

    call_id: str
    name: str
    title: str


class CallEnded(Record, kw_only=True):
    result: Result
    name: str
    title: str
    diff: str | None = None
    job_id: int | None = None
    cause: CallCause | None = None
    output: str | None = None
    """If it was cut short or moved aside: what it had printed, without the words that explain that to the model."""


class ApprovalAsked(Record, kw_only=True):
    """A call waits for an answer. A subagent's approvals are in the journal of the session at the top."""

    approval: Approval


class ApprovalSettled(Record, kw_only=True):
    id: str
    answer: Answer | None
    """None if the call was stopped or steered away first."""
    by: dict[str, Any] | None = None
    """Who answered, as the program knows them."""


class ApprovalMissed(Record, kw_only=True):
    """The answer was no, because nobody could be asked."""

    approval: Approval


class TurnEnded(Record, kw_only=True):
    turn: int
    reason: Reason
    text: str = ""
    detail: str = ""
    usage: Usage = Usage()
    seconds: float = 0
    jobs: tuple[JobInfo, ...] = ()
    """Those still running."""
    cause: TurnCause | None = None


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
    cause: CallCause | None = None
    output: str | None = None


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
    """A hook has replaced the history, or a message that does not fit the window has been taken out of it."""

    history: tuple[Entry, ...]
    left_out: str | None = None
    """The id of that message."""


class Simplified(Record, kw_only=True):
    """The service refused the history's images, calls, output or length, so they are left out, retold or cut."""

    what: Literal["image", "call", "output", "length"]
    start: int = 0
    """The index of the first entry of the history that it changes."""
    notices: tuple[int, ...] = ()
    """For `output` and `length`: the indexes of the prompts that it changes too, which are not the user's."""
    room: int = 0
    """For `length`: the characters that each text keeps."""


# Files


class Work(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A call that may have written files without saying which."""

    command: str = ""
    by_user: bool = False


class Checkpointed(Record, kw_only=True):
    """An interval between two checkpoints has begun or, with `after`, ended. An empty `before` is one that failed."""

    turn: int
    before: str
    after: str | None = None
    by: str = ""
    """The owner that took them."""
    calls: tuple[Work, ...] = ()
    began: float = 0
    """When the scan for `before` did, to find other sessions' writes from then on."""
    large: bool = False
    """The folder has too many files for a request to wait for a scan."""


FileVersions = dict[str, tuple[str | None, str | None]]
"""For each path, its version before and after a change. None is "no such file"."""


class Wrote(Record, kw_only=True):
    """A file tool is about to make this change."""

    files: FileVersions
    changed: float = 0
    """When the file was last changed before."""
    sure: bool = True
    command: str = ""
    """If it is not sure: what ran while the file changed."""
    head: str = ""
    """Where the repository's HEAD was."""


class Rewinding(Record, kw_only=True):
    """These files are about to be put back. Until `Rewound`, `Redone` or `RewindDropped`, that is half done."""

    message_id: str
    conversation: bool
    files: FileVersions
    redo: bool = False
    of: int = 0
    stayed: tuple[str, ...] = ()
    """These two are for the record that ends it."""


class RewindDropped(Record):
    """What was half done has been taken back."""


class Rewound(Record, kw_only=True):
    message_id: str
    conversation: bool
    files: FileVersions
    keeps_files: bool = False
    """Only the conversation went back, so the changes to files are still there for an earlier rewind to take."""
    stayed: tuple[str, ...] = ()
    """The paths that were listed, and did not go back."""


class Redone(Record, kw_only=True):
    """The latest `Rewound` was taken back."""

    files: FileVersions = {}
    keeps_files: bool = False
    """Only the conversation could come back, so the files are still there for a later redo to bring."""
    of: int = 0
    """Or else only files were brought back, which the `Rewound` with this `seq` had overwritten."""
    settled: tuple[str, ...] = ()
    """Which of its files that deals with, those included that needed no change."""


# Live only


class StepStarted(Event, kw_only=True):
    """A request goes to the model."""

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
    """More of a side question's answer."""

    question_id: str
    text: str


class Retrying(Event, kw_only=True):
    """A request has failed, and will be sent again after `seconds`."""

    attempt: int
    of: int
    seconds: float
    cause: str


class StatusChanged(Event, kw_only=True):
    """Something in the view has changed that no other event tells."""

    what: Literal["stopping", "pausing", "paused", "compacting", "model", "question_closed", "approval", "activity"]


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
    | Traced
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
    | Wrote
    | Rewinding
    | RewindDropped
    | Rewound
    | Redone
    | Suspended
    | Renamed
    | Chosen
    | TodosChanged
    | Paused
    | ApprovalAsked
    | ApprovalSettled
    | ApprovalMissed
    | Simplified
)
AnyEvent = (
    AnyRecord
    | StepStarted
    | TextDelta
    | ThinkingDelta
    | OutputDelta
    | AnswerDelta
    | Retrying
    | StatusChanged
    | Warned
    | Snapshot
)
