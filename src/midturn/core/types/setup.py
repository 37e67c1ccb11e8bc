"""Everything that a session is given."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, TypeAlias, TypeVar

from msgspec import Meta, Struct

from midturn.core.journal.store import Store
from midturn.core.types.events import FileVersions
from midturn.core.types.messages import Entry, Result, Source, Usage
from midturn.core.types.model import Model
from midturn.core.types.tool import OnSteer, Tool, Toolbox
from midturn.core.work.context import ToolContext

if TYPE_CHECKING:
    from midturn.core.session.session import Session

T = TypeVar("T")
SyncOrAsync: TypeAlias = T | Awaitable[T]
Attachment = Callable[["Session"], AbstractAsyncContextManager[Any]]


class Limits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one turn may use, its subagents' tokens and cost included. None is no limit."""

    max_steps: Annotated[int, Meta(gt=0)] | None = 200
    max_time: Annotated[float, Meta(gt=0)] | None = None
    """Seconds, not counting a pause."""
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    """US dollars."""
    steer_after: Annotated[float, Meta(gt=0)] | None = None
    """Seconds after which the model is asked to wrap up."""
    max_retries: Annotated[int, Meta(ge=0)] = 5
    """Of one failing request."""
    max_retry_wait: Annotated[float, Meta(ge=0)] = 120
    """Seconds. A service that asks for a longer wait ends the turn instead."""


class Steering(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    when: Literal["now", "step"] = "now"
    min_elapsed_ms: Annotated[float, Meta(ge=0)] = 250
    sources: tuple[Source, ...] = ("user", "subagent-settled", "agent-message", "job-finished")
    exclude: tuple[str, ...] = ()
    interrupt: tuple[str, ...] | Literal["*"] = ()

    def treatment(self, tool: Tool) -> OnSteer:
        if tool.name in self.exclude:
            return "finish"
        return "interrupt" if "*" in self.interrupt or tool.name in self.interrupt else tool.on_steer


@dataclass(frozen=True, slots=True)
class StepInfo:
    session_id: str
    step: int
    """How many steps the turn has taken."""
    history: Sequence[Entry]
    usage: Usage
    """The turn's, so far."""
    text: str
    """Of the latest reply."""


@dataclass(frozen=True, slots=True, kw_only=True)
class NextStep:
    """Changes that hold from the next request on. Each is a journalled break."""

    model: Model | str | None = None
    system: str | None = None
    history: Sequence[Entry] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Hooks:
    """Each may be sync, and then runs on a thread, or async. A stop cancels it."""

    before_call: Callable[[ToolContext], SyncOrAsync[str | None]] | None = None
    """Return a reason to deny the call."""
    after_call: Callable[[ToolContext, Result], SyncOrAsync[str | None]] | None = None
    """Return text to replace the result's."""
    prepare_step: Callable[[StepInfo], SyncOrAsync[NextStep | None]] | None = None
    should_stop: Callable[[StepInfo], SyncOrAsync[bool]] | None = None
    """Asked after each step."""
    steers: Callable[[], SyncOrAsync[Iterable[str] | None]] | None = None
    """Asked for new steers before each request, and before the turn ends."""
    follow_ups: Callable[[], SyncOrAsync[Iterable[str] | None]] | None = None
    """Asked for new follow-ups when the agent would rest."""
    turn_end: Callable[[StepInfo], SyncOrAsync[str | None]] | None = None
    """Called when the agent would rest. Return text to send it back to work."""
    prepare_question: Callable[[str], SyncOrAsync[str | None]] | None = None
    """Return more context for a side question. Several of these run side by side."""


class Checkpoints(Protocol):
    """Snapshots of the folder. Checkpoints and versions of files are opaque strings; paths are relative."""

    async def take(self) -> str:
        """Raises `MidturnError` if checkpoints are off. Calls finish in the order they were made."""

    async def changes(self, before: str, after: str) -> FileVersions: ...

    async def versions(self, checkpoint: str, paths: Iterable[str]) -> dict[str, str | None]: ...

    async def restore(self, versions: Mapping[str, str | None]) -> None: ...

    async def diff(self, before: str, after: str) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Setup:
    model: Model
    store: Store
    folder: Path
    system: str | Callable[[], Awaitable[str]]
    """A function is asked once, for a new session. A reopened one keeps the prompt that it has."""
    find_model: Callable[[str], Model]
    effort: str | None = None
    tools: Sequence[Tool] = ()
    toolboxes: Sequence[Toolbox] = ()
    hooks: Sequence[Hooks] = ()
    limits: Limits = field(default_factory=Limits)
    steering: Steering = field(default_factory=Steering)
    secrets: Sequence[str] = ()
    attended: bool = True
    """Whether anybody is there to answer an approval."""
    checkpoints: Checkpoints | None = None
    resources: Sequence[Attachment] = ()
    """Held while a top-level session is open, and shared by its subagents."""
    transports: Sequence[Attachment] = ()
    """Ways to reach each session, subagents too. They are the last thing to close."""
