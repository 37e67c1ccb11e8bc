"""The bash tool."""

from __future__ import annotations

import signal
from typing import Annotated

import anyio
from msgspec import Meta

from midturn.core.base.errors import ToolError
from midturn.core.journal import notes
from midturn.core.types.function import FunctionTool
from midturn.core.types.tool import Preview, Tool, ToolContext
from midturn.core.types.view import JobKind
from midturn.tools.processes.supervisor import Supervisor, shell
from midturn.tools.processes.tree import Tree

DEFAULT_TIMEOUT = 600.0

# What ends just after its shell, as the reader of `>(...)` does, is part of the command and not worth a job.
STRAGGLER_SECONDS = 0.05

_DESCRIPTION = """Run a command with bash in the working folder, and return its stdout and stderr.
Each call is a new shell with no terminal and an empty stdin. Long output is cut in the middle and saved to a file.

Args:
    timeout: Seconds before it is ended. Default: {timeout:g}, or none in the background.
    background: Return at once and run it as a job. For servers, watchers and long builds.
"""


def bash_tool(supervisor: Supervisor, default_timeout: float = DEFAULT_TIMEOUT) -> Tool:
    async def bash(
        context: ToolContext,
        command: str,
        timeout: Annotated[float, Meta(ge=0)] | None = None,
        background: bool = False,
    ) -> str:
        keys = context.secrets
        async with await supervisor.start(shell(command), context.write, cwd=context.folder, hide=keys) as tree:
            if background:
                context.background()
            seconds = timeout or default_timeout
            with anyio.move_on_after(seconds):
                await tree.wait()
            if tree.status is None and not timeout and _in_background(context):
                await tree.wait()
            if (status := tree.status) is None:
                await tree.end()
                advice = "Give it a longer timeout, or run it in the background."
                raise ToolError(
                    f"Timed out after {seconds:g} s, and was ended. {advice}\n{notes.so_far(context.so_far())}"
                )
            with anyio.move_on_after(STRAGGLER_SECONDS):
                await tree.wait_until_gone()
            leftover = "" if tree.gone else await _leave_running(context, tree)
        text = "\n".join(filter(None, (context.so_far().rstrip("\n"), _describe(status), leftover)))
        if status:
            raise ToolError(text)
        return text

    bash.__doc__ = _DESCRIPTION.format(timeout=default_timeout)
    tool = FunctionTool(bash)
    tool.preview = _preview
    return tool


async def _preview(context: ToolContext) -> Preview:
    return Preview(shell(context.arguments["command"])[-1], "command")


def _in_background(context: ToolContext) -> bool:
    return (job := context.job()) is not None and job.kind == "background"


def _describe(status: int) -> str:
    if status < 0:
        return f"[Ended by signal {-status}: {signal.strsignal(-status)}]"
    return f"[Exit status {status}]" if status else ""


async def _leave_running(context: ToolContext, tree: Tree) -> str:
    """Hand what the shell left behind to a job of its own."""
    taken = False

    async def keep(heir: ToolContext) -> str:
        nonlocal taken
        taken, tree.write = True, heir.write
        try:
            await tree.wait_until_gone()
        finally:
            await tree.end()
        return heir.so_far()

    kind: JobKind = "background" if _in_background(context) else "leftover"
    job = await context.start_job(f"left running by: {context.arguments['command']}", kind, keep)
    # A job that is cancelled at once never runs, and then the tree is still this call's to end.
    if not taken:
        return "[What it left running was ended.]"
    tree.release()
    return f"[It left processes running, as job {job.id}. job_output shows their output, and job_kill ends them.]"
