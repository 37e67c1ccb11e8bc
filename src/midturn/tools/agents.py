"""Subagents. Each is a session whose gate is owned by a job of its parent, so whatever ends the job ends it."""

from __future__ import annotations

import dataclasses
from functools import partial

import anyio

from midturn.core.base.errors import ToolError
from midturn.core.session.lifecycle import open_session
from midturn.core.session.runtime import Runtime
from midturn.core.session.session import Session
from midturn.core.types.events import CallStarted, Replied
from midturn.core.types.messages import text_in
from midturn.core.types.tool import Tool, tool
from midturn.core.work.context import ToolContext
from midturn.core.work.inbox import checked_text
from midturn.core.work.jobs import Job

MAX_STAGES = 20
MAX_PROMPTS = 20
"""In one stage."""

_ROLE = (
    "You are a subagent: another agent gave you the task below, and gets your last reply as its result, so make that "
    'reply complete. send_message reaches "parent" and the siblings that job_list shows.'
)


def agent_tools(max_parallel: int, max_depth: int) -> list[Tool]:
    def slots() -> anyio.Semaphore:
        # Each session has its own, or parents waiting for their children could hold every slot.
        return anyio.Semaphore(max_parallel)

    def check_depth(runtime: Runtime) -> None:
        if len(runtime.lineage) > max_depth:
            raise ToolError(f"Subagents may nest only {max_depth} deep, and that depth is reached. Do this yourself.")

    @tool(read_only=True)
    async def sub_agent(prompt: str, context: ToolContext, description: str = "", background: bool = False) -> str:
        """Have a subagent do a task with the same tools, and get its final answer. Several in one reply run at once.

        Args:
            prompt: The whole task. The subagent sees nothing of this conversation.
            description: A few words to name it by.
            background: Go on without waiting. You are told when it ends.
        """
        check_depth(context.runtime)
        return await _run_child(checked_text(prompt), context.local(slots), context, background=background)

    @tool(read_only=True, parallel=False)
    async def workflow(stages: list[list[str] | str], context: ToolContext) -> str:
        """Run stages of subagents, one stage after another, and get all their answers.

        Args:
            stages: Each is a list of prompts that run side by side. In a prompt, {{results}} stands for the answers
                of the stage before.
        """
        check_depth(context.runtime)
        prompts = [[stage] if isinstance(stage, str) else stage for stage in stages]
        if not 0 < len(prompts) <= MAX_STAGES or not all(0 < len(stage) <= MAX_PROMPTS for stage in prompts):
            raise ToolError(f"A workflow has 1 to {MAX_STAGES} stages, each a list of 1 to {MAX_PROMPTS} prompts.")
        return await _run_workflow(prompts, context.local(slots), context)

    return [sub_agent, send_message, workflow]


@tool(on_steer="finish", read_only=True, parallel=False)
async def send_message(to: str | int, text: str, context: ToolContext) -> str:
    """Send a message to another running agent. It reads it before its next step.

    Args:
        to: "parent", the job id of one of your subagents, or "sibling:ID".
    """
    sender = context.runtime
    target, sender_is = _addressee(sender, str(to).strip())
    id = target.inbox.accept(f"[Message from {sender_is}]\n{checked_text(text)}", source="agent-message")
    target.advance()
    await target.inbox.stored(id)
    return "Sent."


def _addressee(sender: Runtime, to: str) -> tuple[Runtime, str]:
    """The session that `to` names, and how the sender is known there."""
    known: dict[str, tuple[Runtime, str]] = {}
    if sender.parent and sender.job and sender.job.info:
        known["parent"] = (sender.parent, f"your {sender.label}")
        for id, sibling in _children(sender.parent).items():
            if sibling is not sender:
                known[f"sibling:{id}"] = (sibling, f'"sibling:{sender.job.info.id}" ({sender.job.title})')
    known |= {str(id): (child, "your parent") for id, child in _children(sender).items()}
    if found := known.get(to) or known.get(f"sibling:{to}"):
        return found
    raise ToolError(f"No running agent is called {to!r}. You can reach: {', '.join(known) or 'nobody'}.")


def _children(runtime: Runtime) -> dict[int, Runtime]:
    return {
        job.info.id: job.child._runtime
        for job in runtime.jobs.running
        if job.info and job.child and not job.child.closed
    }


async def _run_child(prompt: str, slots: anyio.Semaphore, context: ToolContext, *, background: bool = False) -> str:
    parent, job = context.runtime, context.job
    job.enlist("agent")  # now, so that siblings are numbered in the order of their calls
    system = parent.system or ""
    setup = dataclasses.replace(
        parent.setup,
        model=parent.model,
        effort=parent.effort,
        system=system if parent.parent else f"{system}\n\n{_ROLE}".strip(),
    )
    async with open_session(setup, parent=(parent, job)) as child:
        job.enlist("agent", child.id)
        job.child = child
        job.progress = lambda: _progress(job, child)
        job.lease.start("a subagent's progress", partial(_report, child, context))
        # Until it has a slot it is paused on its task, where messages can already queue up behind that.
        task = child._runtime.inbox.accept(prompt)
        child._runtime.advance()
        await child.pause()
        await child._runtime.inbox.stored(task)
        if background:
            job.detach("agent")
        async with slots:
            if child._runtime.paused:
                await child.resume()
            result = await child.wait(jobs=True)
    job.lease.check()
    if result.reason != "done":
        raise ToolError(f"The subagent did not finish ({result.reason}). {result.detail}\n{job.progress()}".strip())
    return result.text


async def _report(child: Session, context: ToolContext) -> None:
    async for event in child.events(after=0):
        if isinstance(event, CallStarted):
            await context.write(f"{event.name} {event.title}\n")
        elif isinstance(event, Replied) and not event.cut and (text := text_in(event.parts).strip()):
            await context.write(f"{text}\n")


def _progress(job: Job, child: Session) -> str:
    unfinished = child._runtime.state.result.text if child.closed else child.view().text
    reported = job.output.text()
    return reported if unfinished.strip() in reported else reported + unfinished


async def _run_workflow(stages: list[list[str]], slots: anyio.Semaphore, context: ToolContext) -> str:
    job = context.job
    job.title = f"in {len(stages)} stage{'s' * (len(stages) > 1)}"
    job.enlist("agent")
    started: list[list[Job]] = []
    job.progress = lambda: "\n\n".join(f"## Stage {n}\n\n{_results(stage)}" for n, stage in enumerate(started, 1))
    for number, prompts in enumerate(stages, 1):
        results = _results(started[-1]) if started else ""
        await context.write(f"Stage {number} of {len(stages)}\n")
        started.append(
            [
                context.runtime.jobs.spawn(
                    "sub_agent",
                    f"stage {number}: {prompt}",
                    "agent",
                    partial(_run_child, prompt.replace("{{results}}", results), slots),
                    owner=job.lease,
                    report="none",
                )
                for prompt in prompts
            ]
        )
        for child in started[-1]:
            await child.lease.wait()
        job.lease.check()
        if not any(child.result and child.result.outcome == "ok" for child in started[-1]):
            raise ToolError(f"Every subagent of stage {number} failed, so the workflow ended.\n\n{job.progress()}")
    return job.progress()


def _results(stage: list[Job]) -> str:
    def one(number: int, child: Job) -> str:
        if not child.result:
            return f"### Result {number} (unfinished)\n{child.progress()}"
        failed = "" if child.result.outcome == "ok" else f" ({child.result.outcome})"
        return f"### Result {number}{failed}\n{child.result.text}"

    return "\n\n".join(one(number, child) for number, child in enumerate(stage, 1))
