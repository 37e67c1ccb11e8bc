"""What git would ignore in the folder, whether or not that is a repository."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from midturn.core.base import paths
from midturn.workspace.checkpoints.git import Git, GitFailed, records
from midturn.workspace.files import read_start


class Ignores:
    """The questions go to the private store. A command that read the checkout's index could run its config's hooks."""

    def __init__(self, git: Git, folder: Path) -> None:
        self._git, self._top, self._prefix = git, folder, b""
        self._index: str | None = None
        self._tracked: tuple[int, set[bytes]] = (0, set())
        own = (paths.data_folder() / "sessions", paths.data_folder() / "folders", paths.cache_folder())
        self._own = {os.fsencode(os.path.relpath(os.path.realpath(place), folder)) + b"/" for place in own}
        with contextlib.suppress(GitFailed, ValueError):
            self._join_repository(folder)

    def among(self, candidates: list[bytes]) -> set[bytes]:
        """Paths are relative to the folder, and a folder's ends in a slash."""
        ignored = self._ask(candidates) if candidates else set()
        return (ignored and ignored - self._tracked_anyway()) | self._own.intersection(candidates)

    def _ask(self, candidates: list[bytes]) -> set[bytes]:
        # "./" keeps a name that starts with a colon from being read as magic.
        asked = {b"./" + self._prefix + path.rstrip(b"/"): path for path in candidates}
        feed = (path + b"\0" for path in asked)
        output = self._git.run(
            "check-ignore", "--no-index", "-z", "--stdin", feed=feed, cwd=self._top, variables=self._where, fine=(0, 1)
        )
        return {asked[path] for path in records(output)}

    @property
    def _where(self) -> dict[str, str]:
        return {"GIT_DIR": str(self._git.store), "GIT_WORK_TREE": str(self._top), "GIT_FLUSH": "0"}

    def _join_repository(self, folder: Path) -> None:
        answer = self._git.run(
            "rev-parse", "--show-toplevel", "--git-path", "index", "--git-path", "info/exclude", cwd=folder
        )
        top, index, exclude = (folder / os.fsdecode(line) for line in answer.splitlines())
        inside = os.fsencode(folder.relative_to(top))
        self._top = top
        if top != folder and self._ask([inside]):  # a scratch folder, of which that repository wants to know nothing
            self._top = folder
            return
        self._prefix, self._index = b"" if top == folder else inside + b"/", str(index)
        copy = self._git.store / "info" / "exclude"
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(read_start(exclude, 1 << 20) if exclude.is_file() else b"")

    def _tracked_anyway(self) -> set[bytes]:
        """Files that were added to the repository in spite of an ignore rule, and their folders."""
        if not self._index or not os.path.isfile(self._index):
            return set()
        if (changed := os.stat(self._index).st_mtime_ns) != self._tracked[0]:
            variables = self._where | {"GIT_INDEX_FILE": self._index}
            listed = self._git.run(
                "ls-files", "-ciz", "--exclude-standard", cwd=self._top, variables=variables, fine=(0, 128)
            )
            files = [path.removeprefix(self._prefix) for path in records(listed) if path.startswith(self._prefix)]
            self._tracked = changed, {*files, *(parent for path in files for parent in parents(path))}
        return self._tracked[1]

    def forget(self) -> None:
        """A .gitignore has changed."""
        self._tracked = (0, set())


def parents(path: bytes) -> list[bytes]:
    """The outermost first."""
    parts = path.rstrip(b"/").split(b"/")
    return [b"/".join(parts[:count]) + b"/" for count in range(1, len(parts))]
