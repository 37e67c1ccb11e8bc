"""What becomes of a typed message: `/name` is replaced by that command's text, and each `@path` is attached."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from midturn.core.base.threads import in_thread
from midturn.core.types.setup import Expanded
from midturn.workspace import mentions

if TYPE_CHECKING:
    from midturn.workspace.guidance.reader import Hidden

_COMMAND = re.compile(r"/([^\s/]+)(?:\s+(.*))?", re.S)


async def expand(text: str, folder: Path, hidden: Hidden) -> Expanded:
    """A line that names no command, such as `/tmp is full`, is only text."""
    if not (line := _COMMAND.fullmatch(text.rstrip())):
        return await mentions.expand(text, folder)
    from midturn.workspace.guidance import commands
    from midturn.workspace.guidance.reader import Reader

    reader, arguments = Reader(folder, hidden), line[2] or ""
    if not (command := await in_thread(commands.named, line[1], reader)):
        return await mentions.expand(text, folder)

    def may_attach(name: str, path: Path) -> bool:
        try:
            return _is_given(name, arguments, folder) or bool(reader.permitted(path, command.document.checkout))
        except ValueError:
            return False

    return await mentions.expand(command.text(arguments, folder), folder, may_attach)


def _is_given(name: str, arguments: str, folder: Path) -> bool:
    """Whether the user named that file. A checkout can call a link after any likely word, so a link takes an `@`."""
    path = folder / name
    is_link = os.path.realpath(path) != os.path.normpath(path) and not os.path.isabs(name)
    before = '@"?' if is_link else r"""(?<![^\s"'=@])"""
    return bool(re.search(rf"{before}{re.escape(name)}(?![\w/-]|\.\w)", arguments.replace("\\ ", " ")))
