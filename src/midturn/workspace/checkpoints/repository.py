"""What is read of the user's repository, as plain files. Nothing here runs git."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from midturn.workspace.files import read_start

MAX_LOG_BYTES = 1 << 20


def git_folder(top: Path) -> Path | None:
    """Of a checkout whose top this is. In a worktree or a submodule, `.git` is a file that points to it."""
    if os.path.isdir(entry := top / ".git"):
        return entry
    with contextlib.suppress(OSError):
        if (line := read_start(entry, 4096).strip()).startswith(b"gitdir: "):
            return top / os.fsdecode(line.removeprefix(b"gitdir: "))
    return None


def top_of(folder: Path) -> Path | None:
    return next((place for place in (folder, *folder.parents) if git_folder(place)), None)


def exclude_file(top: Path) -> Path:
    """A worktree shares its main checkout's."""
    own = git_folder(top) or top / ".git"
    with contextlib.suppress(OSError):
        own /= os.fsdecode(read_start(own / "commondir", 4096).strip())
    return own / "info" / "exclude"


def reflog_of(folder: Path) -> Path:
    return (git_folder(top_of(folder) or folder) or folder / ".git") / "logs" / "HEAD"


def length(reflog: Path) -> int:
    try:
        return os.stat(reflog).st_size
    except OSError:
        return 0


def commits(reflog: Path, start: int, end: int) -> list[tuple[int, str]]:
    """Those that this part of the log tells of: when each was made, and its short id and subject."""
    found = []
    with contextlib.suppress(OSError, ValueError, IndexError):
        with open(os.open(reflog, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            file.seek(start)
            lines = file.read(max(0, min(end - start, MAX_LOG_BYTES))).decode(errors="replace").splitlines()
        for line in lines:
            facts, _, message = line.partition("\t")
            verb, _, subject = message.partition(": ")
            if verb.startswith(("commit", "cherry-pick", "revert", "am")) or subject.startswith("Merge made"):
                found.append((int(facts.split()[-2]), f"{facts.split()[1][:7]} {subject}"))
    return found
