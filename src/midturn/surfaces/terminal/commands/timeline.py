"""Commands that go back in time. Each shows what it would change, and asks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from midturn.core.base.errors import Conflict
from midturn.core.session.timeline import Rewind
from midturn.surfaces.terminal import blocks
from midturn.surfaces.terminal.dialogs import Choice
from midturn.surfaces.terminal.lines import BOLD, DIM, GAP, GREEN, INDENT, RED, YELLOW, clip, one_line, paragraph
from midturn.workspace import mentions

if TYPE_CHECKING:
    from midturn.surfaces.terminal.app import Terminal

_COLOURS = {"restore": YELLOW, "delete": RED, "recreate": GREEN}


async def undo(terminal: Terminal, _: str) -> None:
    await _go_back(terminal, "Undo", None)


async def rewind(terminal: Terminal, _: str) -> None:
    if not (messages := terminal.session.messages()[::-1]):
        raise Conflict("There is no message to go back to.")
    at = await terminal.choose("Go back to before which message?", [Choice(mentions.typed(m)) for m in messages])
    if at is None:
        return
    ways = [Choice("Conversation and files"), Choice("Conversation only"), Choice("Files only")]
    if (way := await terminal.choose("Put back what?", ways)) is not None:
        await _go_back(terminal, "Rewind", messages[at].id, conversation=way != 2, files=way != 1)


async def redo(terminal: Terminal, _: str) -> None:
    plan = await terminal.session.redo(preview=True)
    if await _agreed(terminal, "Redo", "from", plan):
        _report(terminal, plan, await terminal.session.redo())


async def diff(terminal: Terminal, _: str) -> None:
    if text := await terminal.session.diff():
        await terminal.show(blocks.diff(text, terminal.screen.width))
        await terminal.show([GAP])
    else:
        terminal.say("The last turn changed no file.")


async def _go_back(
    terminal: Terminal, verb: str, message_id: str | None, *, conversation: bool = True, files: bool = True
) -> None:
    session = terminal.session
    plan = await session.rewind(message_id, conversation=conversation, files=files, preview=True)
    if await _agreed(terminal, verb, "to before", plan):
        _report(terminal, plan, await session.rewind(plan.message.id, conversation=conversation, files=files))
        if conversation:
            terminal.history.add(mentions.typed(plan.message))
            terminal.painter.flash(f"{terminal.keymap.label('up')} brings that message back to edit", 4)


async def _agreed(terminal: Terminal, verb: str, relation: str, plan: Rewind) -> bool:
    columns = terminal.screen.width
    heading = [*INDENT, (BOLD, f"{verb} {relation}: "), ("", one_line(mentions.typed(plan.message)))]
    rows = [GAP, clip(heading, columns)]
    rows += ([("", "    "), (_COLOURS[file.action], f"{file.action:<10}"), ("", file.path)] for file in plan.files)
    rows += ([("", "    "), (DIM, "keep      "), ("", path), (DIM, " (changed since)")] for path in plan.left_alone)
    remarks = [plan.note or ("" if plan.files else "No file changes.")]
    remarks.append("" if plan.conversation else "The conversation stays as it is.")
    remarks.append("" if terminal.session.view().status == "idle" else "The running turn is stopped first.")
    if any(remarks):
        rows += paragraph(" ".join(filter(None, remarks)), columns, DIM, [("", "    ")])
    await terminal.show([*rows, GAP])
    if not (agreed := await terminal.confirm(f"{verb}?")):
        terminal.say("Nothing was changed.")
    return agreed


def _report(terminal: Terminal, plan: Rewind, done: Rewind) -> None:
    """Files can change between the question and the answer."""
    if more := [file.path for file in done.files if file not in plan.files]:
        terminal.say(f"Also put back: {', '.join(more)}", YELLOW)
    if kept := [path for path in done.left_alone if path not in plan.left_alone]:
        terminal.say(f"Also kept, as they have changed since: {', '.join(kept)}", YELLOW)
