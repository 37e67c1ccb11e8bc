"""Allow and deny rules: `TOOL`, `bash(WORDS)`, `read(PATH)` and `write(PATH)`."""

from __future__ import annotations

import glob
import os
import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from midturn.workspace.command_lines import Command, Word

ACCESS = {"read_file": "read", "grep": "read", "glob": "read", "write_file": "write", "edit_file": "write"}
"""What each built-in tool does to its `path`."""

# "Always" covers these with any arguments. Every other command is remembered word for word.
_CHECKS = re.compile(
    r"(python3? -m |uv run )?(pytest|mypy)( |$)|(cargo|go) (test|build|check|vet)( |$)|(npm|pnpm|yarn) test( |$)"
    r"|git status( |$)"
)


@dataclass(frozen=True)
class Rule:
    text: str
    name: str
    pattern: str | None

    @classmethod
    def parse(cls, text: str) -> Rule:
        """Raises `ValueError`, with words that do not quote the rule."""
        if not (parts := re.fullmatch(r"([\w*-]+)(?:\((.*)\))?", text.strip(), re.S)):
            raise ValueError("write a tool's name, bash(COMMAND), read(PATH) or write(PATH)")
        name, pattern = parts.groups()
        if name != name.lower() and name.lower() in ("bash", "read", "write", "edit", *ACCESS):
            raise ValueError("write bash, read or write in lower case")
        if pattern is not None:
            if name not in ("bash", "read", "write", *ACCESS):
                raise ValueError("only bash, read, write and the file tools take a pattern in brackets")
            if not (shlex.split(pattern) if name == "bash" else pattern.strip()):
                raise ValueError("its brackets are empty; leave them out to cover every call")
            if name == "bash" and pattern.endswith(":*"):
                raise ValueError("for any arguments, end it with a space and *, with no colon")
            if name == "bash" and {"&&", "||", "|", ";"} & set(pattern.split()):
                raise ValueError("each command of a line is judged alone, so give each a rule of its own")
        return cls(text, name, pattern)

    def covers_tool(self, tool: str) -> bool:
        return self.pattern is None and (fnmatchcase(tool, self.name) or self.name == ACCESS.get(tool))

    def covers_path(self, tool: str, access: str, path: Path, folder: Path) -> bool:
        """As in .gitignore, a pattern with no slash is a name at any depth, and a folder covers what is in it."""
        if self.name != access and (self.name != tool or tool not in ACCESS):
            return False
        if self.pattern is None:
            return True
        pattern = os.path.expanduser(self.pattern.strip())
        if pattern.startswith("/"):
            pattern = os.path.realpath(pattern)
        elif "/" not in pattern.rstrip("/") and not pattern.startswith("./") and pattern not in (".", ".."):
            pattern = f"**/{pattern}"
        parts = Path(os.path.normpath(os.path.join(glob.escape(str(folder)), pattern))).parts
        reached = {0}
        for part in parts:
            if part == "**":
                reached = set(range(min(reached), len(path.parts) + 1))
            elif not (
                reached := {at + 1 for at in reached if at < len(path.parts) and fnmatchcase(path.parts[at], part)}
            ):
                return False
        return True

    def covers_command(self, command: Command, *, perhaps: bool = False) -> bool:
        """With `perhaps`: for any value of the words that are not known until the command runs."""
        if self.name != "bash" or self.pattern is None:
            return False
        reached = {0}
        for wanted in shlex.split(self.pattern):
            if wanted == "*":
                reached = set(range(min(reached), len(command) + 1))
                continue
            fitting = {at for at in reached if at < len(command) and _fits(command[at], wanted, perhaps)}
            if not (reached := {at + 1 for at in fitting} | {at for at in fitting if command[at].splits}):
                return False
        return len(command) in reached


def _fits(word: Word, wanted: str, perhaps: bool) -> bool:
    if word.known:
        return fnmatchcase(word.text, wanted)
    return perhaps and (word.splits or fnmatchcase(wanted, word.text) or fnmatchcase(word.text, wanted))


def for_path(access: str, path: Path, folder: Path) -> str:
    """The narrowest rule that covers it."""
    where = f"./{path.relative_to(folder)}" if path.is_relative_to(folder) else str(path)
    return f"{access}({glob.escape(where)})"


def for_command(command: Command) -> str | None:
    """A narrow rule that covers it, if there is one."""
    words = " ".join(shlex.quote(glob.escape(word.text)) if word.known else "\0" for word in command)
    if check := _CHECKS.match(words):
        return f"bash({check[0].strip()} *)"
    return f"bash({words})" if words and "\0" not in words else None
