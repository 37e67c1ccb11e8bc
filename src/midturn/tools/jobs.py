"""The model's view of its jobs."""

from __future__ import annotations

from midturn.core.base.errors import ToolError
from midturn.core.journal import notes
from midturn.core.types.tool import Tool, tool
from midturn.core.types.view import JobInfo
from midturn.core.work.context import ToolContext
from midturn.core.work.jobs import Jobs


@tool(on_steer="interrupt", read_only=True)
async def job_output(job_id: int, context: ToolContext, wait: bool = False, timeout: float = 60) -> str:
    """Get a job's result, or its output so far. You are told when a job ends, so there is no need to poll.

    Args:
        wait: Wait for the job to end.
        timeout: The longest wait, in seconds.
    """
    jobs = context.runtime.jobs
    if not timeout >= 0:
        raise ToolError("timeout must be zero or more seconds.")
    context.job.progress = lambda: _state(jobs, job_id)
    result = await jobs.collect(job_id, timeout if wait else 0)
    return _state(jobs, job_id) if result is None else f"{_line(jobs.info(job_id))}\n{result}"


@tool(on_steer="finish", read_only=True, parallel=False)
async def job_kill(job_id: int, context: ToolContext) -> str:
    """End a job or subagent, with every process that it started."""
    jobs = context.runtime.jobs
    if job := jobs.find(job_id):
        job.cancel("kill")
    result = await jobs.collect(job_id, None)
    return f"{_line(jobs.info(job_id))}\n{result}"


@tool(on_steer="finish", read_only=True)
async def job_list(context: ToolContext) -> str:
    """List this session's jobs and subagents."""
    runtime = context.runtime
    lines = [_line(job) for job in runtime.state.jobs.values()] or ["There are no jobs."]
    for sibling in runtime.parent.jobs.running if runtime.parent else ():
        if sibling.child and sibling.info and sibling is not runtime.job:
            lines.append(f'Sibling "sibling:{sibling.info.id}" ({sibling.title}): running')
    return "\n".join(lines)


TOOLS: list[Tool] = [job_output, job_kill, job_list]


def _line(job: JobInfo) -> str:
    return f"Job {job.id} ({job.title}): {f'ended, {job.outcome}' if job.outcome else 'still running'}."


def _state(jobs: Jobs, id: int) -> str:
    job = jobs.find(id)
    return _line(jobs.info(id)) + (f"\n{notes.so_far(job.progress())}" if job else "")
