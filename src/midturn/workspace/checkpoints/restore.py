"""Putting versions back. Each file changes in one step, and one that cannot be put back does not hold up the rest."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import subprocess
from collections.abc import Iterator, Mapping

from midturn.core.base.errors import StorageError
from midturn.workspace.checkpoints.git import Git
from midturn.workspace.checkpoints.ignores import parents


def restore(git: Git, root: bytes, versions: Mapping[bytes, str | None]) -> None:
    failures: list[str] = []
    modes: dict[bytes, int] = {}
    """Folders get theirs last, since they may forbid writing."""

    @contextlib.contextmanager
    def attempt(path: bytes) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            failures.append(f"{path.decode(errors='replace')} ({error.strerror})")

    for path in sorted((path for path, version in versions.items() if version is None), reverse=True):
        with attempt(path):
            _enter(root, path, modes)
            _remove(root + path)
    with git.start("cat-file", "--batch") as contents:
        for path, version in sorted((path, version) for path, version in versions.items() if version):
            octal, _, id = version.partition(" ")
            with attempt(path):
                _enter(root, path if id else path + b"within", modes)
                if id:
                    _put(root + path, int(octal, 8), _content(contents, id))
                else:
                    modes[path] = int(octal, 8)
    for path, mode in sorted(modes.items(), reverse=True):
        with attempt(path), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if not os.path.islink(root + path[:-1]):
                os.chmod(root + path, stat.S_IMODE(mode))
    if failures:
        more = f" and {len(failures) - 10:,} more" if len(failures) > 10 else ""
        raise StorageError(f"Everything was put back except {', '.join(failures[:10])}{more}.")


def _enter(root: bytes, path: bytes, modes: dict[bytes, int]) -> None:
    """See that the way to `path` is all real folders, which can be written. A link could lead out of the folder."""
    for parent in parents(path):
        place = root + parent[:-1]
        if not os.path.lexists(place):
            os.mkdir(place)
        if not stat.S_ISDIR(mode := os.lstat(place).st_mode):
            raise OSError(errno.ENOTDIR, f"{parent[:-1].decode(errors='replace')} is no longer a folder")
        if mode & stat.S_IRWXU != stat.S_IRWXU:
            modes.setdefault(parent, mode)
            os.chmod(place, stat.S_IMODE(mode) | stat.S_IRWXU)


def _remove(path: bytes) -> None:
    try:
        (os.rmdir if path.endswith(b"/") else os.unlink)(path)
    except OSError as error:  # a folder stays for the sake of what is in it: ignored files, or the user's
        if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
            raise


def _content(contents: subprocess.Popen[bytes], id: str) -> bytes:
    assert contents.stdin and contents.stdout
    contents.stdin.write(f"{id}\n".encode())
    contents.stdin.flush()
    if len(header := contents.stdout.readline().split()) != 3:
        raise OSError(errno.ENOENT, "its checkpoint is gone")
    if len(data := contents.stdout.read(int(header[2]) + 1)) <= int(header[2]):
        raise OSError(errno.EIO, "its checkpoint is damaged")
    return data[:-1]


def _put(path: bytes, mode: int, data: bytes) -> None:
    draft = os.path.join(os.path.dirname(path), b".midturn-" + os.urandom(6).hex().encode())
    try:
        if stat.S_ISLNK(mode):
            os.symlink(data, draft)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
            os.chmod(draft, stat.S_IMODE(mode))
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
