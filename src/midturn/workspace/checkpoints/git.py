"""Running git's plumbing on the private store, with no hook, filter or variable of the user's."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from midturn.core.base.errors import StorageError
from midturn.tools.processes.supervisor import find_program

TIMEOUT_SECONDS = 30

_SETTINGS = ("core.fsmonitor=false", "core.protectNTFS=false", "core.protectHFS=false", "core.quotePath=false")
_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "TMPDIR", "DEVELOPER_DIR", "LD_LIBRARY_PATH")


class Off(StorageError):
    """Checkpoints cannot be had here, so there is no point in trying again soon."""

    def __init__(self, why: str, advice: str, missed: str = "what commands change") -> None:
        super().__init__(f"Checkpoints are off, so undo leaves {missed} alone: {why}. {advice}.")


class GitFailed(StorageError):
    def __init__(self, complaint: bytes) -> None:
        said = complaint.decode(errors="replace").strip().partition("\n")[0]
        super().__init__(f"A checkpoint failed, so undo may miss this turn's changes. git says: {said}")


class Git:
    def __init__(self, store: Path) -> None:
        if not (program := find_program("git")):
            raise Off("git is not installed", "Install it, or set checkpoints = false in the config", missed="files")
        self.store = store
        self._command = [program, *(part for setting in _SETTINGS for part in ("-c", setting))]

    def start(self, *arguments: str | bytes, cwd: Path | None = None, **variables: str) -> subprocess.Popen[bytes]:
        """With a `cwd` it only looks at the user's files, and reads their config for what they have git ignore."""
        environment = inherited()
        if not cwd:
            environment |= {"GIT_DIR": str(self.store), "GIT_CONFIG_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1"}
            environment |= {"HOME": str(self.store), "XDG_CONFIG_HOME": str(self.store)}
        return subprocess.Popen(
            [*self._command, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd or "/",
            env=environment | variables,
            start_new_session=True,  # Ctrl+C is for the turn
        )

    def run(
        self,
        *arguments: str | bytes,
        feed: Iterable[bytes] = (),
        cwd: Path | None = None,
        variables: dict[str, str] | None = None,
        fine: tuple[int, ...] = (0,),
        timeout: float = TIMEOUT_SECONDS,
    ) -> bytes:
        with self.start(*arguments, cwd=cwd, **variables or {}) as process:
            try:
                output, complaint = process.communicate(b"".join(feed), timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                raise Off(f"git took over {timeout:g} s", "Work in a smaller folder, or on a faster disk") from None
        if process.returncode not in fine:
            raise GitFailed(complaint)
        return output


def inherited() -> dict[str, str]:
    """What a program needs of the environment to start and to find the user's config. No key is among it."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def records(output: bytes) -> list[bytes]:
    """Of a command that was given `-z`."""
    return output.split(b"\0")[:-1]
