"""Going back: checkpoints around each turn, and rewinding the conversation and the files to a message."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal, TypeVar

import anyio
from msgspec import Struct

from midturn.core.base.errors import Conflict, MidturnError, NotFound, describe
from midturn.core.base.leases import Lease, Root
from midturn.core.base.signal import Signal
from midturn.core.journal import notes
from midturn.core.journal.conversation import Point
from midturn.core.session.turns import Turns
from midturn.core.types.checkpoints import Checkpoints
from midturn.core.types.events import Checkpointed, FileVersions, Record, Redone, Rewound
from midturn.core.types.messages import Message
from midturn.core.work.inbox import Inbox
from midturn.core.work.jobs import Jobs

T = TypeVar("T")

# The checkpoint is taken while the first request is in flight, so it must not compete with sending it.
HEAD_START_SECONDS = 0.05


class FileChange(Struct, frozen=True):
    path: str
    action: Literal["restore", "delete", "recreate"]


class Rewind(Struct, frozen=True, kw_only=True):
    """What a rewind or a redo changes."""

    message: Message
    """The user's message before which the session is put, or from which it is brought back."""
    conversation: bool
    files: tuple[FileChange, ...] = ()
    left_alone: tuple[str, ...] = ()
    """Files that have been changed by someone else since."""
    note: str = ""
    """Why files could not be included."""


class Timeline:
    def __init__(self, inbox: Inbox, jobs: Jobs, turns: Turns, checkpoints: Checkpoints | None) -> None:
        self._inbox, self._jobs, self._turns = inbox, jobs, turns
        self._journal = inbox.journal
        self._state = inbox.journal.state
        self._checkpoints = checkpoints
        # A turn's closing checkpoint should outlive the session's root, or the last turn could not be undone.
        self._root = Root(Signal(), lambda _: None)
        self._before: Lease[str | None] | None = None
        self._after: Lease[Any] | None = None
        self._needed = anyio.Event()
        self._off = "" if checkpoints else "This session keeps no checkpoints, so files are not put back."
        turns.on_start.append(self._turn_started)
        turns.on_end.append(self._turn_ended)

    def _turn_started(self) -> None:
        if self._checkpoints:
            self._needed = anyio.Event()
            self._before = self._root.start("a checkpoint", partial(self._take_before, self._needed))

    async def before_write(self) -> None:
        if before := self._before:
            self._needed.set()
            await before.wait()
            state = self._state
            taken = before.result() if before.completed and before is self._before else None
            if taken and state.turn not in state.conversation.checkpoints:
                self._journal.append(Checkpointed(turn=state.turn, before=taken))

    def _turn_ended(self) -> None:
        before, self._before = self._before, None
        if before and not self._needed.is_set():
            before.cancel()
        state = self._state
        if opening := state.conversation.checkpoints.get(state.turn):
            self._after = self._root.start("a checkpoint", partial(self._take_after, opening))

    async def close(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._settle()
        self._root.cancel()
        await self._root.wait()

    async def rewind(self, message_id: str | None, *, conversation: bool, files: bool, preview: bool) -> Rewind:
        if preview:
            return (await self._plan(self._point(message_id), conversation, files))[0]
        return await self._exclusively(partial(self._rewind, self._point(message_id), conversation, files))

    async def redo(self, *, preview: bool) -> Rewind:
        undone = self._state.conversation.undone
        if not undone or not (message := self._state.mail.get(undone[-1].record.message_id)):
            raise Conflict("There is nothing to redo. An undo can be taken back until the next message.")
        record = undone[-1].record
        wanted = {path: (new, old) for path, (old, new) in record.files.items()}

        async def work() -> Rewind:
            plan, versions = await self._check(message, record.conversation, wanted)
            if not preview:
                await self._apply(Redone(), versions, tell_model=not record.conversation)
            return plan

        return await (work() if preview else self._exclusively(work))

    async def diff(self) -> str:
        """What the latest turn that could write has changed."""
        await self._settle()
        if not self._checkpoints or self._off:
            raise Conflict(self._off)
        if not (spans := self._state.conversation.checkpoints):
            return ""
        span = spans[max(spans)]
        return await self._checkpoints.diff(span.before, span.after or await self._checkpoints.take())

    async def _rewind(self, point: Point, conversation: bool, files: bool) -> Rewind:
        jobs = [job for job in self._jobs.running if job.info and job.info.turn >= point.turn]
        for job in jobs:
            job.report = "none" if conversation else "quiet"
            job.cancel("stop")
        for job in jobs:
            await job.lease.wait()
        plan, versions = await self._plan(point, conversation, files)
        if conversation:
            self._jobs.forget_notices(since_turn=point.turn)
        record = Rewound(message_id=point.message.id, conversation=conversation, files=versions)
        await self._apply(record, versions, tell_model=not conversation)
        return plan

    async def _exclusively(self, work: Callable[[], Awaitable[T]]) -> T:
        """Stop the turn, then do `work` to its end even if the caller goes away."""
        if self._turns.blocked:
            raise Conflict("An undo or redo is already under way.")
        self._turns.blocked = True
        stopping = self._turns.halt() if self._turns.current else []

        async def run() -> T:
            for lease in stopping:
                await lease.wait()
            return await work()

        def end(_: Lease[T]) -> None:
            self._turns.blocked = False
            self._turns.advance()

        lease = self._jobs.root.start("an undo", run, end)
        await lease.wait()
        return lease.result()

    async def _plan(self, point: Point, conversation: bool, files: bool) -> tuple[Rewind, FileVersions]:
        wanted: FileVersions = {}
        await self._settle()
        if files and self._checkpoints:
            spans = [span for turn, span in self._state.conversation.checkpoints.items() if turn >= point.turn]
            for span, following in zip(spans, [*spans[1:], None], strict=False):
                after = span.after or (following.before if following else await self._checkpoints.take())
                for path, (old, new) in (await self._checkpoints.changes(span.before, after)).items():
                    wanted[path] = (new, wanted[path][1] if path in wanted else old)
        return await self._check(point.message, conversation, wanted, self._off if files else "")

    async def _check(
        self, message: Message, conversation: bool, wanted: FileVersions, note: str = ""
    ) -> tuple[Rewind, FileVersions]:
        """Keep the changes whose files are still as expected. Looking also saves their present versions for redo."""
        now: dict[str, str | None] = {}
        if wanted and self._checkpoints:
            now = await self._checkpoints.versions(await self._checkpoints.take(), wanted)
        due = {path: change for path, change in sorted(wanted.items()) if now.get(path) != change[1]}
        versions = {path: change for path, change in due.items() if now.get(path) == change[0]}
        files = tuple(
            FileChange(path, "delete" if new is None else "recreate" if old is None else "restore")
            for path, (old, new) in versions.items()
        )
        left = tuple(path for path in due if path not in versions)
        return Rewind(message=message, conversation=conversation, files=files, left_alone=left, note=note), versions

    async def _apply(self, record: Record, versions: FileVersions, *, tell_model: bool) -> None:
        await self._journal.flush()  # a failing disk should show before anything has changed
        self._journal.append(record)
        if versions and tell_model:
            self._inbox.remark(notes.files_rewound(list(versions)))
        await self._journal.flush()
        if versions and self._checkpoints:
            with anyio.CancelScope(shield=True):
                await self._checkpoints.restore({path: new for path, (_, new) in versions.items()})

    def _point(self, message_id: str | None) -> Point:
        """That message, or else the one that began the last turn."""
        points = self._state.conversation.points
        if not points and message_id is None:
            raise Conflict("There is nothing to undo.")
        for point in points:
            if point.turn == points[-1].turn if message_id is None else point.message.id == message_id:
                return point
        raise NotFound(f"The conversation has no message {message_id!r} from the user.")

    async def _settle(self) -> None:
        if self._after:
            await self._after.wait()

    async def _take_before(self, needed: anyio.Event) -> str | None:
        with anyio.move_on_after(HEAD_START_SECONDS):
            await needed.wait()
        return await self._take()

    async def _take_after(self, opening: Checkpointed) -> None:
        if after := await self._take():
            self._journal.append(Checkpointed(turn=opening.turn, before=opening.before, after=after))

    async def _take(self) -> str | None:
        assert self._checkpoints
        try:
            taken = await self._checkpoints.take()
        except (MidturnError, OSError) as error:
            self._off = describe(error)
            self._journal.warn(self._off)
            return None
        self._off = ""
        return taken
