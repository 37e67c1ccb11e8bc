"""Slash commands: the controls for which ACP has no method. Each gives Markdown to show, or nothing."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from acp import schema

from midturn.core.base.errors import Cancelled, Invalid, ModelError
from midturn.core.session.session import Session
from midturn.core.session.timeline import Rewind
from midturn.surfaces.acp.markdown import code, fenced, quoted

MAX_LISTED = 50


class Slash(NamedTuple):
    run: Callable[[Session, str], Awaitable[str]] | None
    """None for /queue, which is a message like any other but for its `when`."""
    about: str
    hint: str | None = None
    works: bool = False
    """Whether it can set the agent to work, so that its prompt stays open until the agent rests."""


def parse(text: str) -> tuple[Slash | None, str]:
    """The command that a prompt starts with, and the rest. Any other `/word` is text, since it may be a path."""
    word, *rest = text.split(maxsplit=1) or [""]
    if word.startswith("/") and word[1:] in COMMANDS:
        return COMMANDS[word[1:]], "".join(rest).strip()
    return None, text


def announcement() -> schema.AvailableCommandsUpdate:
    commands = [
        schema.AvailableCommand(
            name=name,
            description=command.about,
            input=schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=command.hint))
            if command.hint
            else None,
        )
        for name, command in COMMANDS.items()
    ]
    return schema.AvailableCommandsUpdate(session_update="available_commands_update", available_commands=commands)


def waiting(session: Session) -> str:
    """What a stop or a failure has left behind."""
    parked = [message for message in session.pending() if message.parked]
    lines = [f"Job {job.id} still runs: {code(job.title)}" for job in session.jobs() if job.outcome is None]
    if parked:
        lines += ["Parked, and not sent. /continue sends them, and /drop takes them back:"]
        lines += [_bullets([code(message.text[:200]) for message in parked])]
    return "\n\n".join(lines)


async def _btw(session: Session, text: str) -> str:
    if not text:
        return "The side question was cancelled." if await session.close_question() else "Ask with /btw QUESTION."
    id = (await session.open_question(text)).id
    try:
        question = await session.wait_for_question()
    finally:
        await session.close_question(id)
    if not question or question.state == "cancelled":
        raise Cancelled("The side question was cancelled.")
    if question.state == "failed":
        raise ModelError(question.error)
    return quoted(f"**Side answer**\n\n{question.answer}")


async def _share(session: Session, _: str) -> str:
    await session.share()
    return ""


async def _drop(session: Session, _: str) -> str:
    dropped = []
    while message := next((message for message in session.pending() if message.source == "user"), None):
        dropped.append(code((await session.withdraw(message.id)).text[:200]))
    return f"Taken back:\n\n{_bullets(dropped)}" if dropped else "No message is pending."


async def _pause(session: Session, _: str) -> str:
    return "" if await session.pause() else "Nothing to pause."


async def _resume(session: Session, _: str) -> str:
    return "" if await session.resume() else "Nothing to resume."


async def _stop(session: Session, what: str) -> str:
    if what not in ("", "all"):
        raise Invalid("Use /stop, or /stop all to end background commands too.")
    return "Stopped." if await session.stop(all=what == "all") else "Nothing to stop."


async def _background(session: Session, _: str) -> str:
    jobs = await session.background()
    return _bullets([f"job {job.id}: {code(job.title)}" for job in jobs]) or "No call can move to the background."


async def _jobs(session: Session, _: str) -> str:
    lines = [f"job {job.id}, {job.outcome or 'running'}: {code(job.title)}" for job in session.jobs()]
    return _bullets(lines[::-1]) or "No job has started."


async def _kill(session: Session, job: str) -> str:
    if not job.isdecimal():
        raise Invalid("Name the job by its number, as in /kill 1. /jobs lists them.")
    return f"Job {job} was ended." if await session.kill(int(job)) else f"Job {job} had ended already."


async def _model(session: Session, name: str) -> str:
    if name:
        await session.set_model(name)
    return f"The model is {code(session.view().model)}."


async def _compact(session: Session, focus: str) -> str:
    await session.compact(focus)
    return ""


async def _diff(session: Session, _: str) -> str:
    diff = await session.diff()
    return fenced(diff, "diff") if diff else "The latest turn changed no file."


async def _undo(session: Session, _: str) -> str:
    return _rewound("Undone", await session.undo())


async def _redo(session: Session, _: str) -> str:
    return _rewound("Redone", await session.redo())


def _rewound(verb: str, done: Rewind) -> str:
    files = [f"{change.action}d {code(change.path)}" for change in done.files]
    files += [f"left alone, as it has changed since: {code(path)}" for path in done.left_alone]
    return "\n\n".join(filter(None, [f"{verb}: {code(done.message.text[:200])}", _bullets(files), done.note]))


def _bullets(lines: list[str]) -> str:
    more = [f"and {len(lines) - MAX_LISTED} more"] if len(lines) > MAX_LISTED else []
    return "\n".join(f"- {line}" for line in [*lines[:MAX_LISTED], *more])


COMMANDS = {
    "btw": Slash(_btw, "Ask a side question; with no text, cancel it", "question"),
    "share": Slash(_share, "Hand the latest side answer to the agent", works=True),
    "queue": Slash(None, "Send a follow-up once the agent would rest", "message"),
    "drop": Slash(_drop, "Take back the queued and parked messages"),
    "pause": Slash(_pause, "Hold after the running step"),
    "continue": Slash(_resume, "Go on after a pause, a stop, an error or a limit", works=True),
    "stop": Slash(_stop, "Stop the turn; with `all`, background commands too", "all"),
    "background": Slash(_background, "Let the turn go on without the running call"),
    "jobs": Slash(_jobs, "List jobs and subagents"),
    "kill": Slash(_kill, "End a job", "job number"),
    "model": Slash(_model, "Show or change the model", "PROVIDER:NAME"),
    "compact": Slash(_compact, "Summarise the history", "what to keep", works=True),
    "diff": Slash(_diff, "Show the latest turn's changes to files"),
    "undo": Slash(_undo, "Take back the last turn and its changes to files"),
    "redo": Slash(_redo, "Bring back what was undone"),
}
