"""Commands that only look."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from midturn.core.base.errors import Conflict, MidturnError
from midturn.core.base.threads import in_thread, in_thread_to_the_end
from midturn.core.types import events as e
from midturn.core.types.messages import text_in
from midturn.surfaces.terminal import blocks, desktop, wording
from midturn.surfaces.terminal.commands import COMMANDS
from midturn.surfaces.terminal.keymap import ACTIONS
from midturn.surfaces.terminal.lines import BOLD, CYAN, GAP, Line, one_line, paragraph, split
from midturn.surfaces.text import plain

if TYPE_CHECKING:
    from midturn.surfaces.terminal.app import Terminal


async def show_help(terminal: Terminal, _: str) -> None:
    commands = [(f"/{name} {command.takes}", command.about) for name, command in COMMANDS.items() if name != "quit"]
    keys = [(", ".join(terminal.keymap.labels(action)), about) for action, (_, about) in ACTIONS.items()]
    keys = [(key, about) for key, about in keys if key and about]
    keys += [("@PATH", "attach a file or an image"), ("!COMMAND", "run it yourself; the model sees the result")]
    await terminal.show([*_table(terminal, "Commands", commands), *_table(terminal, "Keys", keys)])


async def usage(terminal: Terminal, _: str) -> None:
    view = terminal.session.view()
    spent, window = view.usage, view.context_window
    hits = f" ({spent.cache_read_tokens / spent.input_tokens:.0%} of the input)" if spent.input_tokens else ""
    share = f" of {window:,} ({view.context_tokens / window:.0%})" if window else ""
    rows = [
        ("model", view.model),
        ("context", f"{view.context_tokens:,} tokens{share}"),
        ("input", f"{spent.input_tokens:,} tokens"),
        ("cache hits", f"{spent.cache_read_tokens:,} tokens{hits}"),
        ("cache writes", f"{spent.cache_write_tokens:,} tokens"),
        ("output", f"{spent.output_tokens:,} tokens"),
        ("cost", "no price is known for this model" if spent.cost is None else wording.dollars(spent.cost)),
    ]
    await terminal.show(_table(terminal, "This session, with its subagents and side questions", rows))


async def output(terminal: Terminal, _: str) -> None:
    if not (last := terminal.transcript.last_result):
        raise Conflict("No call has ended yet.")
    await terminal.show([GAP, [(BOLD, one_line(last.title))]])
    if isinstance(last, e.CallEnded) and last.diff:
        await terminal.show(blocks.diff(last.diff, terminal.screen.width, names=False))
    else:
        text = last.result.text if isinstance(last, e.CallEnded) else last.text
        await terminal.show([("", line)] for line in split(text.rstrip()))
    await terminal.show([GAP])


async def copy(terminal: Terminal, _: str) -> None:
    replies = (text_in(r.parts).strip() for r in reversed(terminal.session.transcript()) if isinstance(r, e.Replied))
    if not (text := next(filter(None, replies), "")):
        raise Conflict("There is no reply to copy yet.")
    if sequence := await in_thread(desktop.copy, plain(text)):
        terminal.screen.send(sequence)
    terminal.say("Asked the terminal to copy the last reply." if sequence else "Copied the last reply.")


async def export(terminal: Terminal, name: str) -> None:
    session = terminal.session
    path = Path(session.view().folder, await in_thread(os.path.expanduser, name or f"midturn-{session.id}.md"))
    if await in_thread(os.path.lexists, path) and not await terminal.confirm(f"Replace {path.name}?"):
        return
    records = session.transcript()

    def write() -> None:
        path.write_text("\n\n".join([f"# Session {session.id}", *_as_markdown(records)]) + "\n", "utf-8")

    try:
        await in_thread_to_the_end(write)
    except OSError as error:
        raise MidturnError(f"Cannot write {path}: {error.strerror}. Name another file.") from None
    terminal.say(f"Wrote {path}")


def _as_markdown(records: list[e.Record]) -> Iterator[str]:
    for record in records:
        match record:
            case e.Delivered():
                yield from (f"## User\n\n{m.text}\n\n## Agent" for m in record.messages if m.source == "user")
            case e.Replied() if text := text_in(record.parts).strip():
                yield f"{text}\n\n*(cut)*" if record.cut else text
            case e.CallEnded():
                yield f"**{record.name}** ({wording.OUTCOMES[record.result.outcome]})"
                yield _fenced(f"{record.title}\n\n{record.diff or record.result.text}", "diff" if record.diff else "")
            case e.JobEnded():
                yield f"**job {record.job_id}** ({wording.OUTCOMES[record.outcome]})"
                yield _fenced(f"{record.title}\n\n{record.text}")
            case e.TurnEnded() if record.reason != "done":
                yield f"*({record.reason})* {record.detail}".strip()


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _table(terminal: Terminal, title: str, rows: list[tuple[str, str]]) -> Iterator[Line]:
    room = max(len(name) for name, _ in rows) + 2
    yield from (GAP, [(BOLD, f"  {title}")])
    for name, about in rows:
        yield from paragraph(about, terminal.screen.width, mark=[(CYAN, f"  {name:<{room}}")])
    yield GAP
