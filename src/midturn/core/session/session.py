"""A live session, as programs and surfaces use it.

Every command takes effect before its first `await`, so commands act in the order in which they were started.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace

from midturn.core.base.errors import Cancelled, Conflict, Invalid, ModelError
from midturn.core.journal import notes
from midturn.core.journal.fork import fork
from midturn.core.session.timeline import Rewind, standing
from midturn.core.turn.calls import start_for_user
from midturn.core.types.events import Event, ModeChanged, Record, StatusChanged
from midturn.core.types.messages import Entry, Image, Message, TurnResult, When
from midturn.core.types.model import Model
from midturn.core.types.view import Answer, JobInfo, Question, View

if TYPE_CHECKING:
    from midturn.core.session.handle import Handle
    from midturn.core.session.runtime import Runtime


class Session:
    """Get one from `async with agent.session()`. Use it on that event loop, or through `handle()`."""

    def __init__(self, runtime: Runtime, close: Callable[[], Awaitable[None]]) -> None:
        self.id = runtime.id
        self._runtime = runtime
        self._close = close

    def __repr__(self) -> str:
        return f"<Session {self.id}: {'closed' if self.closed else self._runtime.status}>"

    @property
    def _live(self) -> Runtime:
        self._runtime.require_open()
        return self._runtime

    # Messages

    async def send(
        self,
        text: str,
        when: When = "now",
        id: str | None = None,
        *,
        source: Literal["user", "system"] = "user",
        images: Sequence[Image] = (),
    ) -> Message:
        """Returns once the message is on disk. If the session is idle, it starts a turn."""
        runtime = self._live
        id = runtime.inbox.accept(text, when, id, source, tuple(images))
        runtime.advance()
        return await runtime.inbox.stored(id)

    async def steer(self, text: str, when: Literal["now", "step"] = "now", id: str | None = None) -> Message:
        return await self.send(text, when, id)

    async def follow_up(self, text: str, id: str | None = None) -> Message:
        return await self.send(text, "turn", id)

    async def run(self, text: str) -> TurnResult:
        await self.send(text)
        return await self.wait()

    async def edit(self, id: str, text: str | None = None, when: When | None = None) -> Message:
        """Change a pending message. Raises `Conflict` if it has gone."""
        message = self._live.inbox.edit(id, text, when)
        await self._runtime.journal.flush()
        return message

    async def withdraw(self, id: str) -> Message:
        """Take a pending message back. Raises `Conflict` if it has gone."""
        message = self._live.inbox.withdraw(id)
        await self._runtime.journal.flush()
        return message

    # The turn

    async def wait(self, *, jobs: bool = False) -> TurnResult:
        """The last turn's result, once no follow-up is left. `jobs` outlasts moved-aside jobs and subagents too."""
        runtime = self._runtime
        await runtime.gate.changed.until(
            lambda: (
                not runtime.turn and not (jobs and runtime.state.result.reason == "done" and runtime.jobs.stoppable())
            )
        )
        result = runtime.state.result
        if jobs and result.reason == "done" and runtime.state.hushed and runtime.meter:
            result = replace(result, reason="stopped")  # the stop came after the turn, and ended its jobs
        await runtime.journal.try_flush()
        return result

    async def stop(self, *, all: bool = False) -> bool:
        """End the turn and what it started, and with `all` the background commands too. Returns once they have ended.

        True if this call stopped something. Pending messages are parked.
        """
        before = self._runtime.journal.feed.seq
        leases = self._runtime.halt(everything=all)
        stopped = self._runtime.journal.feed.seq != before
        for lease in leases:
            await lease.wait()
        return stopped

    async def escape(self) -> Literal["question", "stopped", "nothing"]:
        """What Esc does: close the side question if there is one, else stop."""
        if self._runtime.questions.close():
            return "question"
        return "stopped" if not self._runtime.questions.cancelling and await self.stop() else "nothing"

    async def pause(self) -> bool:
        """Hold once the running step is over. False if there is no turn to hold."""
        runtime = self._live
        if runtime.status != "working":
            return False
        runtime.paused = True
        runtime.publish(StatusChanged(what="pausing"))
        return True

    async def resume(self) -> bool:
        """Go on after a pause, stop, error, limit or crash, and let parked messages go. False if nothing waits."""
        resumed = self._live.resume()
        await self._runtime.journal.try_flush()
        return resumed

    async def answer(self, approval_id: str, answer: Answer) -> None:
        self._live.root.approvals.answer(approval_id, answer)

    # Side questions

    async def ask(self, text: str) -> str:
        """Answer a side question. Raises `Cancelled` if it is cancelled or replaced, and `ModelError` if it fails."""
        questions = self._live.questions
        question = await questions.settled(questions.ask(text).id)
        questions.close(question.id)
        if question.state == "answered":
            return question.answer
        raise ModelError(question.error) if question.error else Cancelled("The side question was cancelled.")

    async def open_question(self, text: str) -> Question:
        """Start a side question, whose answer comes as events. It stays in the view until it is closed."""
        return self._live.questions.ask(text)

    async def wait_for_question(self) -> Question | None:
        """The open side question, once it has settled."""
        question = self._runtime.questions.open
        return await self._runtime.questions.settled(question.id) if question else None

    async def close_question(self, id: str | None = None) -> bool:
        """Cancel and dismiss the open side question. False if it is closed already."""
        return self._runtime.questions.close(id)

    async def share(self, question_id: str | None = None) -> Message:
        """Hand a side answer, by default the latest, to the main thread."""
        id, text = self._live.questions.to_share(question_id)
        return await self.send(text, "step", id)

    # Jobs

    async def kill(self, job_id: int) -> bool:
        """End one job or subagent. False if it had ended."""
        if job := self._runtime.jobs.find(job_id):
            job.cancel("kill")
            await job.lease.wait()
        return job is not None

    async def background(self) -> list[JobInfo]:
        """Let the turn go on without the calls that it is waiting for."""
        return [job.detach("background") for job in list(self._live.jobs.running) if job.can_detach]

    async def start_job(self, tool: str, arguments: dict[str, Any]) -> JobInfo:
        """Run a tool for the user, with no approval. The model sees the result with its next request."""
        return start_for_user(self._live, tool, arguments)

    def subagent(self, job_id: int) -> Session:
        """The session of a running subagent, to watch or steer it alone."""
        job = self._runtime.jobs.find(job_id)
        if not job or not job.child:
            raise Conflict(f"Job {job_id} is not a running subagent.")
        return job.child

    # Settings

    async def set_model(self, model: Model | str | None = None, *, effort: str | None = None) -> None:
        """From the next step on. The effort "default" leaves it to the service."""
        runtime = self._live
        if model is not None:
            runtime.use_model(model)
        if effort is not None:
            if not effort.isalpha():
                raise Invalid(f"{effort!r} is not a reasoning effort. Try low, medium, high or default.")
            runtime.effort = None if effort == "default" else effort
        runtime.publish(StatusChanged(what="model"))

    async def set_plan(self, on: bool) -> None:
        """In plan mode, calls that could change something are denied, those awaiting approval included."""
        runtime = self._live
        if on != runtime.state.plan:
            runtime.journal.append(ModeChanged(plan=on))
            runtime.inbox.remark(notes.PLAN_ON if on else notes.PLAN_OFF)
            if on:
                runtime.approvals.deny_all()
        await runtime.journal.flush()

    def set_attended(self, attended: bool) -> None:
        """Say whether anybody can answer approvals. If not, every answer is no."""
        self._runtime.approvals.attended = attended
        if not attended:
            self._runtime.approvals.deny_all()

    # The history

    async def compact(self, focus: str = "") -> None:
        """Summarise the history, now or before the running turn's next step. `wait` outlasts it."""
        runtime = self._live
        if runtime.status == "stopping" or runtime.timeline.busy:
            raise Conflict("The session is busy stopping or undoing. Try again in a moment.")
        (runtime.turn or runtime.begin("compact")).compaction = focus

    async def rewind(
        self, message_id: str | None = None, *, conversation: bool = True, files: bool = True, preview: bool = False
    ) -> Rewind:
        """Go back to just before one of the user's messages, stopping the turn first. A `preview` only looks."""
        return await self._live.timeline.rewind(message_id, conversation=conversation, files=files, preview=preview)

    async def undo(self, *, preview: bool = False) -> Rewind:
        """Rewind the conversation and the files to before the last turn."""
        return await self.rewind(preview=preview)

    async def redo(self, *, preview: bool = False) -> Rewind:
        return await self._live.timeline.redo(preview=preview)

    async def diff(self) -> str:
        """The latest turn's changes to files, as a unified diff."""
        return await self._live.timeline.diff()

    async def fork(self, message_id: str | None = None) -> str:
        """Copy the conversation, whole or up to just before a message, into a new session. Returns its id."""
        return await fork(self._live, message_id)

    # Looking

    def events(self, after: int | None = None) -> AsyncGenerator[Event]:
        """Events from now, or after that `seq` (0 for the whole session), until the session closes."""
        feed = self._runtime.journal.feed
        return feed.follow(feed.seq if after is None else after, self._runtime.view)

    def view(self) -> View:
        return self._runtime.view()

    def history(self) -> list[Entry]:
        """What the model would be sent now."""
        return self._runtime.state.history.entries[:]

    def transcript(self) -> list[Record]:
        """The records of the conversation as it stands: what was compacted is in, and what was undone is out."""
        return standing(self._runtime.journal.feed.records)

    def messages(self) -> list[Message]:
        """The user's messages in the conversation, which are the places to rewind to."""
        return [point.message for point in self._runtime.state.history.points]

    def pending(self) -> list[Message]:
        return list(self._runtime.state.pending.values())

    def jobs(self) -> list[JobInfo]:
        return list(self._runtime.state.jobs.values())

    def questions(self) -> list[Question]:
        return [self._runtime.questions.get(id) for id in self._runtime.state.questions]

    def warn(self, text: str) -> None:
        """Show the user a warning, once."""
        self._runtime.warn(text)

    # Ownership

    def handle(self) -> Handle:
        """The same commands for other threads."""
        from midturn.core.session.handle import Handle

        return Handle(self)

    @property
    def closed(self) -> bool:
        return self._runtime.gate.cancelled

    async def close(self) -> None:
        """Stop everything and let the session go. Leaving the `async with` does this too."""
        await self._close()
