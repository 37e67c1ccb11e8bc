"""Every call is a job from its first instant.

The session keeps it and the step only waits for it, so moving a call aside is no more than ceasing to wait and
giving its lease another owner. A job gets a number once somebody may need to name it.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Literal

import anyio
import msgspec
from msgspec.structs import replace

from midturn.core.base.errors import NotFound, describe
from midturn.core.base.leases import Lease
from midturn.core.journal import notes
from midturn.core.types.events import CallEnded, JobEnded, JobStarted, OutputDelta
from midturn.core.types.messages import Image, Message, Outcome, Result, Source
from midturn.core.types.view import JobInfo, JobKind, Running
from midturn.core.work.context import ToolContext
from midturn.core.work.inbox import new_id
from midturn.core.work.output import Output

if TYPE_CHECKING:
    from midturn.core.session.runtime import Runtime
    from midturn.core.session.session import Session
    from midturn.core.types.tool import Tool

MAX_RESULT_CHARACTERS = 60_000
MAX_TITLE = 200
LATEST_BYTES = 2_000

Cause = Literal["stop", "steer", "kill"]
Report = Literal["notice", "quiet", "none"]
"""How the model hears of a job's end: by a notice that can wake it, with its next request, or not at all."""

_BECAUSE: dict[Cause, str] = {
    "stop": "the turn was stopped",
    "steer": "a new message arrived",
    "kill": "it was killed on request",
}


class Job:
    def __init__(
        self,
        runtime: Runtime,
        owner: Lease[Any],
        work: Callable[[Job], Awaitable[None]],
        *,
        name: str,
        title: str,
        call_id: str | None = None,
        report: Report = "notice",
    ) -> None:
        self.name = name
        self.title = _one_line(runtime.secrets.mask(title))
        self.call_id = call_id
        self.tool: Tool | None = None
        self.info: JobInfo | None = None
        self.foreground = call_id is not None
        """Whether a step waits for it, and so whether its end is that call's result."""
        self.started: float | None = None
        self.result: Result | None = None
        self.diff: str | None = None
        """What it changed, for viewers."""
        self.child: Session | None = None
        self.output = Output(runtime.journal.log.outputs, runtime.secrets, self._show)
        self.progress: Callable[[], str] = self.output.text
        """What is known so far."""
        self.report = report
        self.watchers = 0
        self._runtime = runtime
        self._cause: Cause = "stop"
        self._turn = runtime.state.turn
        runtime.jobs.running[self] = None
        self.lease = owner.start(f"{name}: {self.title}".removesuffix(": "), lambda: work(self), self._end)

    @property
    def age(self) -> float:
        return 0 if self.started is None else time.monotonic() - self.started

    @property
    def can_detach(self) -> bool:
        waits_well = self.tool is not None and self.tool.on_steer == "detach"
        return waits_well and self.foreground and self.started is not None and not self.lease.cancelled

    def begin(self) -> None:
        """From here on it may have effects."""
        self.lease.check()
        self.started = time.monotonic()
        self.lease.gate.changed.fire()

    async def conclude(self, work: Callable[[], Awaitable[object]]) -> Result:
        """Run the job's real work, and keep its result even if a cancellation is on its way."""
        outcome: Outcome = "ok"
        try:
            value = await work()
        except (Exception, SystemExit) as error:
            outcome, value = "error", describe(error)
        with anyio.CancelScope(shield=True):
            await self.output.finish()
            result = await self.keep(outcome, value)
        return result

    async def keep(self, outcome: Outcome, value: object) -> Result:
        text, images = _content(value)
        text = self._runtime.secrets.mask(text)
        if len(text) > MAX_RESULT_CHARACTERS:
            whole = Output(self._runtime.journal.log.outputs, self._runtime.secrets)
            await whole.write(text.encode())
            await whole.finish()
            text = whole.text()
        result = Result(self.call_id or "", outcome, text if text.strip() else "(no output)", images)
        if not self.lease.revoked:
            self.result = result
        return result

    def cancel(self, cause: Cause) -> None:
        if not self.lease.cancelled:
            self._cause = cause
            self.lease.cancel()

    def enlist(self, kind: JobKind, session: str | None = None) -> JobInfo:
        """Give it a number, or change its kind. An agent stays one."""
        self.lease.check()
        jobs = self._runtime.state.jobs
        old = self.info or JobInfo(
            id=max(jobs, default=0) + 1, kind=kind, title=self.title, turn=self._turn, call_id=self.call_id
        )
        new = replace(old, kind="agent" if old.kind == "agent" else kind, session=session or old.session)
        if new != self.info:
            self.info = new
            self._runtime.journal.append(JobStarted(job=new))
        return new

    def detach(self, kind: JobKind) -> JobInfo:
        """Let the step go on without it."""
        info = self.enlist(kind)
        if self.foreground:
            note = notes.moved_aside if kind == "aside" else notes.in_background
            self._end_call(Result(self.call_id or "", "detached", note(info.id, self._known())))
            self.lease.move_to(self._runtime.gate)
        return info

    def view(self) -> Running:
        return Running(
            call_id=self.call_id,
            name=self.name,
            title=self.title,
            seconds=self.age,
            output=self.output.latest(LATEST_BYTES),
            job=self.info,
            foreground=self.foreground,
        )

    def _known(self) -> str:
        return self._runtime.secrets.mask(self.progress())

    def _show(self, text: str, skipped: bool) -> None:
        job_id = self.info.id if self.info else None
        self._runtime.publish(OutputDelta(call_id=self.call_id, job_id=job_id, text=text, skipped=skipped))

    def _end(self, lease: Lease[None]) -> None:
        del self._runtime.jobs.running[self]
        self.output.close()
        result = self.result = self.result or Result(self.call_id or "", *self._unfinished(lease))
        told = self.foreground or self.watchers or self.report == "none"
        if self.foreground:
            self._end_call(result)
        if self.info:
            notice = None if told else self._notice(self.info, result)
            self._runtime.journal.append(
                JobEnded(job_id=self.info.id, title=self.title, outcome=result.outcome, text=result.text, notice=notice)
            )
            self._runtime.advance()

    def _unfinished(self, lease: Lease[None]) -> tuple[Outcome, str]:
        because = _BECAUSE[self._cause]
        if lease.error and not lease.revoked:
            return "error", self._runtime.secrets.mask(describe(lease.error))
        if self.started is None:
            return "not_started", f"Not started: {because}."
        mark = f"{notes.INTERRUPTED_BY_STEERING}: " if self._cause == "steer" else ""
        known = notes.so_far(self._known())
        if lease.revoked:
            return "unknown", f"{mark}Outcome unknown: {because}, but it did not end and may still be running.\n{known}"
        effects = "" if self.tool and self.tool.read_only and not self.info else " It may have had effects."
        return "interrupted", f"{mark}It started and was interrupted, because {because}.{effects}\n{known}"

    def _end_call(self, result: Result) -> None:
        self.foreground = False
        diff = self.diff and self._runtime.secrets.mask(self.diff)
        job_id = self.info.id if self.info else None
        self._runtime.journal.append(
            CallEnded(result=result, name=self.name, title=self.title, diff=diff, job_id=job_id)
        )

    def _notice(self, info: JobInfo, result: Result) -> Message:
        source: Source = "subagent-settled" if info.kind == "agent" else "job-finished"
        text = f"[Job {info.id} ({self.title}) has ended: {result.outcome}]\n{result.text}"
        # Whoever cancelled it knows, so that is no reason to wake the model or to end its wait.
        quiet = self.report == "quiet" or result.outcome in ("interrupted", "unknown", "not_started")
        quiet = quiet and not (self._cause == "kill" and info.kind == "agent")
        when: Literal["step", "now"] = "step" if quiet else "now"
        message_id = self._runtime.jobs.notices[info.id] = new_id()
        return Message(id=message_id, text=text, source=source, when=when, quiet=quiet, images=result.images)


class Jobs:
    """A session's running calls and jobs."""

    def __init__(self, runtime: Runtime) -> None:
        self.running: dict[Job, None] = {}
        self.notices: dict[int, str] = {}
        self._runtime = runtime

    def spawn(
        self,
        name: str,
        title: str,
        kind: JobKind,
        work: Callable[[ToolContext], Awaitable[object]],
        *,
        owner: Lease[Any] | None = None,
        report: Report = "notice",
    ) -> Job:
        """Start a listed job that no call stands for. If it is cancelled at once, `work` never runs."""

        async def run(job: Job) -> None:
            job.begin()
            await job.conclude(lambda: work(ToolContext(self._runtime, job, {})))

        owner = owner or self._runtime.gate
        owner.check()
        job = Job(self._runtime, owner, run, name=name, title=title, report=report)
        job.enlist(kind)
        return job

    def info(self, id: int) -> JobInfo:
        jobs = self._runtime.state.jobs
        if id not in jobs:
            raise NotFound(f"There is no job {id}. " + (f"The last is {max(jobs)}." if jobs else "None has started."))
        return jobs[id]

    def find(self, id: int) -> Job | None:
        """The job with that number, if it still runs."""
        self.info(id)
        return next((job for job in self.running if job.info and job.info.id == id), None)

    def stoppable(self) -> list[Job]:
        """The jobs that a plain stop ends, besides the calls of the turn."""
        turn = self._runtime.turn
        return [
            job
            for job in self.running
            if job.info
            and (
                job.info.kind in ("aside", "agent")
                or (job.info.kind == "leftover" and turn and turn.number == job.info.turn)
            )
        ]

    def forget_notices(self, since_turn: int) -> None:
        for id in [id for id in self.notices if self.info(id).turn >= since_turn]:
            self._runtime.inbox.discard(self.notices.pop(id))

    async def collect(self, id: int, seconds: float | None) -> str | None:
        """Wait for a job's result, on the model's behalf, so that no notice repeats it. None if it still runs."""
        if job := self.find(id):
            job.watchers += 1
            try:
                with anyio.move_on_after(seconds):
                    await job.lease.wait()
            except asyncio.CancelledError:
                if not job.lease.ended:  # if it has, this wait is the only one to carry its result
                    raise
            finally:
                job.watchers -= 1
            if not job.lease.ended:
                return None
        self._runtime.inbox.discard(self.notices.pop(id, ""))
        return self._runtime.state.job_results.get(id, notes.UNKNOWN)


def _content(value: object) -> tuple[str, tuple[Image, ...]]:
    """What a tool returned, as the text and images of its result."""
    items = value if isinstance(value, list | tuple) else [value]
    if images := tuple(item for item in items if isinstance(item, Image)):
        captions = [_content(item)[0] for item in items if not isinstance(item, Image)]
        return "\n".join(captions).strip() or f"(an image, {images[0].media_type})", images
    if value is None or isinstance(value, str):
        return value or "", ()
    return msgspec.json.encode(value, enc_hook=str).decode(), ()


def _one_line(text: str) -> str:
    line = " ".join(text[: MAX_TITLE * 2].split())
    return line if len(line) <= MAX_TITLE else line[: MAX_TITLE - 1] + "…"
