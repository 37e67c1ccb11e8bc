"""What a line from the box means: a slash command, a `!command`, or a message."""

from __future__ import annotations

import importlib
import re
from typing import TYPE_CHECKING, NamedTuple

from midturn.core.base.errors import Invalid
from midturn.core.types.messages import When
from midturn.surfaces.terminal.commands import turn
from midturn.surfaces.terminal.dialogs import Choice

if TYPE_CHECKING:
    from midturn.surfaces.terminal.app import Terminal


class Command(NamedTuple):
    place: str
    """`module.function` in this package. It takes the terminal and the rest of the line."""
    takes: str
    about: str


COMMANDS = {
    "help": Command("info.show_help", "", "list the keys and commands"),
    "btw": Command("turn.btw", "[QUESTION]", "ask on the side; alone, reopen an answer"),
    "share": Command("turn.share", "", "hand the last side answer to the main thread"),
    "stop": Command("turn.stop", "[all|JOB]", "stop the turn, everything, or one job"),
    "pause": Command("turn.pause", "", "hold once the running step is over"),
    "continue": Command("turn.resume", "", "go on, and send what is parked"),
    "steer": Command("turn.steer", "TEXT", "steer once the running step is over"),
    "queue": Command("turn.queue", "[TEXT]", "queue a follow-up; alone, change what is pending"),
    "background": Command("turn.background", "", "move the running call to the background"),
    "jobs": Command("turn.jobs", "[JOB]", "list jobs and subagents, or show one's output"),
    "kill": Command("turn.kill", "JOB", "end one job or subagent"),
    "tell": Command("turn.tell", "JOB TEXT", "steer one subagent"),
    "plan": Command("turn.plan", "[on|off]", "read-only plan mode"),
    "undo": Command("timeline.undo", "", "put files and conversation back by one turn"),
    "redo": Command("timeline.redo", "", "take an undo back"),
    "diff": Command("timeline.diff", "", "show what the last turn changed"),
    "rewind": Command("timeline.rewind", "", "go back to an earlier message"),
    "fork": Command("sessions.fork", "", "go on in a copy of this session"),
    "compact": Command("turn.compact", "[FOCUS]", "summarise the conversation to free context"),
    "model": Command("sessions.model", "[PROVIDER:NAME]", "change the model, from the next step"),
    "effort": Command("sessions.effort", "[LEVEL]", "change the reasoning effort"),
    "sessions": Command("sessions.pick", "[ID]", "switch to another session"),
    "new": Command("sessions.new", "", "start a new session"),
    "usage": Command("info.usage", "", "show tokens, cache hits and cost"),
    "output": Command("info.output", "", "show the last call's result in full"),
    "copy": Command("info.copy", "", "copy the last reply"),
    "export": Command("info.export", "[FILE]", "write the conversation as Markdown"),
    "exit": Command("turn.leave", "", "exit"),
    "quit": Command("turn.leave", "", "exit"),
}
CHOICES = [Choice(f"/{name}", command.about) for name, command in COMMANDS.items()]

_COMMAND = re.compile(r"/([\w-]+)(?:\s+(.*))?", re.S)


async def run(terminal: Terminal, line: str, when: When) -> None:
    """A line that starts with a space, or with a path such as /usr/bin, is a message."""
    if found := _COMMAND.fullmatch(line):
        name, rest = found[1], (found[2] or "").strip()
        if not (command := COMMANDS.get(name)):
            raise Invalid(f"There is no command /{name}. /help lists them. To send it as text, put a space first.")
        if (rest and not command.takes) or needs_more(line):
            raise Invalid(f"Write it as: /{name} {command.takes}")
        module, function = command.place.split(".")
        await getattr(importlib.import_module(f"{__name__}.{module}"), function)(terminal, rest)
    elif line.startswith("!") and line[1:].strip():
        await turn.shell(terminal, line[1:].strip())
    else:
        await terminal.send(line.removeprefix(" "), when)


def is_known(line: str) -> bool:
    found = _COMMAND.fullmatch(line)
    return found is not None and found[1] in COMMANDS


def needs_more(line: str) -> bool:
    """Whether it names a command and lacks the argument that the command must have."""
    command = COMMANDS.get(line.strip().removeprefix("/"))
    return command is not None and command.takes[:1] not in ("", "[")
