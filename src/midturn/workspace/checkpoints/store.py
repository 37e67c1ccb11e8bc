"""One folder's checkpoints. Sessions share the store with no lock: each builds on its own latest checkpoint."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import msgspec

from midturn.core.base.errors import Cancelled, NotFound
from midturn.core.types.events import FileVersions
from midturn.workspace.checkpoints import pruning, snapshot
from midturn.workspace.checkpoints.git import Git, GitFailed, Off, records
from midturn.workspace.checkpoints.ignores import Ignores, parents
from midturn.workspace.checkpoints.restore import restore
from midturn.workspace.checkpoints.scan import SMALLER, scan
from midturn.workspace.checkpoints.snapshot import Index, Notes
from midturn.workspace.files import state_folder

MAX_DIFF_BYTES = 2 << 20

LEFT_OUT = "left out"
"""In place of a version, which is otherwise a mode in octal and, but for a folder, the id of the content."""


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = Path(os.path.realpath(folder))
        self._root = os.path.join(bytes(self._folder), b"")
        self._git = Git(state_folder(folder) / pruning.STORE)
        self._stamps_file = self._git.store / "stamps"
        self._index = Index()
        self._ignores: Ignores | None = None
        self._off: Off | None = None

    def take(self, cancelled: threading.Event) -> str:
        if self._off:
            raise self._off.with_traceback(None)
        try:
            return self._take(cancelled)
        except Off as off:
            self._off = off
            raise

    def changes(self, before: str, after: str) -> FileVersions:
        old_notes, new_notes = self._notes(before), self._notes(after)
        listed = records(self._git.run("diff-tree", "-r", "-z", "--name-only", before, after, "--", "files"))
        paths = {path.removeprefix(b"files/") for path in listed}
        paths |= {path for path, _ in old_notes.modes.items() ^ new_notes.modes.items()}
        old, new = self._versions(before, old_notes, paths), self._versions(after, new_notes, paths)
        # What was left out before is not new, and must never be deleted as if it were. What is left out now gets a
        # version that nothing matches, so that it is named as left alone, unless it went with a whole folder.
        return {
            _shown(path): (old[path], f"{LEFT_OUT} since" if new[path] == LEFT_OUT else new[path])
            for path in paths
            if old[path] not in (LEFT_OUT, new[path]) and (new[path] != LEFT_OUT or path in new_notes.left_out)
        }

    def versions(self, checkpoint: str, paths: Iterable[str]) -> dict[str, str | None]:
        versions = self._versions(checkpoint, self._notes(checkpoint), {_meant(path) for path in paths})
        return {_shown(path): version for path, version in versions.items()}

    def restore(self, versions: Mapping[str, str | None]) -> None:
        restore(self._git, self._root, {_meant(path): version for path, version in versions.items()})

    def diff(self, before: str, after: str) -> str:
        changed = {_meant(path) for path in self.changes(before, after)}
        if not (files := sorted(path for path in changed if not path.endswith(b"/"))):
            return ""
        old, new = (self._files_tree(checkpoint) for checkpoint in (before, after))
        patch = b""
        for start in range(0, len(files), 500):
            patch += self._git.run("diff-tree", "-r", "-p", "-M", old, new, "--", *files[start : start + 500])
            if len(patch) > MAX_DIFF_BYTES:
                patch = patch[:MAX_DIFF_BYTES] + b"\n[Cut at %d MB.]\n" % (MAX_DIFF_BYTES >> 20)
                break
        return patch.decode(errors="replace")

    def _take(self, cancelled: threading.Event) -> str:
        if not self._ignores or not self._git.store.exists():
            self._open()
        assert self._ignores
        os.utime(self._git.store)
        found = scan(self._root, self._index.stamps, self._ignores, cancelled)
        try:
            index, whole = snapshot.write(self._git, self._root, self._index, found, cancelled)
        except GitFailed:  # the checkpoint that it builds on may have been pruned
            index, whole = snapshot.write(self._git, self._root, Index(), found, cancelled)
        changed, self._index = index != self._index, index
        if changed:
            self._save_index()
        if not whole and cancelled.is_set():
            raise Cancelled("The checkpoint was cancelled.")
        if not whole:
            raise Off(f"this folder takes over {snapshot.MAX_SECONDS} s to store", SMALLER)
        pruning.start_if_due(self._git)
        return index.commit

    def _open(self) -> None:
        store = self._git.store
        if not store.exists():
            store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = tempfile.mkdtemp(dir=store.parent)
            try:
                self._git.run("init", "--quiet", "--bare", "--template=", variables={"GIT_DIR": draft})
                Path(draft, pruning.PRUNED).touch()
                with contextlib.suppress(OSError):  # another session was first
                    os.rename(draft, store)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        self._ignores, self._index = Ignores(self._git, self._folder), Index()
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            self._index = msgspec.msgpack.decode(self._stamps_file.read_bytes(), type=Index)

    def _save_index(self) -> None:
        """It only spares the next session reading every file, so it need not survive a crash."""
        with tempfile.NamedTemporaryFile(dir=self._git.store, prefix="tmp_", delete=False) as file:
            file.write(msgspec.msgpack.encode(self._index))
        os.replace(file.name, self._stamps_file)

    def _notes(self, checkpoint: str) -> Notes:
        try:
            return msgspec.msgpack.decode(self._git.run("cat-file", "blob", f"{checkpoint}:notes"), type=Notes)
        except GitFailed:
            raise NotFound(
                f"That turn's checkpoint is gone: they are kept for {pruning.KEEP_DAYS} days. "
                "Rewind the conversation alone."
            ) from None

    def _files_tree(self, checkpoint: str) -> str:
        listed = self._git.run("ls-tree", checkpoint, "files").split()
        return (listed[2] if listed else self._git.run("mktree").strip()).decode()

    def _versions(self, checkpoint: str, notes: Notes, paths: Collection[bytes]) -> dict[bytes, str | None]:
        wanted = [b"files/" + path for path in paths] if len(paths) < 200 else []
        files = {}
        for record in records(self._git.run("ls-tree", "-r", "-z", checkpoint, "--", *wanted)) if paths else ():
            facts, _, path = record.partition(b"\tfiles/")
            files[path] = facts

        def version(path: bytes) -> str | None:
            if path in files:
                mode, _, id = files[path].decode().split()
                return f"{notes.modes.get(path, int(mode, 8)):o} {id}"
            if path in notes.modes:
                return f"{notes.modes[path]:o}"
            return None if notes.left_out.isdisjoint([path, *parents(path)]) else LEFT_OUT

        return {path: version(path) for path in paths}


def _shown(path: bytes) -> str:
    """As text that a journal can hold, whatever its bytes."""
    return path.replace(b"\\", b"\\\\").decode(errors="backslashreplace")


def _meant(shown: str) -> bytes:
    return re.sub(rb"\\(?:\\|x(..))", lambda match: bytes([int(match[1] or b"5c", 16)]), shown.encode())
