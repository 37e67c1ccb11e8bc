"""Running the calls of one reply, and what a steer does to them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from midturn.core.base import threads
from midturn.core.base.errors import NotFound, StorageError, ToolError, describe
from midturn.core.journal import notes
from midturn.core.types.events import CallEnded, CallStarted
from midturn.core.types.messages import Call, Result
from midturn.core.types.tool import Tool
from midturn.core.types.view import JobInfo
from midturn.core.work.context import ToolContext
from midturn.core.work.jobs import Job

if TYPE_CHECKING:
    from midturn.core.session.runtime import Runtime
    from midturn.core.turn.turn import Turn


async def run_calls(turn: Turn) -> None:
    """Return when every call has a result, though some may run on as jobs."""
    runtime = turn.runtime
    turn.activity = "running tools"
    for batch in _batches(list(turn.unstarted.values()), runtime.tools):
        if runtime.inbox.user_interrupts:
            break
        turn.lease.check()
        jobs = [_start(turn, call) for call in batch]
        steered = False
        while waiting := [job for job in jobs if job.foreground]:
            steered = steered or runtime.inbox.user_interrupts
            delays = [delay for job in waiting if (delay := _steer(runtime, job))]
            if any(job.foreground for job in waiting):
                await runtime.gate.changed.wait(min(delays, default=None))
        if steered:  # even if the steer was withdrawn since: later calls may rely on those that it cut
            break
    skip_calls(turn, "a new message arrived")


def skip_calls(turn: Turn, because: str) -> None:
    """Give the calls that were never started their result."""
    for call in turn.unstarted.values():
        result = Result(call.id, "not_started", f"Not started: {because}.")
        title = turn.runtime.secrets.mask(_title(msgspec.json.decode(call.arguments)))[:200]
        turn.runtime.journal.append(CallEnded(result=result, name=call.name, title=title))
    turn.unstarted.clear()


def start_for_user(runtime: Runtime, name: str, arguments: dict[str, Any]) -> JobInfo:
    if not (tool := runtime.tools.get(name)):
        raise NotFound(f"This session has no {name} tool.")
    parsed = tool.parse(arguments)

    async def work(context: ToolContext) -> object:
        context.arguments, context.job.tool = parsed, tool
        return await tool.run(context)

    job = runtime.jobs.spawn(name, f"the user ran: {_title(arguments)}", "aside", work, report="quiet")
    assert job.info
    return job.info


def _batches(calls: list[Call], tools: dict[str, Tool]) -> Iterator[list[Call]]:
    """Neighbouring reads go together. Anything else goes alone, in its place."""
    batch: list[Call] = []
    for call in calls:
        if call.name in tools and tools[call.name].parallel:
            batch.append(call)
        else:
            yield from filter(None, (batch, [call]))
            batch = []
    if batch:
        yield batch


def _steer(runtime: Runtime, job: Job) -> float | None:
    """Apply the pending steers to a call. If it is too young for that, return the seconds until it is not."""
    inbox, steering = runtime.inbox, runtime.setup.steering
    if job.lease.cancelled or not inbox.anyone_interrupts:
        return None
    if job.started is None or job.tool is None:
        if inbox.user_interrupts:
            job.cancel("steer")
        return None
    treatment = steering.treatment(job.tool)
    if treatment == "finish" or (treatment == "detach" and not inbox.user_interrupts):
        return None
    if (too_young := steering.min_elapsed_ms / 1000 - job.age) > 0:
        return too_young
    if treatment == "detach":
        job.detach("aside")
    else:
        job.cancel("steer")
    return None


def _start(turn: Turn, call: Call) -> Job:
    arguments = msgspec.json.decode(call.arguments)
    work = partial(_perform, turn.runtime, call, arguments)
    del turn.unstarted[call.id]
    return Job(turn.runtime, turn.lease, work, name=call.name, title=_title(arguments), call_id=call.id)


async def _perform(runtime: Runtime, call: Call, arguments: dict[str, Any], job: Job) -> None:
    tool = job.tool = runtime.tools.get(call.name)
    if not tool:
        raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(runtime.tools) or 'none'}.")
    if call.malformed is not None:
        raise ToolError(f"The arguments must be one JSON object. Call it again. You sent: {call.malformed[:500]}")
    context = ToolContext(runtime, job, tool.parse(arguments))

    if reason := await _objection(tool, context):
        await job.keep("denied", f"Denied: {reason}")
        return
    runtime.journal.append(CallStarted(call_id=call.id, name=call.name, title=job.title))
    try:
        await runtime.journal.flush()
    except StorageError as error:
        await job.keep("not_started", f"Not started: {error}")
        return

    job.begin()
    result = await job.conclude(partial(tool.run, context))

    for hook in runtime.hooks("after_call"):
        try:
            text = await job.lease.run("an after-call hook", partial(threads.call, hook, context, result))
        except Exception as error:
            text = f"{result.text}\n[A hook failed after this call: {describe(error)}]"
        if text is not None:
            result = await job.keep(result.outcome, text)


async def _objection(tool: Tool, context: ToolContext) -> str | None:
    """Why the call may not run. Plan mode can come on during any of these waits, so it is looked at around each."""
    runtime = context.runtime

    def plan_mode() -> str | None:
        return notes.PLAN_DENIES if runtime.root.state.plan and not tool.read_only else None

    for hook in runtime.hooks("before_call"):
        reason = plan_mode() or await context.job.lease.run("a before-call hook", partial(threads.call, hook, context))
        if reason:
            return plan_mode() or str(reason)
    if not tool.read_only and not plan_mode():
        await runtime.root.timeline.before_write()
    return plan_mode()


def _title(arguments: dict[str, Any]) -> str:
    """The argument that says most about a call."""
    telling = (arguments.get(name) for name in ("command", "pattern", "path", "description"))
    return str(next((v for v in (*telling, *arguments.values()) if isinstance(v, str | int) and v != ""), ""))
