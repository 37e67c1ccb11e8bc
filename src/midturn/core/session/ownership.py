"""What whoever holds many sessions needs to know of each, beyond its commands."""

from __future__ import annotations

from pathlib import Path

from midturn.base.errors import Conflict
from midturn.core.journal.fork import fork
from midturn.core.session.session import LiveSession
from midturn.core.types.setup import Setup
from midturn.core.types.terminal import Terminal


class Ownership:
    """A live session as its host or its pool sees it: whether it works, is in use, or can be let go."""

    def __init__(self, session: LiveSession) -> None:
        self._runtime = session._runtime
        self.state = self._runtime.state
        self.presence = self._runtime.presence
        self.changed = self._runtime.journal.changed

    @property
    def seq(self) -> int:
        return self._runtime.journal.feed.seq

    @property
    def working(self) -> bool:
        """Whether the agent has more to do, now or once it is approved. Background commands do not count."""
        runtime = self._runtime
        return runtime.turns.status != "idle" or bool(runtime.jobs.awaited())

    @property
    def in_use(self) -> bool:
        """Whether a client is attached, or a command, an undo or a side question is under way."""
        question = self._runtime.questions.open
        answering = question is not None and question.state == "answering"
        return bool(self.presence.holds) or self._runtime.turns.is_undoing or answering

    def terminal(self, job_id: int) -> Terminal | None:
        """Return a job's terminal, or None if the job has ended."""
        jobs = self._runtime.jobs
        return jobs.terminal(job_id) if jobs.find(job_id) else None

    @property
    def has_jobs(self) -> bool:
        return any(job.info for job in self._runtime.jobs.running)

    @property
    def idle(self) -> bool:
        """Whether the store has all of it, so that letting it go now would cut nothing short."""
        turns = self._runtime.turns
        return not (  # promise: N6 false
            (turns.current and not turns.awaits_user)
            or self.in_use
            or self.has_jobs
            or self._runtime.journal.feed.visible < self.seq
        )

    @property
    def ended(self) -> bool:
        """Whether it has begun to close on purpose, and not for a next owner. A subagent moves with its parents."""
        runtime = self._runtime
        return runtime.root.cancelled and not (runtime.handed_over or runtime.top.handed_over)

    @property
    def lost(self) -> bool:
        """Whether the store has given the session to another owner."""
        return self._runtime.journal.writer.disowned

    def remark(self, text: str) -> None:
        """Tell the model something with the next request, without causing one."""
        self._runtime.inbox.remark(text)

    async def masked_diff(self, diff: str) -> str:
        return await self._runtime.secret_search.masked_diff(diff)

    async def fork_into(self, folder: Path, message_id: str | None) -> str:
        return await fork(self._runtime.journal, self._runtime.setup.store, message_id, folder)

    @property
    def setup(self) -> Setup:
        return self._runtime.setup

    def require_open(self) -> None:
        self._runtime.require_open()

    def end(self) -> None:
        """Stop all of its work, so that no next owner finds any, and begin to close it."""
        if self._runtime.parent:
            raise Conflict(f"That is a subagent. Close its parent, session {self.state.created.parent}, or stop it.")
        self._runtime.turns.stop(everything=True)  # promise: L4
        self._runtime.shut()

    async def opened(self) -> None:
        """Wait until the session can take commands. A transport is there before that."""
        await self._runtime.opened.wait()

    async def flush(self) -> None:
        await self._runtime.journal.flush()

    async def released(self) -> None:
        """Wait until it has closed, whoever closes it."""
        await self._runtime.released.wait()
