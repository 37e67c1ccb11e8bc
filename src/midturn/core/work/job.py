"""Every call is a job from its first instant.

The session keeps it and the step only waits for it, so moving a call aside is no more than ceasing to wait and
giving its lease another owner. A job gets a number once somebody may need to name it.

This is a job's life, from its start to the record of its end. `results.py` has what the model is told of it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import anyio
from msgspec.structs import replace

from midturn.base import clock
from midturn.core.journal import notes
from midturn.core.journal.journal import Journal
from midturn.core.leases import Lease
from midturn.core.types.events import CallEnded, JobEnded, JobStarted, OutputDelta, Queued, StatusChanged
from midturn.core.types.messages import CallCause, Message, Outcome, Result, Source
from midturn.core.types.terminal import Terminal
from midturn.core.types.tool import Occasion, Report, Tool, ToolContext
from midturn.core.types.view import JobInfo, JobKind, Running
from midturn.core.work import results
from midturn.core.work.output import Output
from midturn.core.work.secret_search import SecretSearch

MAX_TITLE = 200
LATEST_BYTES = 2_000
_CUT_SHORT = ("interrupted", "unknown", "not_started")


class Services(NamedTuple):
    """What every job of a session uses."""

    journal: Journal
    secret_search: SecretSearch
    shows_crashes: bool
    advice: Callable[[Occasion], str]
    reserved: set[int]
    """The numbers that running jobs have chosen, some of which the journal may not have yet."""


class Check(NamedTuple):
    """An `after_call` hook that has to see a call's output before the model does."""

    hook: Callable[..., Any]
    call: ToolContext
    gives_way: bool


class About(NamedTuple):
    """What is known of a job before it starts."""

    name: str
    title: str
    tool: Tool | None
    """None if the model has called one that does not exist."""
    call_id: str | None = None
    by_user: bool = False
    report: Report = "none"
    """How the model hears of its end, if no call stands for it."""


class Job:
    def __init__(
        self,
        services: Services,
        about: About,
        owner: Lease[Any],
        work: Callable[[Job], Awaitable[None]],
        on_end: Callable[[Job], object],
    ) -> None:
        journal = services.journal
        self.name = about.name
        self.title = one_line(journal.secrets.mask(about.title))
        self.tool = about.tool
        self.call_id = about.call_id
        self.info: JobInfo | None = None
        """Set once it has a number."""
        self.foreground = about.call_id is not None
        """Whether a step waits for it, and so whether its end is that call's result."""
        self.started: float | None = None
        self.result: Result | None = None
        self.cause: CallCause | None = None
        """What has ended it before its time."""
        self.output = Output(journal.outputs, journal.secrets, self._show)
        self.diff: str | None = None
        """What its tool has changed, for viewers."""
        self.ports: tuple[int, ...] = ()
        self.terminal: Terminal | None = None
        self.progress: Callable[[], str] = self.output.text
        """Its tool may replace this, to say in its own way how far it has come."""
        self.remarks: Callable[[], Sequence[str]] = tuple
        """Its tool may replace this, to add lines after the output."""
        self.checks: list[Check] = []
        """The checks of its own call, and of any call whose output it passes on."""
        self.left_out = False
        """Whether it was cut short, with output that no check has seen."""
        self.asking = False
        """It waits for an approval that a steer would overtake."""
        self.approvals: set[str] = set()
        """The ids of the approvals that it, or a subagent of its own, is waiting for."""
        self.kept = False
        """It is a subagent that the session's next owner goes on with."""
        self.in_hook_since: float | None = None
        """When a hook began on its result, if that is one that gives way to a steer."""
        self._services = services
        self._journal = journal
        self.by_user = about.by_user
        self._report: Report = "notice" if self.foreground else about.report
        if about.by_user:
            self._report = "quiet"
        self._number: int | None = None
        self._watchers = 0
        self._thought_busy = False
        """Whether it was not waiting for input when the model last looked."""
        self._before_recording: list[Callable[[], object]] = []
        self._on_end = on_end
        self._turn = journal.state.turn
        self.lease = owner.start(f"{self.name}: {self.title}".removesuffix(": "), lambda: work(self), self._end)

    @property
    def age(self) -> float:
        return 0 if self.started is None else clock.now() - self.started

    @property
    def can_detach(self) -> bool:
        waits_well = self.tool is not None and self.tool.on_steer == "detach"
        return waits_well and self.foreground and self.started is not None and not self.lease.cancelled

    @property
    def passed_on(self) -> bool:
        """Whether it is left as it is for the session's next owner to start, or to go on with."""
        if self.kept:
            return True
        # promise: N3.hand_over first
        return self.cause == "handover" and self.foreground and self.call_id in self._unstarted()

    @property
    def awaits_input(self) -> bool:
        return self.terminal is not None and self.terminal.state != "running"

    @property
    def output_checks(self) -> list[Check]:
        """The checks that must see its progress.

        A subagent's progress was checked in its own session, and a file tool's holds none of the file.
        """
        is_agent = self.info is not None and self.info.kind == "agent"
        return [] if is_agent or (self.tool and self.tool.tells_writes) else self.checks

    def known(self) -> str:
        """Return how far it has come."""
        return self._with_remarks(self.progress())

    def news(self) -> str:
        """Return how far it has come since the model last looked, and count all of its output as read."""
        news = self._with_remarks(self.output.unread() if self.progress == self.output.text else self.progress())
        self.output.mark_read()
        self._thought_busy = not self.awaits_input
        return news

    def _with_remarks(self, known: str) -> str:
        if remarks := [*(self.terminal.remarks() if self.terminal else ()), *self.remarks()]:
            known = "\n".join(filter(None, [known.rstrip("\n"), *remarks]))
        return self._journal.secrets.mask(known)

    def begin(self) -> None:
        """Mark the moment from which it may have effects."""
        self.lease.check()
        self.started = clock.now()
        self._journal.publish(StatusChanged(what="activity"))
        self._journal.changed.fire()

    async def run(self, work: Callable[[], Awaitable[object]]) -> Result:
        """Run the job's real work, and keep its result even if a cancellation is on its way."""
        outcome: Outcome = "ok"
        try:
            value = await work()
        except (Exception, SystemExit) as error:
            outcome = "error"
            value = self.explain(error)
        with anyio.CancelScope(shield=True):
            await self.output.finish()
            await self._services.secret_search.after_call(value if isinstance(value, str) else "")
            result = self.keep(await self.to_result(outcome, value))
        return result

    def explain(self, error: BaseException) -> str:
        """Return what the model and viewers may be told of an error."""
        return results.explain(error, self.name, self._journal.secrets, shows_crashes=self._services.shows_crashes)

    async def check(self, result: Result) -> Result:
        """Have its `checks` see the result, which is kept back meanwhile. Unless all end well, nobody ever gets it."""
        if not self.checks:
            return result
        diff = self.diff
        self.diff = None
        self.result = Result(result.call_id, result.outcome, notes.WITHHELD)  # promise: D3
        for hook, call, gives_way in self.checks:
            if (text := await self.run_hook(hook, call, result, gives_way=gives_way)) is not None:
                result = await self.to_result(result.outcome, text)
        self.diff = diff
        return self.keep(result)

    async def run_hook(
        self, hook: Callable[..., Any], call: ToolContext, result: Result, *, gives_way: bool = False
    ) -> object:
        self.in_hook_since = clock.now() if gives_way else None
        self._journal.changed.fire()  # a steer may be waiting for this call
        return await self.lease.call("an after-call hook", hook, call, result)

    async def to_result(self, outcome: Outcome, value: object) -> Result:
        """Make a result of what a tool or a hook returned."""
        return await results.of_value(self._journal, self.call_id or "", outcome, value)

    def keep(self, result: Result) -> Result:
        """Have this recorded when the job ends, however that comes about."""
        if not self.lease.revoked:
            self.result = result
        return result

    def refuse(self) -> None:
        """Note that the user has said no to it."""
        self.cause = "refusal"

    def when_ended(self, callback: Callable[[], object]) -> None:
        """Have `callback` called just before its end is recorded."""
        self._before_recording.append(callback)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Send no notice if it ends within this block, since whoever waits there tells the model."""
        self._watchers += 1
        try:
            yield
        finally:
            self._watchers -= 1

    @contextlib.contextmanager
    def awaiting_approval(self, *, steer_overtakes: bool) -> Iterator[None]:
        self.asking = steer_overtakes
        self.lease.root.changed.fire()  # a steer may be waiting for this call
        try:
            with self.lease.spared(False):
                yield
        finally:
            self.asking = False

    def cancel(self, cause: CallCause, *, quietly: bool = False) -> None:
        """Cancel its work. `quietly` keeps the notice of its end from starting a turn."""
        if quietly:
            self._report = "quiet"
        if not self.lease.cancelled:
            self.cause = cause
            self.lease.cancel()

    def reserve_number(self) -> int:
        """Choose the number that `register` will give it. If it ends before that, the number is free again."""
        if self._number is None:
            reserved = self._services.reserved
            self._number = max((0, *self._journal.state.jobs, *reserved)) + 1
            reserved.add(self._number)
            self.when_ended(partial(reserved.remove, self._number))
        return self._number

    def register(self, kind: JobKind, session: str | None = None) -> JobInfo:
        """Give it a number, or change its kind. An agent stays one."""
        self.lease.check()
        old = self.info or JobInfo(
            id=self.reserve_number(),
            kind=kind,
            title=self.title,
            turn=self._turn,
            call_id=self.call_id,
            by_user=self.by_user,
        )
        new = replace(old, kind="agent" if old.kind == "agent" else kind, session=session or old.session)
        if new != self.info:
            self.info = new
            self._journal.append(JobStarted(job=new))
        return new

    def detach(self, kind: JobKind, why: results.WhyDetached = "asked") -> JobInfo:
        """Let the step go on without it."""
        info = self.register(kind)
        if self.foreground:
            advice = self._services.advice
            self._thought_busy = not self.awaits_input
            known = notes.UNCHECKED + advice("news") if self._is_unchecked() else self.news()
            text = results.detached(info, why, known, advice)
            self._end_call(Result(self.call_id or "", "detached", text), "steer" if why == "steer" else None, known)
            self.lease.move_to(self.lease.root)
        return info

    def outlast(self, kind: JobKind) -> None:
        """Cease to wait for it because it is slow."""
        if not (self.lease.cancelled or self.by_user or (self.info and self.info.kind == "background")):
            self.detach(kind, "slow")

    def show_terminal(self, terminal: Terminal) -> None:
        """Take note of its terminal, or of a change in its state. No step waits for a call that waits for input."""
        self.terminal = terminal
        if self.awaits_input and self.can_detach:
            self.detach("aside", "input")  # promise: P1
        elif self.awaits_input and self._thought_busy and not self._watchers:
            self._thought_busy = False
            self.announce("waits for input")
        self._journal.publish(StatusChanged(what="activity"))
        self._journal.changed.fire()

    def announce(self, what: str) -> None:
        """Tell the model what it does now, such as "waits for input"."""
        if self.info and not self.lease.cancelled:
            text = notes.job_news(self.info.id, self.title, what, self._services.advice("news"))
            self._journal.append(Queued(message=results.notice(text, quiet=self._report != "notice")))

    def view(self) -> Running:
        return Running(
            call_id=self.call_id,
            name=self.name,
            title=self.title,
            seconds=self.age,
            output=self.output.latest(LATEST_BYTES),
            job=self.info,
            foreground=self.foreground,
            skipped=self.output.size > LATEST_BYTES,
            ports=self.ports,
            terminal=self.terminal.state if self.terminal else None,
        )

    def _is_unchecked(self) -> bool:
        """Whether it has output that a hook must see, which neither a stop nor a steer waits for."""
        return bool(self.output_checks and (self.progress != self.output.text or self.known()))

    def _unstarted(self) -> list[str]:
        return list(turn.unstarted) if (turn := self._journal.state.open_turn) else []

    def _show(self, text: str, skipped: bool) -> None:
        job_id = self.info.id if self.info else None
        self._journal.publish(OutputDelta(call_id=self.call_id, job_id=job_id, text=text, skipped=skipped))

    def _end(self, lease: Lease[None]) -> None:
        self.output.close()
        for listener in self._before_recording:
            listener()
        if self.result or not self.passed_on:
            self._record(lease)
        self._on_end(self)

    def _record(self, lease: Lease[None]) -> None:
        """Journal its end: as the call's result if a step waits for it, and as a job's end if it has a number."""
        result = self.result
        known = None
        # A result that it reached in spite of being cancelled is its real one, and the cancelling caused nothing.
        cause = None if lease.cancelled and self.cause != "refusal" else self.cause
        if not result and lease.error and not lease.revoked:
            result = Result(self.call_id or "", "error", self.explain(lease.error))
        elif not result:
            cause = self.cause or "stop"
            self.left_out = self._is_unchecked()
            if self.started is not None:
                known = notes.UNCHECKED if self.left_out else self.known()
            result = Result(self.call_id or "", *self._cut_short(cause, known, lease.revoked))
        self.result = result
        told = self.foreground or self._watchers or self._report == "none"
        if self.foreground:
            self._end_call(result, cause, known)
        if self.info:
            self._journal.append(
                JobEnded(
                    job_id=self.info.id,
                    title=self.title,
                    outcome=result.outcome,
                    text=result.text,
                    notice=None if told else self._notice(self.info, result),
                    cause=cause,
                    output=known,
                )
            )

    def _cut_short(self, cause: CallCause, known: str | None, revoked: bool) -> tuple[Outcome, str]:
        """Return the outcome, and the words for the model, of a job that reached no result."""
        closed = cause == "stop" and not self.foreground and self.lease.root.cancelled
        harmless = self.tool is not None and self.tool.read_only and not self.info
        return results.cut_short(cause, known, closed=closed, revoked=revoked, harmless=harmless)

    def _end_call(self, result: Result, cause: CallCause | None, known: str | None) -> None:
        self.foreground = False
        self._journal.append(
            CallEnded(
                result=result,
                name=self.name,
                title=self.title,
                diff=self.diff,
                job_id=self.info.id if self.info else None,
                cause=cause,
                output=known,
            )
        )

    def _notice(self, info: JobInfo, result: Result) -> Message:
        """Return the message that tells the model of its end."""
        # Whoever cancelled it knows, so that is no reason to wake the model or to end its wait.
        quiet = self._report == "quiet" or (self.lease.cancelled and result.outcome in _CUT_SHORT)
        quiet = quiet and not (self.cause == "kill" and info.kind == "agent")
        text = notes.job_ended(info.id, self.title, result.outcome, result.text, by_user=info.by_user)
        source: Source = "subagent-settled" if info.kind == "agent" else "job-finished"
        return replace(results.notice(text, quiet=quiet), source=source, images=result.images, job_id=info.id)


def one_line(text: str) -> str:
    line = " ".join(text[: MAX_TITLE * 2].split())
    return line if len(line) <= MAX_TITLE else line[: MAX_TITLE - 1] + "…"
