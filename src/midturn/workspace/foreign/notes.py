"""What became of each thing that was found, and the reading of files that may be anything."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from midturn.core.base.paths import printable
from midturn.workspace.files import read_start
from midturn.workspace.foreign import places

Table = dict[str, Any]
Check = Callable[[Table], str | None]
"""What is wrong with a piece of a config file, if anything."""

MAX_BYTES = 1 << 20


@dataclass
class Notes:
    folder: Path
    taken: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """What midturn has no use for. `doctor` lists it."""
    warnings: list[str] = field(default_factory=list)
    """What is broken, or would have protected the user. Every session shows it."""

    def take(self, path: Path, what: str) -> None:
        self.taken.append(f"{self.name(path)}: {what}")

    def leave(self, path: Path, what: str) -> None:
        self.left_out.append(f"{self.name(path)}: {what}")

    def warn(self, path: Path, what: str) -> None:
        self.warnings.append(f"{self.name(path)}: {what}".encode(errors="backslashreplace").decode())

    def name(self, path: Path) -> str:
        if path.is_relative_to(self.folder):
            return printable(path.relative_to(self.folder))
        return printable("~" / path.relative_to(places.home()) if path.is_relative_to(places.home()) else path)


def read(path: Path, parse: Callable[[str], Any], notes: Notes, loss: str, limit: int = MAX_BYTES) -> Any:
    """The parsed file. None if it is missing or empty, or, with a warning that names the `loss`, unreadable."""
    try:
        if not os.path.lexists(path):
            return None
        if len(data := read_start(path, limit)) > limit:
            raise ValueError(f"it is over {limit >> 20} MB")
        return parse(text) if (text := data.decode("utf-8-sig")).strip() else None
    except UnicodeDecodeError:
        reason = "it is not UTF-8 text"
    except OSError as error:
        reason = str(error.strerror)
    except (ValueError, SyntaxError, RecursionError, MemoryError) as error:
        reason = str(error)
    notes.warn(path, f"{loss}, since it cannot be read: {reason}.")
    return None


def json_object(text: str, shape: Any = Table) -> Any:
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.ValidationError as error:
        raise ValueError(f"it has another form than it should. {error}") from None
    except msgspec.DecodeError as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode()[: int(byte[1]) if byte else None].count(b"\n") + 1
        raise ValueError(f"line {line} is not valid JSON, which has no comments or last commas") from None


def toml(text: str) -> Table:
    import tomllib

    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise ValueError(f"it is not valid TOML. {error}") from None
