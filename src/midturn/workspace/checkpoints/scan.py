"""Looking over the folder. git's own index would not do: it knows no folders, one bit of a mode, and whole seconds."""

from __future__ import annotations

import os
import stat
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from midturn.core.base.errors import Cancelled
from midturn.workspace.checkpoints.git import Off
from midturn.workspace.checkpoints.ignores import Ignores

MAX_FILES = 100_000
MAX_FILE_BYTES = 20 << 20
MAX_TOTAL_BYTES = 1 << 30
MAX_SECONDS = 10

# A file can change twice within one tick of its file system's clock. One that young is read again next time.
SETTLED_NANOSECONDS = 2 * 10**9

SMALLER = "Work in a smaller folder, or list the bulk in .gitignore"

Stamp = tuple[int, int, int, int, int]
"""Mode, size, inode, and when the content and the inode last changed. The last is 0 if that was only just now."""


@dataclass
class Scan:
    stamps: dict[bytes, Stamp] = field(default_factory=dict)
    """Of files, links and folders. A folder's path ends in a slash, and only its mode is given."""
    left_out: list[bytes] = field(default_factory=list)
    """What is there, but ignored, too large, unreadable, or not a file."""


def scan(folder: bytes, known: Mapping[bytes, Stamp], ignores: Ignores, cancelled: threading.Event) -> Scan:
    """A level at a time, so that git is asked once a level, and only about paths that are not `known` to be kept."""
    found, size = Scan(), 0
    deadline, settled = time.monotonic() + MAX_SECONDS, time.time_ns() - SETTLED_NANOSECONDS
    level = [(b"", False)]
    while level:
        entries: list[tuple[bytes, Stamp, bool]] = []
        for parent, new_rules in level:
            if cancelled.is_set():
                raise Cancelled("The checkpoint was cancelled.")
            try:
                listed = dict(_list(folder, parent, settled, deadline))
            except (PermissionError, FileNotFoundError, NotADirectoryError):
                if not parent:
                    raise
                found.stamps.pop(parent)
                found.left_out.append(parent)
                continue
            if not _same(listed.get(parent + b".gitignore"), known.get(parent + b".gitignore")):
                new_rules = True
                ignores.forget()
            entries += [(path, stamp, new_rules) for path, stamp in listed.items()]

        ignored = ignores.among([path for path, _, new_rules in entries if new_rules or path not in known])
        level = []
        for path, stamp, new_rules in entries:
            if path in ignored or stamp[1] > MAX_FILE_BYTES or not stamp[0]:
                found.left_out.append(path)
                continue
            found.stamps[path] = stamp
            size += stamp[1]
            if path.endswith(b"/"):
                level.append((path, new_rules))
        if len(found.stamps) > MAX_FILES:
            raise Off(f"this folder has over {MAX_FILES:,} files", SMALLER)
        if size > MAX_TOTAL_BYTES:
            raise Off(f"this folder holds over {MAX_TOTAL_BYTES >> 20:,} MB", SMALLER)
    return found


def _same(one: Stamp | None, other: Stamp | None) -> bool:
    return (one and one[:4]) == (other and other[:4])


def _list(folder: bytes, parent: bytes, settled: int, deadline: float) -> Iterator[tuple[bytes, Stamp]]:
    descriptor = os.open(folder + parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in os.listdir(folder + parent):
            if time.monotonic() > deadline:
                raise Off(f"this folder takes over {MAX_SECONDS} s to look through", SMALLER)
            if name.lower() == b".git":
                continue
            try:
                status = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            mode, changed = status.st_mode, status.st_ctime_ns
            if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                yield (
                    parent + name,
                    (mode, status.st_size, status.st_ino, status.st_mtime_ns, changed * (changed < settled)),
                )
            elif stat.S_ISDIR(mode):
                yield parent + name + b"/", (mode, 0, 0, 0, 1)
            else:
                yield parent + name, (0, 0, 0, 0, 0)
    finally:
        os.close(descriptor)
