"""Commands that go back in time. Each shows what it would change, and asks."""

from __future__ import annotations

from midturn.core.base.errors import Conflict
from midturn.core.types.checkpoints import Rewind
from midturn.surfaces.slash.console import Block, Choice, Console, Diff, Note, Table
from midturn.surfaces.text import one_line
from midturn.workspace import mentions

_WAYS = [
    Choice("both", "Conversation and files"),
    Choice("conversation", "Conversation only"),
    Choice("files", "Files only"),
]


async def undo(console: Console, _: str) -> None:
    await _go_back(console, "Undo", None)


async def rewind(console: Console, _: str) -> None:
    if not (messages := [Choice(m.id, mentions.typed(m)) for m in reversed(console.session.messages())]):
        raise Conflict("There is no message to go back to.")
    id = await console.choose("Go back to before which message?", messages)
    if id and (way := await console.choose("Put back what?", _WAYS)):
        await _go_back(console, "Rewind", id, conversation=way != "files", files=way != "conversation")


async def redo(console: Console, _: str) -> None:
    plan = await console.session.redo(preview=True)
    if await _agreed(console, "Redo", "from", plan):
        await _report(console, plan, await console.session.redo())


async def diff(console: Console, _: str) -> None:
    text = await console.session.diff()
    await console.show(Diff(text) if text else Note("The last turn changed no file."))


async def _go_back(
    console: Console, verb: str, message_id: str | None, *, conversation: bool = True, files: bool = True
) -> None:
    session = console.session
    plan = await session.rewind(message_id, conversation=conversation, files=files, preview=True)
    if await _agreed(console, verb, "to before", plan):
        await _report(console, plan, await session.rewind(plan.message.id, conversation=conversation, files=files))
        if conversation:
            console.keep(mentions.typed(plan.message))


async def _agreed(console: Console, verb: str, relation: str, plan: Rewind) -> bool:
    rows: list[tuple[str, ...]] = [(file.action, file.path) for file in plan.files]
    rows += (("keep", f"{path} (changed since)") for path in plan.left_alone)
    about: list[Block] = [Table(f"{verb} {relation}: {one_line(mentions.typed(plan.message))}", rows)]
    remarks = [plan.note or ("" if plan.files else "No file changes.")]
    remarks.append("" if plan.conversation else "The conversation stays as it is.")
    remarks.append("" if console.session.view().status == "idle" else "The running turn is stopped first.")
    if any(remarks):
        about.append(Note(" ".join(filter(None, remarks))))
    if not (agreed := await console.confirm(f"{verb}?", *about)):
        await console.show(Note("Nothing was changed."))
    return agreed


async def _report(console: Console, plan: Rewind, done: Rewind) -> None:
    """Files can change between the question and the answer."""
    if more := [file.path for file in done.files if file not in plan.files]:
        await console.show(Note(f"Also put back: {', '.join(more)}", warning=True))
    if kept := [path for path in done.left_alone if path not in plan.left_alone]:
        await console.show(Note(f"Also kept, as they have changed since: {', '.join(kept)}", warning=True))
