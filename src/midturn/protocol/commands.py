"""Each command, defined once, with the type of its receipt.

In JSON, a command's `type` is its class's name in snake case. Every transport carries whatever is defined here, so a
new command takes a class and a handler, and nothing else.
"""

from __future__ import annotations

import contextlib
import typing
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar, cast

import msgspec
from msgspec import Struct

from midturn.base.errors import Invalid, TooLarge
from midturn.base.ids import new_id
from midturn.core.types.checkpoints import Review, Scope
from midturn.core.types.checkpoints import Rewind as Rewinding
from midturn.core.types.events import snake_case
from midturn.core.types.messages import MAX_CHARACTERS, Image, Message, Mode, Waited, When
from midturn.core.types.view import Answer, Question, View
from midturn.protocol import receipts

R = TypeVar("R", bound=Struct)

MAX_BYTES = 32 * 1024 * 1024
"""Of one command in JSON."""
DEFAULT_LIMIT = 64 * 1024
_TEXTS = ("text", "line", "appendix")
LIMITS = (
    dict.fromkeys(_TEXTS, MAX_CHARACTERS)
    | dict.fromkeys(("schema", "output", "files", "paths", "pick", "answers", "flags", "known"), 1024 * 1024)
    | dict.fromkeys(("images", "history"), MAX_BYTES)
)
"""Of a field, by its name: the characters of a string, or else the bytes of its JSON. Any other has the default."""

COMMANDS: dict[str, type[Command[Any]]] = {}
"""By name. Defining a command enters it here."""


class Command(Struct, Generic[R], tag=snake_case, forbid_unknown_fields=True, omit_defaults=True):
    """A request to a session, which is answered with a receipt of the type `R`.

    Its JSON leaves defaults out, so that an owner from before a new field still takes it.
    """

    effect: ClassVar[Literal["none", "change", "cancel"]] = "change"
    """The receipt of a change waits for the store. A cancel ends work, and does so even while the store is away."""
    repeatable: ClassVar[bool] = False
    """Whether acting on it twice does no harm. A command that changes nothing need not say so."""
    waits_for_store: ClassVar[bool] = True
    """False if its handler waits for just what it needs."""
    privileged: ClassVar[bool] = False
    """Whether it is only for the user whom the program runs as, and never for a service's customers."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        COMMANDS[snake_case(cls.__name__)] = cls

    @property
    def only_looks(self) -> bool:
        return self.effect == "none" or getattr(self, "preview", False)

    @property
    def can_be_sent_again(self) -> bool:
        """Whether it can go to a session's next owner, although the last one may have acted on it."""
        return self.repeatable or self.only_looks

    @property
    def name(self) -> str:
        return snake_case(type(self).__name__)

    def check_sizes(self) -> None:
        """Raise `TooLarge` for a field that is over its limit. The core has the limits of images."""
        for name in self.__struct_fields__:
            if not (value := getattr(self, name)):
                continue
            if isinstance(value, dict | list | tuple) and name != "images":
                with contextlib.suppress(TypeError, ValueError, RecursionError):  # its handler says what is wrong
                    value = msgspec.json.encode(value)
            if isinstance(value, str | bytes) and len(value) > limit_of(name):
                raise too_large(name)

    def for_repeating(self) -> Self:
        """Return it in a form that takes effect once, however often it is sent, if it is `repeatable`."""
        return self

    def receipt_from(self, fields: object) -> R:
        """Build its receipt from decoded JSON."""
        return cast("R", msgspec.convert(fields, self.receipt_type()))

    @classmethod
    def receipt_type(cls) -> Any:
        """Return the `R` that its definition names."""
        [base] = cast("Any", cls).__orig_bases__
        return typing.get_args(base)[0]


# Messages


class Send(Command[Message]):
    """Queue a message, and answer once it is stored. If the session is idle, it starts a turn.

    `when` is `now` to steer at once, `step` to steer after the running step, or `turn` for a follow-up.
    Sending an `id` again changes nothing. `data` is for tools to read.
    """

    repeatable = True
    waits_for_store = False

    text: str
    when: When = "now"
    id: str | None = None
    images: tuple[Image, ...] = ()
    files: tuple[str, ...] = ()
    """Paths to attach, as `@path` would."""
    job_id: int | None = None
    """To steer that subagent alone."""
    data: dict[str, Any] | None = None
    literal: bool = False
    """Take the text as it is, and attach no `@path`."""
    appendix: str = ""
    """Data that follows the text as it is, and that surfaces leave out."""
    schema: dict[str, Any] | None = None
    """The JSON schema that the answer must fit."""
    keep_approval: bool = False
    """Have a steer wait for an open approval, which it would otherwise cancel."""
    own_stream: bool = False
    """End the stream that a chat front end has open, since this message's sender reads the rest."""

    def for_repeating(self) -> Self:
        return msgspec.structs.replace(self, id=new_id()) if self.id is None else self


class Edit(Command[Message]):
    """Change a pending message. `parked` holds it back, or lets it go. One that has gone is a `conflict`."""

    repeatable = True

    id: str
    text: str | None = None
    when: When | None = None
    literal: bool = False
    parked: bool | None = None
    held: bool | None = None
    """Park it, with the follow-ups behind it, while it is edited."""
    keep_approval: bool = False


class Withdraw(Command[Message]):
    """Take a pending message back."""

    repeatable = True

    id: str


# The turn


class Stop(Command[receipts.Stopped]):
    """End the turn and what it started, and with `all` the background commands too."""

    effect = "cancel"
    repeatable = True

    all: bool = False


class End(Command[receipts.Ending]):
    """Stop everything and close the session, whoever owns it. The receipt comes as the closing begins."""

    effect = "cancel"
    repeatable = True
    privileged = True


class Escape(Command[receipts.Escaped]):
    """Close the side question if there is one, else stop."""

    effect = "cancel"


class Pause(Command[receipts.Paused]):
    """Hold once the running step is over."""

    repeatable = True


class Resume(Command[receipts.Resumed]):
    """Go on after a pause, a stop or a failure."""

    repeatable = True


class Typing(Command[receipts.Noted]):
    """Say that a message is being written, so that the session can connect to its model meanwhile."""

    effect = "none"


class Wait(Command[Waited]):
    """Wait for the session to rest. After some seconds the receipt comes without a result: ask again."""

    effect = "none"

    jobs: bool = False
    """Outlast moved-aside jobs and subagents too."""
    message_id: str | None = None
    """Give the result that answers this message, as soon as a later one has a turn of its own."""


class Approve(Command[receipts.Approved]):
    """Answer the open approval with `yes`, `always`, `no` or one of its `offers`. Any other id is `not_found`."""

    repeatable = True

    id: str
    answer: Answer
    by: dict[str, Any] | None = None
    """Who answers."""


class Attend(Command[receipts.Attended]):
    """Say whether anybody is there to answer approvals. If not, every answer is no."""

    repeatable = True
    waits_for_store = False
    privileged = True

    attended: bool


# Side questions


class Ask(Command[Question]):
    """Start a side question. The receipt has its id, and the answer comes as events."""

    repeatable = True

    text: str
    literal: bool = False
    public: bool = False
    """Let customers see it and its answer."""


class CloseQuestion(Command[receipts.QuestionClosed]):
    """Cancel and dismiss the open side question."""

    effect = "cancel"
    repeatable = True

    id: str | None = None


class Share(Command[Message]):
    """Hand a side answer, by default the latest, to the main thread."""

    id: str | None = None
    data: dict[str, Any] | None = None


# Jobs


class Kill(Command[receipts.Killed]):
    """End one job or subagent."""

    effect = "cancel"
    repeatable = True

    job_id: int


class Background(Command[receipts.Jobs]):
    """Let the turn go on without the calls that it is waiting for."""


# Settings


class SetModel(Command[receipts.ModelSet]):
    """Change the model or the effort, from the next step on."""

    repeatable = True

    model: str | None = None
    effort: str | None = None


class SetMode(Command[receipts.ModeSet]):
    """Go into ask, auto or plan mode."""

    repeatable = True

    mode: Mode


class SetPlan(Command[receipts.PlanSet]):
    """Go into plan mode, or back to the mode before it."""

    repeatable = True

    on: bool


class AcceptPlan(Command[Message]):
    """Have the finished plan carried out, in that mode."""

    repeatable = True

    mode: Literal["ask", "auto"] = "ask"
    data: dict[str, Any] | None = None
    id: str | None = None
    """That of the message which says so."""

    def for_repeating(self) -> Self:
        return msgspec.structs.replace(self, id=new_id()) if self.id is None else self


class Rename(Command[receipts.Renamed]):
    """Give the session a title. An empty one brings back the start of its first message."""

    repeatable = True

    title: str


# The history


class Compact(Command[receipts.Compacting]):
    """Summarise the history, now or before the running turn's next step."""

    focus: str = ""


class Undo(Command[Rewinding]):
    """Put the conversation and the files back to before the last turn."""

    preview: bool = False
    plan: str | None = None
    pick: tuple[str, ...] = ()
    all: bool = False
    paths: tuple[str, ...] = ()


class Redo(Command[Rewinding]):
    """Take an undo back."""

    preview: bool = False
    plan: str | None = None
    paths: tuple[str, ...] = ()


class Rewind(Command[Rewinding]):
    """Go back to just before one of the user's messages."""

    message_id: str
    what: Literal["both", "conversation", "files"] = "both"
    preview: bool = False
    plan: str | None = None
    pick: tuple[str, ...] = ()
    all: bool = False
    paths: tuple[str, ...] = ()


class Fork(Command[receipts.Forked]):
    """Copy the conversation, whole or up to just before a message, into a new session."""

    message_id: str | None = None
    worktree: bool | str = False
    """Give it a worktree, of that name or of any, with the files as they were. Only the coding agent's can have one."""


# Looking


class Look(Command[View]):
    """Give the session's view."""

    effect = "none"


class Diff(Command[Review]):
    """Show the changes to files of the latest turn, or of the whole session."""

    effect = "none"
    scope: Scope = "turn"
    paths: tuple[str, ...] = ()


class Transcript(Command[receipts.Records]):
    """List the records that no rewind has taken back."""

    effect = "none"

    after: int = 0
    """Only those after this `seq`."""
    last: Annotated[int, msgspec.Meta(gt=0)] | None = None
    """Only so many of the latest."""


class History(Command[receipts.Entries]):
    """List what the model would be sent now."""

    effect = "none"


class Messages(Command[receipts.Messages]):
    """List the user's messages, which are the places to rewind to."""

    effect = "none"


class Jobs(Command[receipts.Jobs]):
    """List every job, running or ended."""

    effect = "none"


def limit_of(name: str) -> int:
    return LIMITS.get(name, DEFAULT_LIMIT)


def too_large(name: str) -> TooLarge:
    if name in _TEXTS:
        return TooLarge(
            f"The {name} is too long: the limit is {limit_of(name):,} characters. "
            "Put it in a file and ask the agent to read that."
        )
    return TooLarge(f"The field {name!r} may take {limit_of(name) >> 10:,} KB as JSON.")


def parse(fields: dict[str, Any]) -> Command[Any]:
    """Build a command from decoded JSON, or raise `Invalid`."""
    kind = fields.get("type")
    if not isinstance(kind, str) or kind not in COMMANDS:
        raise Invalid(f'A command is a JSON object whose "type" is one of: {", ".join(COMMANDS)}.')
    try:
        command = cast("Command[Any]", msgspec.convert(fields, COMMANDS[kind]))
    except msgspec.ValidationError as error:
        takes = ", ".join(COMMANDS[kind].__struct_fields__) or "no fields"
        raise Invalid(f"Bad {kind} command: {error}. It takes {takes}.") from None
    command.check_sizes()
    return command
