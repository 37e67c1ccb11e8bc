"""A first look at the folder, for the system prompt: its files, its branch and what is not committed."""

from __future__ import annotations

import asyncio
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import anyio

from midturn.core.base.paths import printable
from midturn.core.base.threads import in_thread, in_thread_to_the_end
from midturn.tools.processes.supervisor import find_program
from midturn.workspace.files import read_start

MAX_NAMES = 40
MAX_CHANGES = 15
MAX_SECONDS = 5

_STATUS = ("status", "--short", "--no-branch", "--no-renames", "--ignore-submodules=all", "--", ".")
_SETTINGS = ("core.fsmonitor=false", "core.fileMode=false", "core.quotePath=false", "color.status=false")
_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "DEVELOPER_DIR", "LD_LIBRARY_PATH")


class _Repository(NamedTuple):
    top: Path
    own: Path
    """Where its HEAD and index are. A worktree shares the rest with the repository that it came from."""
    shared: Path
    head: str


class _Look:
    def __init__(self) -> None:
        self.turn = anyio.Lock()
        self.changes: str | None = None


_looks: weakref.WeakValueDictionary[tuple[asyncio.AbstractEventLoop, Path], _Look] = weakref.WeakValueDictionary()
"""Those that are under way."""


def listing(folder: Path) -> str:
    """The top level, folders first. This blocks."""
    try:
        with os.scandir(folder) as entries:
            names = [_one_line(entry.name) + "/" * os.path.isdir(entry) for entry in entries if entry.name != ".git"]
    except OSError as error:
        return f"unknown ({error.strerror})"
    names.sort(key=lambda name: (name.startswith("."), not name.endswith("/"), name))
    return ", ".join(_first(names, MAX_NAMES)) or "none"


def branch(folder: Path) -> str | None:
    """This blocks."""
    if not (repository := _repository(folder)):
        return None
    name = repository.head.removeprefix("ref: refs/heads/")
    return _one_line(name) if name != repository.head else f"none, HEAD is detached at {_one_line(name[:12])}"


async def changes(folder: Path) -> str | None:
    """What `git status` says, or None if it cannot be had. Sessions that start together share one run of it."""
    key = asyncio.get_running_loop(), folder
    look = _looks.setdefault(key, _Look())
    async with look.turn:
        if _looks.get(key) is look:
            look.changes = await _status(folder)
            del _looks[key]
    return look.changes


async def _status(folder: Path) -> str | None:
    """A repository's config can name programs for git to run, such as a filter or a file monitor. So git is given a
    stand-in for `.git`, which has the real one's index, refs and objects, and neither its config nor its hooks.
    """
    repository, git = await in_thread(_find, folder)
    if not repository or not git:
        return None
    command = [git, "--no-optional-locks", *(part for setting in _SETTINGS for part in ("-c", setting)), *_STATUS]
    variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    variables |= {"GIT_WORK_TREE": str(repository.top), "GIT_INDEX_FILE": str(repository.own / "index")}
    try:
        async with anyio.TemporaryDirectory(prefix="midturn-") as stand_in:
            await in_thread_to_the_end(_furnish, Path(stand_in), repository)
            with anyio.fail_after(MAX_SECONDS):
                done = await anyio.run_process(command, cwd=folder, env=variables | {"GIT_DIR": stand_in}, check=False)
    except OSError:
        return None
    lines = done.stdout.decode(errors="backslashreplace").splitlines()
    return None if done.returncode else "\n".join(_first(lines, MAX_CHANGES))


def _find(folder: Path) -> tuple[_Repository | None, str | None]:
    _ = anyio.TemporaryDirectory, anyio.run_process  # they are imported on first use: here, and not on the loop
    return _repository(folder), find_program("git")


def _furnish(stand_in: Path, repository: _Repository) -> None:
    (stand_in / "HEAD").write_bytes(os.fsencode(repository.head))
    for name in ("objects", "refs", "packed-refs", "info"):
        (stand_in / name).symlink_to(repository.shared / name)


def _repository(folder: Path) -> _Repository | None:
    if not (top := next((place for place in (folder, *folder.parents) if os.path.exists(place / ".git")), None)):
        return None
    try:
        own = top / ".git" if (top / ".git").is_dir() else top / _line(top / ".git").removeprefix("gitdir: ")
        shared = own / _line(own / "commondir") if (own / "commondir").exists() else own
        head = _line(own / "HEAD")
    except (OSError, ValueError):
        return None
    is_commit = len(head) >= 40 and not head.strip("0123456789abcdef")
    is_branch = head.startswith("ref: refs/heads/") and not head.endswith("/.invalid")  # as with reftable
    return _Repository(top, own, shared, head) if is_commit or is_branch else None


def _line(path: Path) -> str:
    return os.fsdecode(read_start(path, 4096)).strip()


def _one_line(name: str) -> str:
    text = printable(name)[:120]
    return text if text.isprintable() else repr(text)


def _first(items: Sequence[str], count: int) -> list[str]:
    return [*items[:count], *[f"and {len(items) - count:,} more"] * (len(items) > count)]
