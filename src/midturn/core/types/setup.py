"""Everything that a session is given."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Protocol

from msgspec import Meta, Struct

from midturn.base.secrets import Secret
from midturn.core.types.checkpoints import Checkpoints
from midturn.core.types.hooks import Hooks
from midturn.core.types.messages import Image, Mode, Source
from midturn.core.types.model import Model
from midturn.core.types.observer import Observer
from midturn.core.types.store import Store
from midturn.core.types.tool import OnSteer, Tool, Toolbox

Attachment = Callable[[Any], AbstractAsyncContextManager[Any]]
"""It is given the `Session`, and held while that is open."""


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


class SecretFinder(Protocol):
    """Finds the user's secrets where they are kept. Its methods block."""

    def before(self, words: str) -> Iterable[Secret]:
        """Return those that a call or a message with these words may be about to read."""

    def after(self, output: str) -> Iterable[Secret]:
        """Return those that a call with this output may have read."""

    def in_diff(self, diff: str) -> Iterable[Secret]:
        """Return those that a unified diff shows, which the files may no longer hold."""


class Expanded(NamedTuple):
    """A message with what it mentions."""

    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)  # a repr would show the keys
class Setup:
    model: Model
    store: Store
    folder: Path
    system: str | Callable[[], Awaitable[str]]
    """A function is asked once, for a new session. A reopened one keeps the prompt that it has."""
    find_model: Callable[[str], Model]
    for_subagent: Callable[[str], Awaitable[str]] | None = None
    """Brings up to date the system prompt that a subagent inherits."""
    unreadable: Callable[[Path], bool] = lambda _: False
    """Whether the model may not read that file. No note names such a one. It blocks."""
    effort: str | None = None
    mode: Mode = "ask"
    overrides: Collection[Literal["model", "effort", "mode"]] = ()
    """Those that a flag or an argument gave. The others are only defaults: a reopened session keeps its own."""
    flags: dict[str, Any] = field(default_factory=dict)
    """Those of the program, as JSON. The core only records them."""
    fallback: Model | None = None
    """It takes over for the rest of a turn in which the model fails."""
    tools: Sequence[Tool] = ()
    toolboxes: Sequence[Toolbox] = ()
    only: Collection[str] | None = None
    """The names of the tools to offer, if not all."""
    deps: Any = None
    role: str = ""
    """The name of a named subagent. The core only tells it to hooks."""
    observer: Callable[[str], Observer] = lambda _: Observer()
    """It is given the id of each session, subagents too."""
    expand: Callable[[str], Awaitable[Expanded]] | None = None
    """Attaches what a typed message mentions. With nothing to look up, it must return without waiting."""
    attach: Callable[[Expanded, Sequence[str]], Awaitable[Expanded]] | None = None
    """Adds a message's `files` to it."""
    typed_hooks: Sequence[Hooks] = ()
    """Their `prepare_question` does the same for a side question, unless that is literal."""
    hooks: Sequence[Hooks] = ()
    limits: Limits = field(default_factory=Limits)
    steering: Steering = field(default_factory=Steering)
    keys: Sequence[str] = ()
    """midturn's own, such as those of model services."""
    secrets: Sequence[Secret] = ()
    """Those of the user's that are known from the start."""
    secret_finder: SecretFinder | None = None
    shows_crashes: bool = False
    """Whether the text of a tool's or a hook's unexpected exception may go in a result. If not, only the log has it."""
    attended: bool = True
    """Whether anybody is there to answer an approval."""
    yes: bool = False
    """Whether the hooks approve without asking. The core only shows it."""
    refusal_halts: bool = False
    """Whether the user's no to a call also halts the rest of that reply."""
    checkpoints: Checkpoints | None = None
    resources: Sequence[Attachment] = ()
    """Held while a top-level session is open, and shared by its subagents."""
    elsewhere: Callable[[Path], Awaitable[Setup]] | None = None
    """Makes the setup of a subagent that works in another folder, with resources of its own."""
    transports: Sequence[Attachment] = ()
    """Ways to reach each session, subagents too. They are the last thing to close."""
