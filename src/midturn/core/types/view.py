"""A session at one instant, as plain data for a surface to show."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from midturn.core.types.messages import Message, Outcome, Usage

Status = Literal["idle", "working", "pausing", "paused", "stopping"]
Answer = Literal["yes", "always", "no"]

JobKind = Literal["aside", "agent", "background", "leftover"]
"""Why a job runs on, which decides what ends it.

- `aside`: a steer moved it out of the way. Any stop ends it.
- `agent`: a subagent or a workflow. Any stop ends it.
- `background`: it was asked for as such. Only "stop all" ends it.
- `leftover`: a command exited and left it running. A stop of the same turn ends it.
"""


class JobInfo(Struct, frozen=True, kw_only=True):
    id: int
    kind: JobKind
    title: str
    turn: int = 0
    call_id: str | None = None
    session: str | None = None
    """A subagent's own session."""
    outcome: Outcome | None = None
    """None while it runs."""


class Running(Struct, frozen=True, kw_only=True):
    """A call or job that is running now."""

    call_id: str | None
    name: str
    title: str
    seconds: float
    output: str
    """The latest part."""
    job: JobInfo | None
    foreground: bool
    """Whether the turn is waiting for it."""


class Approval(Struct, frozen=True, kw_only=True):
    id: str
    call_id: str | None
    tool: str
    title: str
    detail: str = ""
    format: Literal["text", "command", "diff"] = "text"
    rule: str | None = None
    """What "always" would allow from now on, if it is on offer."""
    asker: str | None = None
    """Which subagent asks, if not the main agent."""


class Question(Struct, frozen=True, kw_only=True):
    id: str
    text: str
    answer: str = ""
    state: Literal["answering", "answered", "cancelled", "failed"] = "answering"
    error: str = ""


class View(Struct, frozen=True, kw_only=True):
    id: str
    seq: int
    """The last event that this view accounts for."""
    folder: str
    model: str
    effort: str | None
    plan: bool
    status: Status
    activity: str
    """What the turn is doing, in a word or two."""
    text: str
    """The reply being streamed."""
    thinking: str
    running: tuple[Running, ...]
    pending: tuple[Message, ...]
    approval: Approval | None
    question: Question | None
    """The side question whose panel is open."""
    escape: Literal["question", "turn", "jobs"] | None
    """What Esc would end."""
    can_resume: bool
    steer_when: Literal["now", "step"]
    """What Enter sends during a turn."""
    usage: Usage
    context_tokens: int
    context_window: int | None
    abandoned: tuple[str, ...]
    warnings: tuple[str, ...]
