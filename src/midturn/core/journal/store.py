"""Where journals are kept. A store's methods block, and the runtime calls them on threads."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import threading
import time
from pathlib import Path
from typing import Protocol

from midturn.core.base import paths
from midturn.core.base.errors import Conflict, NotFound, StorageError

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Log(Protocol):
    """One session's journal, held by one owner."""

    outputs: Path | None
    """A folder for outputs too long for the journal, if the store has one."""

    def read(self) -> bytes: ...

    def append(self, data: bytes) -> None:
        """Return once `data` is durable, or raise OSError with none of it kept."""

    def close(self) -> None: ...


class Store(Protocol):
    def open(self, id: str, *, create: bool) -> Log:
        """Take ownership of a session. Raises `NotFound`, or `Conflict` if it has an owner."""


class FileStore:
    """A file `ID.jsonl` for each session, and a folder `ID` for its long outputs."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = Path(folder).absolute() if folder else paths.data_folder() / "sessions"

    def journal(self, id: str) -> Path:
        if not _ID.fullmatch(id):
            raise _unknown(id)
        return self.folder / f"{id}.jsonl"

    def open(self, id: str, *, create: bool) -> Log:
        path = self.journal(id)
        try:
            if create:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_APPEND | (os.O_CREAT | os.O_EXCL if create else 0), 0o600)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not create:
                raise _unknown(id) from None
            raise StorageError(
                f"Cannot open {path}: {error.strerror}. Fix that, or set MIDTURN_HOME to another folder."
            ) from None
        if not _lock(descriptor):
            os.close(descriptor)
            raise _owned(id, path)
        return _FileLog(path, descriptor, new=create)

    def is_live(self, id: str) -> bool:
        try:
            with self.journal(id).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


class _FileLog:
    def __init__(self, path: Path, descriptor: int, *, new: bool) -> None:
        self.outputs: Path | None = path.with_suffix("")
        self._path = path
        self._file = os.fdopen(descriptor, "r+b", buffering=0)
        self._new = new
        self._busy = threading.Lock()
        with contextlib.suppress(OSError):  # only a courtesy to a second process: the lock is what counts
            path.with_suffix(".pid").write_text(str(os.getpid()))

    def read(self) -> bytes:
        return self._file.readall()

    def append(self, data: bytes) -> None:
        with self._busy:
            size = self._file.seek(0, os.SEEK_END)
            try:
                rest = memoryview(data)
                while rest:
                    rest = rest[self._file.write(rest) :]
                os.fsync(self._file.fileno())
                if self._new:
                    _sync_folder(self._path.parent)
                    self._new = False
            except OSError as error:
                with contextlib.suppress(OSError):
                    self._file.truncate(size)
                error.filename = str(self._path)
                raise

    def close(self) -> None:
        with self._busy:
            with contextlib.suppress(OSError):
                self._path.with_suffix(".pid").unlink()
            self._file.close()


class MemoryStore:
    """Keeps journals in `journals` for as long as it lives."""

    def __init__(self) -> None:
        self.journals: dict[str, bytearray] = {}
        self._owners: dict[str, Log] = {}

    def open(self, id: str, *, create: bool) -> Log:
        if not create and id not in self.journals:
            raise NotFound(f"There is no session {id!r} in this store.")
        log = _MemoryLog(self, id)
        if self._owners.setdefault(id, log) is not log:
            raise Conflict(f"Session {id} is already open in this process. Use that one, or close it first.")
        return log


class _MemoryLog:
    outputs: Path | None = None

    def __init__(self, store: MemoryStore, id: str) -> None:
        self._store, self._id = store, id
        self._data = store.journals.setdefault(id, bytearray())

    def read(self) -> bytes:
        return bytes(self._data)

    def append(self, data: bytes) -> None:
        self._data += data

    def close(self) -> None:
        self._store._owners.pop(self._id, None)


def _lock(descriptor: int) -> bool:
    for _ in range(10):  # `is_live` in another process holds the lock for an instant
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.01)
    return False


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _unknown(id: str) -> NotFound:
    return NotFound(f"There is no session {id!r}. `midturn sessions` lists them.")


def _owned(id: str, path: Path) -> Conflict:
    owner = "another process"
    with contextlib.suppress(OSError, ValueError):
        owner = f"process {int(path.with_suffix('.pid').read_text())}"
    return Conflict(
        f"Session {id} is open in {owner}. "
        f"Reach it with `midturn send --session {id} TEXT` or `midturn watch --session {id}`."
    )
