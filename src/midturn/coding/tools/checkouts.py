"""Finding a folder's repository, by reading its files. Nothing here runs git, and all of it blocks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

MAX_TEXT_BYTES = 1 << 20


class Checkout(NamedTuple):
    """A working tree."""

    top: Path
    store: Path
    """The real path of its git folder, which has its HEAD and index."""

    @property
    def shared(self) -> Path:
        """The git folder that has its objects, refs and config. For a worktree, that is the main checkout's."""
        common = pointer(str(self.store), "commondir")
        return Path(common) if common else self.store


def find(folder: Path) -> Checkout | None:
    """Return the checkout that a folder is in."""
    return next(around(folder), None)


def branch_of(folder: str) -> str:
    """Return the branch that a folder is on, the start of the commit's id if its HEAD is detached, or else nothing."""
    checkout = find(Path(folder))
    head = text_of(checkout.store / "HEAD").strip() if checkout else ""
    if not head.startswith("ref: "):
        return head[:7]
    name = head.removeprefix("ref: ").removeprefix("refs/heads/")
    return "" if name == ".invalid" else name  # git's stand-in, where refs are kept in a reftable


def around(folder: Path) -> Iterator[Checkout]:
    """Yield every checkout that a folder is in, the innermost first."""
    for place in chain([folder], folder.parents):
        if store := store_of(str(place)):
            yield Checkout(place, Path(store))


def holds_home(folder: Path) -> bool:
    """Whether it is the home folder or above it. A repository there keeps the user's own files, and is no project."""
    return Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(folder)


def store_of(tree: str) -> str | None:
    """Return the real git folder of the checkout with this top. In a worktree or a submodule, `.git` points to it."""
    entry = f"{tree}/.git"
    if not os.access(entry, os.F_OK):
        return None
    return os.path.realpath(entry) if os.path.isdir(entry) else pointer(tree, ".git", "gitdir: ")


def pointer(folder: str, name: str, prefix: str = "") -> str | None:
    """Return where one of git's files that hold a path leads."""
    text = text_of(f"{folder}/{name}").partition("\0")[0].rstrip("\r\n")
    if not text or not text.startswith(prefix):
        return None
    return os.path.realpath(os.path.join(folder, text.removeprefix(prefix)))


def text_of(path: str | Path) -> str:
    """Read one of git's small files. The text is empty unless that is a regular file which can be read."""
    if not os.path.isfile(path):
        return ""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.fsdecode(os.read(descriptor, min(os.fstat(descriptor).st_size, MAX_TEXT_BYTES)))
        finally:
            os.close(descriptor)
    except OSError:
        return ""
