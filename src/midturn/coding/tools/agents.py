"""The tools that start subagents and speak to them."""

from __future__ import annotations

import importlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anyio
from msgspec.structs import replace

from midturn.base.errors import ToolError
from midturn.base.threads import in_thread
from midturn.core.types.tool import Tool, ToolContext
from midturn.library.function import tool

MAX_STAGES = 20
MAX_PROMPTS = 20
"""In one stage."""


class Brief(NamedTuple):
    """What a subagent starts with. None stands for its parent's."""

    system: str | None = None
    tools: Collection[str] | None = None
    model: str | None = None
    role: str = ""


class Named(NamedTuple):
    """A kind of subagent that the user has described."""

    description: str
    brief: Callable[[], Awaitable[Brief]]


def agent_tools(
    max_parallel: int, max_depth: int, named: Mapping[str, Named] | None = None, setup: str = ""
) -> list[Tool]:
    """Make sub_agent, send_message and workflow. `setup` is the command that makes a new worktree ready for use."""
    kinds = named or {}

    def slots() -> anyio.Semaphore:
        # Each session has its own, or parents waiting for their children could hold every slot.
        return anyio.Semaphore(max_parallel)

    def check_depth(context: ToolContext) -> None:
        if context.depth >= max_depth:
            raise ToolError(f"Subagents may nest only {max_depth} deep, and that depth is reached. Do this yourself.")

    async def delegate(
        context: ToolContext,
        prompt: str,
        slot: anyio.Semaphore,
        brief: Brief,
        worktree: str | None,
        *,
        background: bool = False,
    ) -> str:
        """Run a subagent. If it is to have a worktree, `worktree` is the text that names it."""

        async def run(folder: Path | None = None, about: str | None = None) -> str:
            system = "\n\n".join(filter(None, (brief.system, about))) or None
            return await context.delegate(
                prompt,
                slot=slot,
                background=background,
                system=system,
                tools=brief.tools,
                model=brief.model,
                folder=folder,
                role=brief.role,
            )

        if worktree is None:
            return await run()
        subagents = await in_thread(importlib.import_module, "midturn.coding.worktrees.subagents")
        return str(await subagents.delegate(context, worktree, setup, run))

    @tool(read_only=True)
    async def sub_agent(
        prompt: str,
        context: ToolContext,
        description: str = "",
        background: bool = False,
        agent: str = "",
        worktree: bool = False,
    ) -> str:
        """Have a subagent do a task with the same tools, and get its final answer. Several in one reply run at once.

        Args:
            prompt: The whole task. The subagent sees nothing of this conversation.
            description: A few words to name it by.
            background: Go on without waiting. You are told when it ends.
            agent: One of the named agents, if any are listed.
            worktree: Give it its own copy of the repository, if it edits files while others work. You merge after.
        """
        check_depth(context)
        if agent not in (*kinds, "", "general-purpose"):  # which is Claude Code's name for the plain one
            choices = "".join(f", or say {kind}" for kind in kinds)
            raise ToolError(f"There is no agent {agent!r}. Leave it out{choices}.")
        brief = await kinds[agent].brief() if agent in kinds else Brief()
        name = (description or prompt) if worktree else None
        return await delegate(context, prompt, context.local(slots), brief, name, background=background)

    @tool(read_only=True, parallel=False)
    async def workflow(stages: list[list[str] | str], context: ToolContext, worktree: bool = False) -> str:
        """Run stages of subagents, one stage after another, and get all their answers.

        Args:
            stages: Each is a list of prompts that run side by side. In a prompt, {{results}} stands for the answers
                of the stage before.
            worktree: Give each its own copy of your repository. You merge after.
        """
        check_depth(context)
        prompts = [[stage] if isinstance(stage, str) else stage for stage in stages]
        if not 0 < len(prompts) <= MAX_STAGES or not all(0 < len(stage) <= MAX_PROMPTS for stage in prompts):
            raise ToolError(f"A workflow has 1 to {MAX_STAGES} stages, each a list of 1 to {MAX_PROMPTS} prompts.")
        slot = context.local(slots)

        async def step(prompt: str, own: ToolContext) -> str:
            return await delegate(own, prompt, slot, Brief(), prompt if worktree else None)

        return await _run_workflow(prompts, step, context)

    if kinds:
        listed = "".join(f"\n- {name}: {kind.description}" for name, kind in kinds.items())
        description = f"{sub_agent.spec.description}\nThe named agents have prompts and tools of their own:{listed}"
        sub_agent.spec = replace(sub_agent.spec, description=description)
    sub_agent.delegates = True
    workflow.title = _stage_count
    return [sub_agent, send_message, workflow]


@tool(on_steer="finish", read_only=True, parallel=False)
async def send_message(to: str | int, text: str, context: ToolContext) -> str:
    """Send a message to another running agent. It reads it before its next step.

    Args:
        to: "parent", the job id of one of your subagents, or "sibling:ID".
    """
    await context.tell(str(to).strip(), text)
    return "Sent."


send_message.advice["agent_aside"] = "send_message gives it new ones."
send_message.advice["subagent"] = 'send_message reaches "parent" and the siblings that job_list shows.'


def _stage_count(arguments: dict[str, Any]) -> str:
    stages = arguments.get("stages")
    count = len(stages) if isinstance(stages, list) else 0
    return "in 1 stage" if count == 1 else f"in {count} stages"


async def _run_workflow(
    stages: list[list[str]], step: Callable[[str, ToolContext], Awaitable[str]], context: ToolContext
) -> str:
    started: list[list[int]] = []  # the ids of each stage's jobs

    def progress() -> str:
        return "\n\n".join(f"## Stage {n}\n\n{_results(stage, context)}" for n, stage in enumerate(started, 1))

    context.if_cut(progress)
    for number, prompts in enumerate(stages, 1):
        results = _results(started[-1], context) if started else ""
        await context.write(f"Stage {number} of {len(stages)}\n")
        started.append([])
        for prompt in prompts:
            work = partial(step, prompt.replace("{{results}}", results))
            job = await context.start_job(f"stage {number}: {prompt}", "agent", work)
            started[-1].append(job.id)
        ended = [await context.wait_for(id) for id in started[-1]]
        await anyio.lowlevel.checkpoint_if_cancelled()
        if not any(job.outcome == "ok" for job in ended):
            raise ToolError(f"Every subagent of stage {number} failed, so the workflow ended.\n\n{progress()}")
    return progress()


def _results(stage: list[int], context: ToolContext) -> str:
    outcomes = {job.id: job.outcome for job in context.jobs()}

    def one(number: int, id: int) -> str:
        remark = "" if outcomes[id] == "ok" else f" ({outcomes[id] or 'unfinished'})"
        return f"### Result {number}{remark}\n{context.so_far(id)}"

    return "\n\n".join(one(number, id) for number, id in enumerate(stage, 1))
