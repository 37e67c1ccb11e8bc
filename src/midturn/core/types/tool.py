"""Tools, which the model may call, and a call as its tool and the hooks see it."""

from __future__ import annotations

import re
import typing
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from msgspec import Struct

from midturn.base.errors import SetupError
from midturn.core.types.messages import Message, Mode, Todo
from midturn.core.types.model import ToolSpec
from midturn.core.types.terminal import Terminal
from midturn.core.types.view import Answer, Format, JobInfo, JobKind, Offer

T = TypeVar("T")

OnSteer = Literal["detach", "interrupt", "finish"]
OnStop = Literal["interrupt", "finish"]
Occasion = Literal["aside", "agent_aside", "background", "input", "news", "subagent"]
"""A call, or one that is a subagent, was moved aside by a steer; a call went to the background or waits for input; a
job has news; or a subagent is told what it is."""
Report = Literal["notice", "quiet", "none"]
"""How the model hears of a job's end: by a notice that can wake it, with its next request, or not at all."""

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Preview(Struct, frozen=True):
    """What a call would do, for whoever must approve it."""

    detail: str
    format: Format = "text"


def telling_argument(arguments: dict[str, Any]) -> str:
    """Return the argument that says most about a call."""
    telling = (arguments.get(name) for name in ("command", "pattern", "path", "description"))
    return str(next((v for v in (*telling, *arguments.values()) if isinstance(v, str | int) and v != ""), ""))


class Tool:
    """Made by `@tool`. Subclass it for a tool whose schema does not come from a function."""

    def __init__(
        self,
        name: str,
        *,
        on_steer: OnSteer = "detach",
        on_stop: OnStop = "interrupt",
        read_only: bool = False,
        parallel: bool | None = None,
    ) -> None:
        if not _NAME.fullmatch(name):
            raise SetupError(f"{name!r} cannot name a tool. Use up to 64 letters, digits, '_' and '-'.")
        if on_steer not in typing.get_args(OnSteer):
            raise SetupError(f"on_steer must be 'detach', 'interrupt' or 'finish', not {on_steer!r}.")
        if on_stop not in typing.get_args(OnStop):
            raise SetupError(f"on_stop must be 'interrupt' or 'finish', not {on_stop!r}.")
        self.name = name
        self.on_steer = on_steer
        self.on_stop = on_stop
        self.read_only = read_only
        self.parallel = read_only if parallel is None else parallel
        self.tells_writes = False
        """It writes no file without `ToolContext.will_write`, so undo needs no look at the folder around it."""
        self.instructs = False
        """Its result is instructions to follow, which a compaction keeps word for word."""
        self.delegates = False
        """Its calls become subagents, which are numbered in the order of the calls."""
        self.preview: Callable[[ToolContext], Awaitable[Preview]] | None = None
        """It may raise `ToolError` for a call that is bound to fail, which spares the user the question."""
        self.only_looks: Callable[[ToolContext], Awaitable[bool]] | None = None
        """Asked in plan mode, of a tool that is not `read_only`: whether this one call is sure to change nothing."""
        self.command_argument: str | None = None
        """The argument that holds a command line, if one does. Undo lists what the call changed under it."""
        self.advice: dict[Occasion, str] = {}
        """A sentence for the model on what this tool is good for then, which is added while the tool is offered."""
        self.title: Callable[[dict[str, Any]], str] = telling_argument
        """Names a call, from its arguments as the model sent them."""

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @cached_property
    def spec(self) -> ToolSpec:
        raise NotImplementedError

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Check what the model sent and fill in defaults, or raise `ToolError`."""
        return arguments

    async def run(self, context: ToolContext) -> object:
        """Return text, an `Image`, a list of those, or anything that JSON can hold."""
        raise NotImplementedError


class Toolbox(Protocol):
    """Tools that arrive or change while the session runs, as an MCP server's do."""

    async def tools(self) -> list[Tool]:
        """Return the tools for the next step. It may wait a bounded time for a catalogue that is on its way."""


class ToolContext(ABC):
    """A tool gets one by having a parameter of this type, which the model does not see.

    The built-in tools use nothing else. Only `warn`, `mask`, `if_cut` and the properties work from a thread.
    """

    # The call

    arguments: dict[str, Any]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def tool(self) -> Tool: ...

    @property
    @abstractmethod
    def call_id(self) -> str | None: ...

    @property
    @abstractmethod
    def message(self) -> Message | None:
        """The user's latest message as the call began, with its `data`."""

    @property
    @abstractmethod
    def mode(self) -> Mode:
        """As the call began. It stays, so that a call runs in the mode in which it was let through."""

    @property
    @abstractmethod
    def edits_allowed(self) -> bool:
        """Whether the user has answered an approval with `edits` since the mode last changed."""

    @abstractmethod
    async def write(self, output: str | bytes, *, draft: str | bytes = "") -> None:
        """Report progress. Viewers see it live, and the model gets it if the call is interrupted or moved aside.

        A `draft` follows the output until the next write replaces it, as the line of a progress bar does.
        """

    @abstractmethod
    def if_cut(self, known: Callable[[], str]) -> None:
        """Have the model told `known()` in that case, instead of what was written."""

    @abstractmethod
    def show_diff(self, diff: str) -> None:
        """Give viewers what the call has changed."""

    @abstractmethod
    def show_ports(self, ports: Sequence[int]) -> None:
        """Tell viewers which ports of the loopback the call has open for the user now."""

    @abstractmethod
    def show_terminal(self, terminal: Terminal) -> None:
        """Let the call's terminal be typed into. Call this again whenever its state changes."""

    @abstractmethod
    def add_to_output(self, remarks: Callable[[], Sequence[str]]) -> None:
        """Have these lines follow its output so far, whenever the model gets that."""

    @abstractmethod
    async def will_write(self, path: Path, content: bytes) -> None:
        """Say what a file is about to hold, so that undo can take back exactly that."""

    @abstractmethod
    async def approve(
        self,
        detail: str = "",
        *,
        format: Format = "text",
        reason: str = "",
        rule: str | None = None,
        offers: Sequence[Offer] = (),
        approver: Mapping[str, Any] | None = None,
    ) -> Answer:
        """Ask the user about this call, and say for what `reason`.

        `rule` says what "always" would allow, and offers that answer. `offers` are further answers that mean yes.
        With `approver`, only somebody who has those values can answer, and no message cancels the question.

        Asked from a `before_call` hook, the approval outlasts a close or a crash, unless it is inside a workflow. The
        hooks then run again, and one that asks the same question gets the answer. No call runs twice, so the call that
        had started a subagent which asks ends as `interrupted`, with that subagent's report.
        """

    # The session

    @property
    @abstractmethod
    def session_id(self) -> str: ...

    @property
    @abstractmethod
    def folder(self) -> Path: ...

    @property
    @abstractmethod
    def outputs(self) -> list[Path]:
        """The folders in which long outputs are saved for the model to read."""

    @property
    @abstractmethod
    def metadata(self) -> Mapping[str, Any]:
        """What the session was made with. A subagent has that of the session at the top."""

    @property
    @abstractmethod
    def deps(self) -> Any:
        """Whatever the program opened the session with."""

    @property
    @abstractmethod
    def attended(self) -> bool:
        """Whether anybody can answer an approval."""

    @property
    @abstractmethod
    def secrets(self) -> Sequence[str]:
        """The keys that are masked in all that is stored."""

    @abstractmethod
    def mask(self, text: str) -> str:
        """Mask secrets in a text that is about to be cut, where half of one would slip by. Results need no call."""

    @abstractmethod
    def hide(self, name: str, value: str) -> None:
        """Mask a secret of the user's from now on, if it has 8 characters or more."""

    @abstractmethod
    def warn(self, text: str) -> None:
        """Show the user a warning, once."""

    @abstractmethod
    def local(self, factory: Callable[[], T]) -> T:
        """Return the session's own instance of something, made by `factory` on first use."""

    @abstractmethod
    def set_todos(self, todos: Sequence[Todo]) -> None:
        """Replace the list that the user sees and that compaction keeps."""

    # Jobs

    @abstractmethod
    def job(self, id: int | None = None) -> JobInfo | None:
        """Return that job, or this call if it has become one."""

    @abstractmethod
    def jobs(self) -> list[JobInfo]: ...

    @abstractmethod
    def so_far(self, job_id: int | None = None) -> str:
        """Return what is known of this call or that job: its output, or its result once it has ended."""

    @abstractmethod
    def news(self, job_id: int) -> str:
        """Return what is known of a job, without the output that the model has had. All of it then counts as read."""

    @abstractmethod
    def announce(self, what: str) -> None:
        """Tell the model what this job, which runs on, does or has done: "waits for input"."""

    @abstractmethod
    def terminal(self, job_id: int) -> Terminal:
        """Return a running job's terminal."""

    @abstractmethod
    def outlast(self, kind: JobKind) -> None:
        """Let the turn go on because this call is slow, unless it is the user's own or in the background already."""

    @abstractmethod
    def background(self) -> JobInfo:
        """Let the turn go on. The model gets this call's result when it ends."""

    @abstractmethod
    async def start_job(
        self, title: str, kind: JobKind, work: Callable[[ToolContext], Awaitable[object]], *, report: Report = "none"
    ) -> JobInfo:
        """Start a job, and return once `work` has begun or was stopped.

        A job of the kind `agent` ends with this call. The others outlive it.
        """

    @abstractmethod
    async def wait_for(self, job_id: int, seconds: float | None = None, *, text: str | None = None) -> JobInfo:
        """Wait for a job on the model's behalf, so that no notice repeats its result.

        The wait also ends once its new output has the `text` or, with none, once it begins to wait for input.
        """

    @abstractmethod
    def kill(self, job_id: int) -> None: ...

    # Subagents

    @property
    @abstractmethod
    def depth(self) -> int:
        """How many sessions are above this one."""

    @property
    @abstractmethod
    def role(self) -> str:
        """The name of a named subagent, and else empty."""

    @abstractmethod
    async def delegate(
        self,
        prompt: str,
        *,
        slot: AbstractAsyncContextManager[object] | None = None,
        background: bool = False,
        system: str | None = None,
        tools: Collection[str] | None = None,
        model: str | None = None,
        folder: Path | None = None,
        role: str = "",
    ) -> str:
        """Make this call a subagent, which starts once it has its `slot`, and return its last reply.

        `system` is added to the system prompt, and `tools` narrows the tools. Only the coding agent's can be given a
        `folder` of their own.
        """

    @abstractmethod
    def agents(self) -> dict[str, str]:
        """Return the titles of the running agents that `tell` can reach, by their addresses."""

    @abstractmethod
    async def tell(self, address: str, text: str) -> None: ...
