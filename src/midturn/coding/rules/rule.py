"""Allow and deny rules: `TOOL`, `bash(WORDS)`, `read(PATH)`, `write(PATH)`, `host(NAME)` and the like."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from midturn.base import network, patterns
from midturn.coding.rules.shell_words import ANY, Word, Words

ACCESS = {"read_file": "read", "grep": "read", "glob": "read", "write_file": "write", "edit_file": "write"}
"""What each built-in tool does to its `path`."""

_COMMANDS = ("bash", "unsandboxed")
_HOSTS = ("host", "web_fetch")
_HOST = patterns.lazy(r"[\w.*-]+|[\da-fA-F]*:[\da-fA-F.]*:[\da-fA-F:.]*")
_LOOPBACK_PORT = patterns.lazy(r"(localhost|127(\.\d+){3}|\[::1\]):[\d*]+")
_CHOICES = {"sub_agent": "agent", "skill": "name"}
"""The argument by which each of these tools is told whom or what to use."""
_SYNONYMS = {"--force": "-f", "--recursive": "-r", "-R": "-r"}


class Rule(Struct, frozen=True):
    text: str
    name: str
    pattern: str | None
    words: tuple[str, ...] = ()
    """Of a command's pattern."""
    cwd: str | None = None
    """The folder of `bash(cd FOLDER && WORDS)`."""

    @classmethod
    def parse(cls, text: str) -> Rule:
        """Parse a rule's text. Raises `ValueError`, with words that do not quote the rule."""
        if not (parts := re.fullmatch(r"([\w*-]+)(?:\((.*)\))?", text.strip(), re.S)):
            raise ValueError("write a tool's name, bash(COMMAND), read(PATH), write(PATH) or host(NAME)")
        name, pattern = parts.groups()
        if name != name.lower() and name.lower() in ("bash", "read", "write", "edit", *ACCESS):
            raise ValueError("write bash, read or write in lower case")
        if pattern is None:
            return cls(text, name, None)
        if name not in ("read", "write", *ACCESS, *_COMMANDS, *_HOSTS, *_CHOICES):
            takers = ", ".join((*_COMMANDS, "read", "write", *_HOSTS, *_CHOICES))
            raise ValueError(f"only {takers} and the file tools take brackets")
        if not pattern.strip():
            raise ValueError("its brackets are empty; leave them out to cover every call")
        is_port = name == "host" and _LOOPBACK_PORT.fullmatch(pattern.strip())
        if name in _HOSTS and not is_port and not _HOST.fullmatch(pattern.strip()):
            raise ValueError("give only a host's name, such as example.com or *.example.com, or localhost:PORT")
        if name in _COMMANDS:
            return cls(text, name, pattern, *_command(pattern))
        return cls(text, name, pattern.strip())

    def covers_tool(self, tool: str) -> bool:
        return self.pattern is None and (fnmatchcase(tool, self.name) or self.name == ACCESS.get(tool))

    def covers_choice(self, tool: str, arguments: Mapping[str, object]) -> bool:
        """Whether it names the subagent or the skill that a call asks for."""
        if self.name != tool or tool not in _CHOICES or not self.pattern:
            return False
        chosen = str(arguments.get(_CHOICES[tool]) or "general-purpose")
        return fnmatchcase(chosen.lower(), self.pattern.lower())

    def covers_host(self, tool: str, host: str) -> bool:
        if self.name != "host" and (self.name != tool or tool != "web_fetch"):
            return False
        return network.covers(self.pattern or "*", host)

    def is_about(self, tool: str, access: str) -> bool:
        """Whether it is a rule on paths that holds when that tool reads or writes one."""
        return self.name == access or (self.name == tool and tool in ACCESS)

    def glob(self, folder: Path) -> str:
        """Return its pattern as an absolute glob. As in .gitignore, a pattern with no slash is a name at any depth."""
        if self.pattern is None:
            return "/**"
        pattern = os.path.expanduser(self.pattern)
        if pattern.startswith("/"):
            pattern = os.path.realpath(pattern)
        elif "/" not in pattern.rstrip("/") and not pattern.startswith("./") and pattern not in (".", ".."):
            pattern = f"**/{pattern}"
        return os.path.normpath(os.path.join(glob.escape(str(folder)), pattern))

    def covers_path(self, tool: str, access: str, path: Path, folder: Path) -> bool:
        """Whether it covers the path or a folder above it. A path with `ANY` in it is covered if it may be."""
        if not self.is_about(tool, access):
            return False
        if not path.is_absolute():
            return True
        reached = {0}
        for part in Path(self.glob(folder)).parts:
            if part == "**":
                reached = set(range(min(reached), len(path.parts) + 1))
                continue
            reached = {at + 1 for at in reached if at < len(path.parts) and _named(path.parts[at], part)}
            if not reached:
                return False
        return True

    def covers_command(self, command: Words, *, perhaps: bool = False) -> bool:
        """Whether it covers the command or, with `perhaps`, would for some value of the words that are not known."""
        return bool(self.words) and _matches(self.words, command, perhaps)

    def covers_reordered(self, program: Words) -> bool:
        """Whether it has the rule's operands, and its options anywhere: `rm x -fr` for `rm -rf *`."""
        options = [word for word in self.words if Word(word).is_option]
        if not options or any(map(glob.has_magic, options)):
            return False
        name = program[0].text
        given = (word.text for word in program if word.is_option)
        operands = tuple(word for word in program if not word.is_option)
        wanted = [word for word in self.words if word not in options]
        return _flags(name, options) <= _flags(name, given) and _matches(wanted, operands, perhaps=False)


def _command(pattern: str) -> tuple[tuple[str, ...], str | None]:
    """Split a command's pattern into its words and the folder of a leading `cd FOLDER &&`."""
    if pattern.endswith(":*"):
        raise ValueError("for any arguments, end it with a space and *, with no colon")
    words = shlex.split(pattern)
    cwd = None
    bare = pattern.split()
    if len(words) > 3 and words[0] == "cd" and words[2] == "&&":
        cwd = words[1]
        words = words[3:]
        bare = pattern.partition("&&")[2].split()
    if {"&&", "||", "|", ";"} & set(bare) & set(words):
        raise ValueError("each command of a line is judged alone, so give each a rule of its own")
    return tuple(words), cwd


def _named(name: str, pattern: str) -> bool:
    """Whether the name matches the pattern or, with `ANY` in it, may."""
    if ANY not in name:
        return fnmatchcase(name, pattern)
    ours = name.split(ANY)
    theirs = re.split(r"[*?]|\[.+?\]", pattern)
    starts = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return starts and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))


def _matches(pattern: Sequence[str], command: Words, perhaps: bool) -> bool:
    """Match the words against a pattern. `reached` holds each number of words that it may have used up so far."""
    reached = {0}
    for wanted in pattern:
        if wanted == "*":
            reached = set(range(min(reached), len(command) + 1))
            continue
        fitting = {at for at in reached if at < len(command) and _fits(command[at], wanted, perhaps)}
        reached = {at + 1 for at in fitting} | {at for at in fitting if command[at].splits}
        if not reached:
            return False
    return len(command) in reached


def _fits(word: Word, wanted: str, perhaps: bool) -> bool:
    if word.known:
        return fnmatchcase(word.text, wanted)
    return perhaps and (word.splits or fnmatchcase(wanted, word.text) or fnmatchcase(word.text, wanted))


def _flags(program: str, options: Iterable[str]) -> set[str]:
    """Spell each option in one way: `-rf` becomes `-r` and `-f`, and so does `--recursive --force`."""
    flags: set[str] = set()
    for option in options:
        if program != "find" and re.fullmatch(r"-[a-zA-Z]{2,4}", option):
            flags.update(f"-{letter}" for letter in option[1:])
        else:
            flags.update((option, option.partition("=")[0]))
    return {_SYNONYMS.get(flag, flag) for flag in flags}
