"""Keeping track of what calls do to files, so that undo can take back that and nothing else.

A file tool says what it writes, and waits for no snapshot of the folder. Any other call that can write waits for a
checkpoint, and is followed by one that nobody waits for. The journal gets the interval between the two.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path

import anyio
from msgspec.structs import replace

from midturn.base import clock
from midturn.base.errors import MidturnError, describe
from midturn.base.ids import new_id
from midturn.base.signal import Signal
from midturn.base.threads import in_thread
from midturn.core.journal import notes
from midturn.core.journal.changes import is_unrecorded
from midturn.core.journal.journal import Journal
from midturn.core.leases import Lease, Root
from midturn.core.types.checkpoints import Checkpoints, Taken
from midturn.core.types.events import Checkpointed, Work, Wrote
from midturn.core.work.inbox import Inbox
from midturn.core.work.job import Job

# A snapshot of a large folder would compete with sending the next request, so it lets that go first.
HEAD_START_SECONDS = 0.05
QUICK_SECONDS = 0.005
EDITS_SECONDS = 2.0
"""The longest that a turn's first request waits to hear of others' edits. A later one gets the news otherwise."""


class _Snapshot:
    lease: Lease[None]

    def __init__(self) -> None:
        self.awaited = anyio.Event()


class _Hooks:
    """Stands for hooks among the calls."""

    started: float | None = None


class Tracker:
    """Takes the checkpoints of one session, and of the subagents that work in its folder."""

    def __init__(
        self, journal: Journal, inbox: Inbox, checkpoints: Checkpoints | None, hides: Callable[[str], bool]
    ) -> None:
        self.checkpoints = checkpoints
        self.hides = hides
        """Whether the model may not be told of that path. It blocks."""
        self.off = ""
        """Why the latest checkpoint failed."""
        self.open: Checkpointed | None = None
        """The record that began the present interval."""
        self._journal = journal
        self._state = journal.state
        self._inbox = inbox
        self._by = new_id()
        self._calls: dict[Job | _Hooks, Work] = {}
        """The calls that run, or have ended since the last checkpoint."""
        self._ended: set[Job | _Hooks] = set()
        self._written: dict[Job, dict[Path, Wrote]] = {}
        # The last checkpoint should outlive the session's root, or the last turn could not be undone.
        self._root = Root(Signal(), lambda _: None)
        self._one_at_a_time = anyio.Lock(fast_acquire=True)
        self._taking: _Snapshot | None = None
        self._next: _Snapshot | None = None
        self._was_quick = False
        self._edits: anyio.Event | None = None
        """Set once the model has been told of others' edits. It lasts from a turn's start to its first checkpoint."""
        self._first: Checkpointed | None = None
        """That checkpoint, until it is recorded."""

    # Calls

    async def before_write(self, job: Job) -> None:
        """Wait for a checkpoint, if the job may write files without saying so."""
        if self.follow(job):
            await self._schedule(now=True).wait()

    def follow(self, job: Job, *, by_user: bool = False) -> bool:
        """Note that a job runs, if it may write files without saying so."""
        if not self.checkpoints or not job.tool or job.tool.read_only or job.tool.tells_writes:
            return False
        command = job.title if job.tool.command_argument else f"{job.name} {job.title}".strip()
        self._calls[job] = Work(command=command, by_user=by_user)
        job.when_ended(partial(self._on_end, job))
        if by_user:
            self._schedule(now=True)
        return True

    async def will_write(self, job: Job, path: Path, content: bytes) -> None:
        if wrote := await self._keep(path, content):
            if job not in self._written:
                job.when_ended(partial(self._written.pop, job))
            self._written.setdefault(job, {})[path] = wrote
            self._journal.append(wrote)
            await self._journal.try_flush()

    async def after_hooks(self, job: Job) -> None:
        """Record what became of a file that the call wrote while hooks ran. That may be a formatter, or the user."""
        for path, wrote in self._written.get(job, {}).items():
            found = await self._keep(path, None)
            for name, (now, _) in found.files.items() if found else ():
                if name in wrote.files and (told := wrote.files[name][1]) != now:
                    command = f"the hooks after {job.name}"
                    self._journal.append(Wrote(files={name: (told, now)}, sure=False, command=command))

    @contextlib.asynccontextmanager
    async def around_hooks(self, name: str, call_id: str | None) -> AsyncIterator[None]:
        """Take checkpoints around hooks that may write any file, as around a command. They may follow that call."""
        if not self.checkpoints:
            yield
            return
        for job, written in self._written.items():
            if job.call_id == call_id:
                written.clear()  # or `after_hooks` would record the same change again
        hooks = _Hooks()
        self._calls[hooks] = Work(command=name)
        try:
            await self._schedule(now=True).wait()
            hooks.started = clock.now()
            yield
        finally:
            self._ended.add(hooks)
            self._schedule()

    # The session

    def prepare(self) -> None:
        """Take a snapshot as a turn starts. It shows others' edits, and leaves its first command less to save."""
        if self.checkpoints:
            self.record_first()
            self._edits = anyio.Event()
            self._schedule()

    def record_first(self) -> None:
        """Record a turn's first checkpoint, for the next turn to compare with.

        It follows a reply or a turn's start, and not the scan's end, so that a session at rest stays silent.
        """
        if first := self._first:
            self._first = None
            self._journal.append(first)

    async def wait_for_edits(self) -> None:
        """Wait until the model has been told what others have edited since its last turn, if that is soon known."""
        seen = self._state.last_seen
        if (edits := self._edits) and (seen.checkpoint or seen.written) and not (seen.large or self.off):
            self._schedule(now=True)
            with anyio.move_on_after(EDITS_SECONDS):
                await edits.wait()

    def mark(self) -> None:
        """Make this a moment that undo can go back to, by telling apart what running calls do before and after."""
        if self._calls:
            self._schedule()
        else:
            self.close_interval()

    async def flush(self, *, first_too: bool = False) -> None:
        """Wait until the journal has all that calls have done so far, and perhaps for the turn's first checkpoint."""
        if self._calls or (first_too and self._edits):
            await self._schedule(now=True).wait()

    def close_interval(self) -> None:
        if opened := self.open:
            self.open = None
            self._journal.append(replace(opened, after=opened.before, calls=()))

    async def close(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self.flush()
            self.close_interval()
        self._root.cancel()
        await self._root.wait()

    # Checkpoints

    def _on_end(self, job: Job) -> None:
        self._ended.add(job)
        self._schedule(soon=self._was_quick and not job.lease.cancelled)

    def _schedule(self, *, now: bool = False, soon: bool = False) -> Lease[None]:
        """Schedule a snapshot, or join the one that is scheduled. Returns the lease to wait for.

        One that has begun is never joined. It may have passed a file just before the user saved it, and the caller
        would take that save for the work of its call. If nobody waits for the one that has begun, it is cancelled to
        make way for one that is wanted `now`.
        """
        snapshot = self._next
        if not snapshot:
            snapshot = self._next = _Snapshot()
            snapshot.lease = self._root.start("a checkpoint", partial(self._take_in_turn, snapshot, soon))
        if now:
            snapshot.awaited.set()
            if self._taking and not self._taking.awaited.is_set():
                self._taking.lease.cancel()
        return snapshot.lease

    async def _take_in_turn(self, snapshot: _Snapshot, soon: bool) -> None:
        if not soon and not snapshot.awaited.is_set():
            with anyio.move_on_after(HEAD_START_SECONDS):
                await snapshot.awaited.wait()
        elif soon:
            await asyncio.sleep(0)  # the call's result goes to the store first, and this runs while the disk works
        async with self._one_at_a_time:
            self._taking = snapshot
            self._next = None
            ended = set(self._ended)
            edits = self._edits
            began = time.time()
            taken = await self._save_folder()
            if edits:
                self._edits = None if self._edits is edits else self._edits  # the next turn may have begun
                self._look_for_edits(None if ended else taken, edits)
            self._record(taken, began, ended, is_first=bool(edits))

    async def _save_folder(self) -> Taken | None:
        assert self.checkpoints
        began = clock.now()
        try:
            taken = await self.checkpoints.take()
            self.off = ""
        except Exception as error:
            taken = None
            self.open = self._first = None
            self._fail(error, missed=any(not work.by_user for work in self._calls.values()))
        self._was_quick = clock.now() - began < QUICK_SECONDS
        return taken

    def _record(self, taken: Taken | None, began: float, ended: set[Job | _Hooks], *, is_first: bool) -> None:
        """Close the open interval at this checkpoint, and open one if calls still run.

        While nothing changes and no message comes, it stays open, which spares most commands two records.
        """
        if (opened := self.open) and taken:
            points = self._state.conversation.points
            message_came = bool(points) and points[-1].delivery.seq > opened.seq
            overtaken = message_came or opened.turn != self._state.turn
            if taken.checkpoint != opened.before or overtaken:  # promise: U5 first
                ran = tuple(work for job, work in self._calls.items() if job.started is not None)
                self._journal.append(replace(opened, after=taken.checkpoint, calls=ran, large=taken.large))
                self.open = None
        for job in ended:
            del self._calls[job]
        self._ended -= ended
        if not self._calls and not self._state.open_turn:
            self.close_interval()
        if not taken or self.open:
            return
        record = Checkpointed(
            turn=self._state.turn, before=taken.checkpoint, by=self._by, began=began, large=taken.large
        )
        seen = self._state.last_seen
        if any(not work.by_user for work in self._calls.values()):
            self._first = None
            self.open = replace(record, calls=tuple(self._calls.values()))
            self._journal.append(self.open)
        elif is_first:
            is_news = seen.checkpoint != taken.checkpoint or seen.written
            self._first = replace(record, after=taken.checkpoint) if is_news else None

    def _look_for_edits(self, taken: Taken | None, told: anyio.Event) -> None:
        """Tell the model which files are not as the session left them. No call waits for this."""
        seen = self._state.last_seen
        before = self._first.before if self._first else seen.checkpoint
        written = {path: version for path, (version, _) in seen.written.items()}
        turn = self._state.turn
        under_way = {path for path, (_, when) in seen.written.items() if when == turn}

        async def look() -> None:
            assert self.checkpoints and taken
            after = taken.checkpoint
            with contextlib.suppress(MidturnError):  # the earlier checkpoint may be gone
                paths = await self.checkpoints.edited(before or after, written, after)
                if paths := [path for path in paths if path not in under_way]:
                    self._inbox.remark(await in_thread(notes.files_edited, self.hides, paths), "edits")

        if taken and (before not in ("", taken.checkpoint) or written.keys() - under_way):
            self._root.start("a look for edits", look, lambda _: told.set())
        else:
            told.set()

    async def _keep(self, path: Path, content: bytes | None) -> Wrote | None:
        try:
            return await self.checkpoints.keep(self._by, path, content) if self.checkpoints else None
        except Exception as error:
            self._fail(error, missed=True)
            return None

    def _fail(self, error: Exception, *, missed: bool) -> None:
        self.off = describe(error)
        self._journal.warn(self.off)
        # An undo can go back to any message, so the gap is recorded once after each.
        conversation = self._state.conversation
        recent = conversation.changes_since(conversation.points[-1]) if conversation.points else conversation.changes
        if missed and not any(map(is_unrecorded, recent)):
            self._journal.append(Checkpointed(turn=self._state.turn, before="", after="", by=self._by))
