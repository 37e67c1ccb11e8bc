"""Subagents. Each is a session whose root is owned by a job of its parent, so whatever ends the job ends it.

While one of them awaits approval, they all outlast their process. The tools that started them do not, since no call
runs twice: the next owner reopens each subagent, and gives the model its report.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from midturn.base.errors import Closed, ToolError
from midturn.base.secrets import storable
from midturn.base.threads import in_thread
from midturn.core.journal import notes, views
from midturn.core.session.opening import Opening
from midturn.core.session.runtime import Parent, Runtime
from midturn.core.session.session import LiveSession
from midturn.core.types.events import CallStarted, Replied
from midturn.core.types.messages import Message, TurnResult, text_in
from midturn.core.types.setup import Setup
from midturn.core.work.inbox import checked_text
from midturn.core.work.job import About, Job

Open = Callable[[Setup, Parent, Opening], AbstractAsyncContextManager[Runtime]]


class Relative(NamedTuple):
    runtime: Runtime
    title: str
    knows_sender_as: str


async def setup_for(
    parent: Runtime, system: str | None, tools: Collection[str] | None, model: str | None, folder: Path | None
) -> Setup:
    requests = parent.requests
    only = parent.setup.only
    role = notes.SUBAGENT + requests.advice("subagent")
    setup = parent.setup
    inherited = _joined(requests.system, None if parent.parent else role, system)
    prompt: str | Callable[[], Awaitable[str]] = (
        partial(setup.for_subagent, inherited) if setup.for_subagent else inherited
    )
    if folder and not setup.elsewhere:
        raise ToolError("This agent's subagents cannot work in another folder.")
    if folder and setup.elsewhere:
        setup = await setup.elsewhere(folder)
        setup = dataclasses.replace(setup, deps=parent.setup.deps, observer=parent.setup.observer)
        own = setup.system

        async def prompt_there() -> str:
            return _joined(own if isinstance(own, str) else await own(), role, system)

        prompt = prompt_there
    return dataclasses.replace(
        setup,
        model=requests.find(model) if model else requests.model,
        effort=None if model else requests.effort,
        mode="ask",
        system=prompt,
        only=only if tools is None else [name for name in tools if only is None or name in only],
    )


def _joined(*prompts: str | None) -> str:
    return "\n\n".join(filter(None, prompts))


async def run(
    open: Open, setup: Setup, parent: Parent, task: Message, slot: AbstractAsyncContextManager[object], background: bool
) -> str:
    job = parent.job
    async with _child(open, setup, parent, Opening()) as runtime:
        child = LiveSession(runtime)
        # Until it has a slot it is paused on its task, where messages can already queue up behind that.
        runtime.inbox.accept(task)
        await child.pause()
        await runtime.inbox.stored(task.id)
        if background:
            job.detach("agent")
        async with slot:
            if runtime.state.paused:
                await child.resume()
            result = await _result_of(runtime)
    return _last_reply(job, result)


def take_over(open: Open, runtime: Runtime) -> None:
    """Go on with the subagents that the last owner left, each as the job that it was."""
    state = runtime.state
    running = state.open_turn.running if state.open_turn else set()
    for info in [info for info in state.jobs.values() if info.is_running_subagent]:
        starts = (record for record in reversed(state.conversation.transcript) if isinstance(record, CallStarted))
        name = next((start.name for start in starts if start.call_id == info.call_id), "")
        about = About(name, info.title, runtime.requests.tools.get(name), info.call_id)
        job = runtime.jobs.start(runtime.root, partial(_go_on, open, runtime), about)
        job.info = info
        job.foreground = info.call_id in running
        job.begin()
        runtime.turns.subagents[job] = None
        job.when_ended(partial(_forget, runtime, job))
    _drop_stray_approval(runtime)


async def _go_on(open: Open, above: Runtime, job: Job) -> None:
    """Reopen a subagent with the prompt, the tools and the model that it had, and wait for its end."""
    assert job.info
    assert job.info.session
    state = (await in_thread(views.read, above.setup.store, job.info.session)).state
    if not state.configured:  # so it is not known which tools it may have
        raise ToolError(f"The subagent had not begun its task when {notes.BECAUSE['handover']}.")
    folder = None if state.created.folder == storable(str(above.setup.folder)) else state.created.folder
    tools = [tool.name for tool in state.configured.tools]
    setup = await setup_for(above, None, tools, None, Path(folder) if folder else None)
    setup = dataclasses.replace(setup, system=state.configured.system, role=state.created.role, overrides=())
    async with _child(open, setup, Parent(above, job), Opening(state.id, takeover=True, again=True)) as runtime:
        result = await _result_of(runtime)
    job.keep(await job.to_result("interrupted", notes.outlived_its_tool(folder, _last_reply(job, result))))


@contextlib.asynccontextmanager
async def _child(open: Open, setup: Setup, parent: Parent, opening: Opening) -> AsyncIterator[Runtime]:
    """Keep a subagent's session open as that job."""
    above, job = parent
    number = job.register("agent").id
    try:
        async with open(setup, parent, opening) as runtime:
            child = LiveSession(above.children.setdefault(number, runtime))
            job.register("agent", child.id)
            job.progress = partial(_progress, job, runtime)
            job.lease.start("a subagent's progress", partial(_report, child, job))
            if job.call_id:
                above.turns.subagents[job] = runtime.turns
            try:
                yield runtime
            finally:
                _forget(above, job)
    except Closed:  # its root went with the job's lease
        job.lease.check()
        raise
    finally:
        above.children.pop(number, None)


def _forget(above: Runtime, job: Job) -> None:
    """Note that a subagent is over. An approval that an earlier owner asked for it has nobody left to close it."""
    if job.kept:
        return
    above.turns.subagents.pop(job, None)
    if job.info and job.info.session:
        above.approvals.drop_inherited(job.info.session)
    _drop_stray_approval(above)


def _drop_stray_approval(runtime: Runtime) -> None:
    if runtime.state.keeps_subagents and not runtime.turns.subagents:
        runtime.approvals.drop_inherited()


async def _result_of(runtime: Runtime) -> TurnResult:
    child = LiveSession(runtime)
    result = await child.wait(jobs=True)
    while runtime.turns.current:  # a steer came while its end was being stored
        result = await child.wait(jobs=True)
    return result


def _last_reply(job: Job, result: TurnResult) -> str:
    job.lease.check()
    if result.reason == "stopped":
        job.cause = "stop"
    if result.reason != "done":
        raise ToolError(f"The subagent did not finish ({result.reason}). {result.detail}\n{job.progress()}".strip())
    return result.text


def label(runtime: Runtime) -> str | None:
    """Return how a subagent is named to the user."""
    job = runtime.parent.job if runtime.parent else None
    return f"subagent {job.info.id} ({job.title})" if job and job.info else None


def relatives(sender: Runtime) -> dict[str, Relative]:
    """Return the running agents that it can reach, by their addresses."""
    known: dict[str, Relative] = {}
    if sender.parent and (info := sender.parent.job.info):
        above = sender.parent.runtime
        known["parent"] = Relative(above, "your parent", f"your {label(sender)}")
        for id, sibling in sorted(above.children.items()):
            if sibling is not sender:
                known[f"sibling:{id}"] = Relative(
                    sibling, above.jobs.info(id).title, f'"sibling:{info.id}" ({info.title})'
                )
    for id, child in sorted(sender.children.items()):  # they open side by side, in any order
        known[str(id)] = Relative(child, sender.jobs.info(id).title, "your parent")
    return {address: relative for address, relative in known.items() if not relative.runtime.root.cancelled}


async def tell(sender: Runtime, address: str, text: str) -> None:
    known = relatives(sender)
    if not (found := known.get(address) or known.get(f"sibling:{address}")):
        raise ToolError(f"No running agent is called {address!r}. You can reach: {', '.join(known) or 'nobody'}.")
    inbox = found.runtime.inbox
    text = f"[Message from {found.knows_sender_as}]\n{checked_text(text)}"
    id = inbox.post(text, source="agent-message", refusable=True)
    await inbox.stored(id)


async def _report(child: LiveSession, job: Job) -> None:
    async for event in child.events(after=0):
        if isinstance(event, CallStarted):
            await job.output.write(f"{event.name} {event.title}\n".encode())
        elif isinstance(event, Replied) and not event.cut and (text := text_in(event.parts).strip()):
            await job.output.write(f"{text}\n".encode())


def _progress(job: Job, child: Runtime) -> str:
    unfinished = child.state.result.text if child.root.cancelled else child.view().text
    reported = job.output.text()
    return reported if unfinished.strip() in reported else reported + unfinished
