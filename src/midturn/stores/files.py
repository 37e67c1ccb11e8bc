"""The default store: a file for each session, owned through the kernel's lock on it."""

from __future__ import annotations

import contextlib
import fcntl
import mmap
import os
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from midturn.base import ids, paths
from midturn.base.errors import Conflict, NotFound, StorageError
from midturn.core.types.store import Displaced, Listing, Log, Store


class FileStore(Store):
    """A file `ID.jsonl` for each session, and a folder `ID` for its long outputs."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = Path(folder).absolute() if folder else paths.data_folder() / "sessions"

    def journal(self, id: str) -> Path:
        if not ids.is_session_id(id):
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
            if isinstance(error, FileExistsError) and error.filename == str(path):
                raise _owned(id, path) from None
            raise StorageError(
                f"Cannot open {path}: {error.strerror}. Fix that, or set MIDTURN_HOME to another folder."
            ) from None
        if not _lock(descriptor):
            os.close(descriptor)
            raise _owned(id, path)
        return _FileLog(path, descriptor, new=create)

    def read(self, id: str) -> bytes:
        try:
            return self.journal(id).read_bytes()
        except FileNotFoundError:
            raise _unknown(id) from None
        except OSError as error:
            raise StorageError(f"Cannot read the journal of session {id}: {error.strerror}.") from None

    def list(self) -> Iterator[Listing]:
        """List the sessions, latest first. A journal is read only once the caller gets that far."""
        dated = [(updated, path.stem) for path in self.folder.glob("*.jsonl") if (updated := _updated(path))]
        return filter(None, (self.listing(id) for _, id in sorted(dated, reverse=True) if ids.is_session_id(id)))

    def listing(self, id: str) -> Listing | None:
        """Return one session's listing, or None if its journal cannot be read."""
        from midturn.stores.listing import listing_of  # it loads the fold, which `midturn stop` does without

        try:
            with self.journal(id).open("rb") as file:
                status = os.fstat(file.fileno())
                if not status.st_size:
                    return listing_of(id, b"", status.st_mtime, live=self.is_live(id))
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    return listing_of(id, data, status.st_mtime, live=self.is_live(id))
        except OSError:
            return None

    def delete(self, id: str) -> None:
        with contextlib.closing(self.open(id, create=False)):
            self.journal(id).with_suffix(".draft").unlink(missing_ok=True)
            self.journal(id).unlink()
            shutil.rmtree(self.folder / id, ignore_errors=True)

    def is_live(self, id: str) -> bool:
        """Tell whether any process owns the session."""
        try:
            with self.journal(id).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


class _FileLog:
    def __init__(self, path: Path, descriptor: int, *, new: bool) -> None:
        self.outputs: Path | None = path.with_suffix("")
        self.draft = _SideFile(path.with_suffix(".draft"))
        self._path = path
        self._new = new
        self._use(descriptor)
        self._mutex = threading.Lock()
        with contextlib.suppress(OSError):  # only a courtesy to a second process: the lock is what counts
            path.with_suffix(".pid").write_text(str(os.getpid()))

    def read(self) -> bytes:
        with self._mutex:
            self._file.seek(0)
            return self._file.readall()

    def append(self, data: bytes) -> None:
        with self._mutex:
            if not self._in_place():
                self._replace_file()
                raise Displaced(f"The journal {self._path} was deleted or replaced while the session was open.")
            try:
                _write_all(self._file.fileno(), data)
                os.fsync(self._file.fileno())  # promise: M2
                if self._new:
                    _sync_folder(self._path.parent)
                    self._new = False
                self._size += len(data)
            except OSError as error:
                with contextlib.suppress(OSError):
                    self._file.truncate(self._size)
                error.filename = str(self._path)
                raise

    def close(self) -> None:
        with self._mutex:
            with contextlib.suppress(OSError):
                self._path.with_suffix(".pid").unlink()
            self._file.close()

    def _use(self, descriptor: int) -> None:
        self._file = os.fdopen(descriptor, "r+b", buffering=0)
        self._opened = os.fstat(descriptor)
        self._size: int = self._opened.st_size

    def _in_place(self) -> bool:
        """Tell whether the path still leads to the open file, with all that was written to it."""
        try:
            there = self._path.stat()
        except FileNotFoundError:
            return False
        return there.st_size >= self._size and os.path.samestat(there, self._opened)

    def _replace_file(self) -> None:
        """Begin an empty journal. What has taken the old one's place is set aside, unless another process owns it."""
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as other:
            ours = os.path.sameopenfile(other.fileno(), self._file.fileno())
            if not ours and not _lock(other.fileno()):
                raise _owned(self._path.stem, self._path)
            self._path.replace(self._path.with_suffix(".replaced"))
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
        _lock(descriptor)
        self._file.close()
        self._new = True
        self._use(descriptor)


class _SideFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._removed = False
        self._mutex = threading.Lock()

    def read(self) -> bytes:
        return self._path.read_bytes()

    def write(self, data: bytes) -> None:
        self._put(data, os.O_CREAT | os.O_TRUNC)

    def append(self, data: bytes) -> None:
        self._put(data, os.O_APPEND)

    def remove(self) -> None:
        with self._mutex:
            self._removed = True
            self._path.unlink(missing_ok=True)

    def _put(self, data: bytes, flags: int) -> None:
        with self._mutex:
            if not self._removed:
                descriptor = os.open(self._path, os.O_WRONLY | flags, 0o600)
                try:
                    _write_all(descriptor, data)
                finally:
                    os.close(descriptor)


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _lock(descriptor: int) -> bool:
    for _ in range(10):  # `is_live` in another process holds the lock for an instant
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # promise: O4
            return True
        time.sleep(0.01)
    return False


def _updated(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except OSError:
        return None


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
        f"Join it with `midturn -c {id}`, or reach it with `midturn send --session {id} TEXT`."
    )
