"""Instructions for a part of the project reach the model with the first file of that part that it touches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from midturn.core.base.threads import in_thread
from midturn.core.types.hooks import Hooks, StepInfo
from midturn.core.types.messages import Result, Step
from midturn.core.types.tool import ToolContext

if TYPE_CHECKING:
    from midturn.workspace.guidance.instructions import Instruction
    from midturn.workspace.guidance.reader import Hidden

_FILE_TOOLS = ("read_file", "write_file", "edit_file")


def hooks(folder: Path, hidden: Hidden, from_start: Callable[[], Sequence[Instruction]]) -> Hooks:
    told: dict[str, set[str]] = {}
    """The headings in each session's history."""

    def due(context: ToolContext) -> list[Instruction]:
        from midturn.tools.files import locate
        from midturn.workspace.guidance import instructions
        from midturn.workspace.guidance.reader import Reader

        file, reader, known = locate(folder, context.arguments["path"]), Reader(folder, hidden), from_start()
        given = {each.path for each in known if not each.covers}
        found = [each for each in (*known, *instructions.above(file, reader)) if each.path not in given]
        for warning in reader.notes.warnings:
            context.warn(warning)
        return [each for each in found if each.is_for(file)]

    async def after_call(context: ToolContext, result: Result) -> str | None:
        if context.name not in _FILE_TOOLS or result.outcome != "ok" or result.images:
            return None
        found = await in_thread(due, context)
        if not (new := [each for each in found if each.heading not in told.get(context.session_id, ())]):
            return None
        told.setdefault(context.session_id, set()).update(each.heading for each in new)
        heading = "[Follow these instructions for this part of the project.]"
        return "\n\n".join([result.text, heading, *(each.framed() for each in new)])

    async def prepare_step(step: StepInfo) -> None:
        """Compaction and undo take results away, and then the instructions are due again."""
        if headings := told.get(step.session_id):
            texts = [result.text for entry in step.history if isinstance(entry, Step) for result in entry.results]
            headings -= {heading for heading in headings if not any(heading in text for text in texts)}

    return Hooks(after_call=after_call, prepare_step=prepare_step)
