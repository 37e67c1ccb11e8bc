"""Running the calls of one reply, and what a steer does to them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from midturn.base import clock
from midturn.base.errors import NotFound, StorageError, ToolError
from midturn.base.secrets import masks_in
from midturn.core.journal import notes
from midturn.core.journal.journal import Journal
from midturn.core.journal.state import State
from midturn.core.turn.requests import Requests
from midturn.core.turn.turn import Turn
from midturn.core.types.events import CallEnded, CallStarted
from midturn.core.types.messages import Call, CallCause, Result
from midturn.core.types.tool import Tool, ToolContext, telling_argument
from midturn.core.types.view import JobInfo
from midturn.core.work.approvals import Approvals
from midturn.core.work.job import About, Job, one_line
from midturn.core.work.jobs import Jobs
from midturn.core.work.secret_search import SecretSearch
from midturn.core.work.tracker import Tracker


class Calls(Struct, frozen=True, kw_only=True):
    jobs: Jobs
    secret_search: SecretSearch
    requests: Requests
    approvals: Approvals
    context: Callable[[Job, dict[str, Any]], ToolContext]
    top: State
    """That of the top session, whose mode holds for its subagents too."""
    tracker: Tracker
    refusal_halts: bool

    async def run(self, turn: Turn, refused: Iterable[str | None] = ()) -> None:
        """Return when every call has a result, though some may run on as jobs."""
        turn.activity = "running tools"
        cause: CallCause | None = None
        for batch in _batches(list(turn.record.unstarted.values()), self.requests.tools):
            if cause or turn.inbox.user_interrupts:
                break
            turn.lease.check()
            cause = await self._wait_or_steer(turn, [self._start(turn, call, call.id in refused) for call in batch])
        skip(turn.journal, turn.record.unstarted.values(), cause or "steer")

    async def run_inherited(self, turn: Turn) -> None:
        """Go on with the calls that an earlier owner left. None starts that may rely on one that did not finish."""
        cause = await self._wait_or_steer(turn, [job for job in self.jobs.running if job.foreground])
        if not turn.record.unstarted:
            return
        if cause := cause or self._broken_off(turn):
            skip(turn.journal, turn.record.unstarted.values(), cause)
            return
        id = turn.state.id
        with turn.budget.meter.not_counting():
            await turn.journal.changed.until(lambda: not self.approvals.is_left_to(id) or turn.inbox.user_interrupts)
        self.approvals.drop_inherited(id)
        await self.requests.load(turn.lease)
        await self.run(turn, self.approvals.recall(turn.state))

    def start_for_user(self, name: str, arguments: dict[str, Any]) -> JobInfo:
        """Run a tool as a job of the user's, with no hook and no approval."""
        if not (tool := self.requests.tools.get(name)):
            raise NotFound(f"This session has no {name} tool.")
        parsed = tool.parse(arguments)

        async def work(job: Job) -> object:
            await self.secret_search.before_call(arguments)
            return await tool.run(self.context(job, parsed))

        job = self.jobs.spawn(About(name, tool.title(arguments), tool, by_user=True), "aside", work)
        self.tracker.follow(job, by_user=True)
        assert job.info
        return job.info

    def _broken_off(self, turn: Turn) -> CallCause | None:
        """Return why the calls that an earlier owner left must not start, if they must not."""
        left = turn.record.unstarted
        step = turn.state.history.latest_step
        answered = {approval.call_id: answer for approval, answer in self.approvals.given_to(turn.state)}
        if self.refusal_halts and any(answer == "no" and id not in left for id, answer in answered.items()):
            return "refusal"
        if self.approvals.is_left_to(turn.state.id) or answered.keys() & left.keys():  # it had come as far as that call
            return None
        over = (result for result in (step.results if step else ()) if result.call_id not in left)
        return "handover" if any(r.outcome in ("unknown", "interrupted", "not_started") for r in over) else None

    async def _wait_or_steer(self, turn: Turn, jobs: list[Job]) -> CallCause | None:
        """Wait for a batch of calls, and apply any steer to them.

        Returns why the calls after it must not start: they may rely on one that was cut.
        """
        steered = False

        def refused() -> bool:
            return self.refusal_halts and any(job.cause == "refusal" for job in jobs)

        while waiting := [job for job in jobs if job.foreground]:
            steered = steered or turn.inbox.user_interrupts  # which stands, even if the steer is withdrawn
            for job in waiting:
                if job.started is None and not job.cause and refused():
                    job.cancel("refusal")
            delays = [_apply_steers(turn, job) for job in waiting]
            # A call that is too young for a steer gets it later, so the wait ends then even if nothing has changed.
            next_due = min((delay for delay in delays if delay is not None), default=None)
            if any(job.foreground for job in waiting):
                asks = self.approvals.inherited or any(job.approvals for job in waiting)
                with turn.budget.meter.not_counting() if asks else contextlib.nullcontext():
                    await turn.journal.changed.wait(next_due)
        if steered:
            return "steer"
        return "refusal" if refused() else None

    def _start(self, turn: Turn, call: Call, refused: bool) -> Job:
        arguments = msgspec.json.decode(call.arguments)
        tool = self.requests.tools.get(call.name)
        title = (tool.title if tool else telling_argument)(arguments)
        work = partial(self._perform, turn, call, arguments, refused)
        sender = turn.inbox.context_of(None)
        job = sender.run(self.jobs.start, turn.lease, work, About(call.name, title, tool, call.id))
        if tool and tool.delegates:  # now, since the calls of a batch pass their checks in any order
            job.reserve_number()
        return job

    async def _perform(self, turn: Turn, call: Call, arguments: dict[str, Any], refused: bool, job: Job) -> None:
        """Take one call all its way: check it, ask about it, store its start, run it, and let hooks see its result.

        It is `refused` if the user said no to it under an earlier owner.
        """
        if not (tool := job.tool):
            raise ToolError(
                f"There is no tool {call.name!r}. The tools are: {', '.join(self.requests.tools) or 'none'}."
            )
        if call.malformed is not None:
            raise ToolError(f"The arguments must be one JSON object. Call it again. You sent: {call.malformed[:500]}")
        context = self.context(job, tool.parse(arguments))
        await self.secret_search.before_call(arguments)
        if not tool.read_only and (mask := _mask_in(arguments, turn.journal)):
            raise ToolError(notes.holds_a_mask(mask))

        if refused:
            job.refuse()
        reason = notes.REFUSED if refused else await self._objection(turn, job, context)
        if reason:
            job.keep(await job.to_result("denied", f"Denied: {reason}"))
            return
        turn.journal.append(CallStarted(call_id=call.id, name=call.name, title=job.title))
        try:
            await turn.journal.flush(patiently=True)  # promise: H2, N5
        except StorageError as error:
            job.keep(await job.to_result("not_started", f"Not started: {error}"))
            return

        job.checks = turn.checks_of(context)
        job.begin()
        with job.lease.spared(tool.on_stop == "finish"):
            result = await turn.journal.observer.call(context, partial(job.run, partial(tool.run, context)))
            await self._run_after_hooks(turn, job, context, result)
        if result.outcome == "ok" and (turn.hooks("after_call") or turn.hooks("annotate")):
            await self.tracker.after_hooks(job)

    async def _run_after_hooks(self, turn: Turn, job: Job, context: ToolContext, result: Result) -> None:
        try:
            result = await job.check(result)
            for hook in turn.hooks("annotate"):
                if text := await job.run_hook(hook, context, result):
                    result = job.keep(replace(result, text=f"{result.text}\n{text}"))
        except Exception as error:
            context.warn(f"A hook failed after a call of {job.name}. {job.explain(error)}")

    async def _objection(self, turn: Turn, job: Job, context: ToolContext) -> str | None:
        """Return why the call may not run. Plan mode can come on during any wait here, so it is checked around each."""
        tool = context.tool
        looks = await _only_looks(context)

        def plan_mode() -> str | None:
            return notes.PLAN_DENIES if not looks and (context.mode == "plan" or self.top.plan) else None

        for hook in turn.hooks("before_call"):
            arguments = context.arguments
            if reason := plan_mode() or await job.lease.call("a before-call hook", hook, context):
                return plan_mode() or str(reason)
            if context.arguments is not arguments:
                await self.secret_search.before_call(context.arguments)
                job.title = one_line(turn.journal.secrets.mask(tool.title(context.arguments)))
                looks = await _only_looks(context)
        if not looks and not plan_mode():
            await self.tracker.before_write(job)
        return plan_mode()


async def _only_looks(context: ToolContext) -> bool:
    tool = context.tool
    return tool.read_only or bool(context.mode == "plan" and tool.only_looks and await tool.only_looks(context))


def skip(journal: Journal, calls: Iterable[Call], cause: CallCause) -> None:
    """Give calls that were never started their result."""
    for call in list(calls):
        result = Result(call.id, "not_started", f"Not started: {notes.BECAUSE[cause]}.")
        title = one_line(journal.secrets.mask(telling_argument(msgspec.json.decode(call.arguments))))
        journal.append(CallEnded(result=result, name=call.name, title=title, cause=cause))


def _mask_in(arguments: dict[str, Any], journal: Journal) -> str | None:
    """Return a mask that the arguments hold. An earlier owner may have shown one whose secret is not known here."""
    for mask in masks_in(str(arguments)):
        if journal.secrets.has_mask(mask) or journal.state.history.was_shown(mask):
            return mask
    return None


def _batches(calls: list[Call], tools: dict[str, Tool]) -> Iterator[list[Call]]:
    """Group the calls that run side by side: neighbouring reads. Anything else goes alone, in its place."""
    batch: list[Call] = []
    for call in calls:
        if call.name in tools and tools[call.name].parallel:
            batch.append(call)
        else:
            yield from filter(None, (batch, [call]))
            batch = []
    if batch:
        yield batch


def _apply_steers(turn: Turn, job: Job) -> float | None:
    """Apply the pending steers to a call. If it is too young for that, return the seconds until it is not."""
    inbox = turn.inbox
    steering = turn.inbox.steering
    if job.lease.cancelled or not inbox.anyone_interrupts:
        return None
    if job.started is None or job.tool is None or job.asking:
        if inbox.user_interrupts:
            job.cancel("steer")
        return None
    treatment = steering.treatment(job.tool)
    age = job.age
    if job.in_hook_since is not None and job.name not in steering.exclude:  # its tool is done, and only a hook runs
        treatment = "detach"
        age = clock.now() - job.in_hook_since
    if treatment == "finish" or (treatment == "detach" and not inbox.user_interrupts):  # promise: T2 last, T5 first
        return None
    if (too_young := steering.min_elapsed_ms / 1000 - age) > 0:  # promise: T3 false
        return too_young
    if treatment == "detach":
        job.detach("aside", "steer")
    else:
        job.cancel("steer")
    return None
