"""Writing a checkpoint: a commit with no parent, which holds the folder as `files/` and what git cannot say as `notes`.

The bytes go to `git fast-import` as they are, so no attribute converts them, and a first checkpoint is one pack.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
import threading
import time
from collections.abc import Iterator

import msgspec

from midturn.workspace.checkpoints.git import Git, GitFailed
from midturn.workspace.checkpoints.scan import Scan, Stamp

MAX_SECONDS = 30
REFS = "refs/checkpoints/"
USUAL_MODES = (0o100644, 0o100755)


class Notes(msgspec.Struct):
    modes: dict[bytes, int]
    """Of every folder, and of each file whose mode git would round off."""
    left_out: set[bytes]


class Index(msgspec.Struct):
    """The latest checkpoint, and how each of its files looked when it was read."""

    commit: str = ""
    tree: str = ""
    stamps: dict[bytes, Stamp] = {}


def write(git: Git, folder: bytes, index: Index, found: Scan, cancelled: threading.Event) -> tuple[Index, bool]:
    """The new index, and whether it is whole. If the call is cancelled or time runs out, what was stored is kept."""
    stamps, known = found.stamps, index.stamps
    due = [path for path, stamp in stamps.items() if stamp != known.get(path) or not stamp[4]]
    due = [path for path in due if not path.endswith(b"/")]
    deadline = time.monotonic() + MAX_SECONDS

    def commands() -> Iterator[bytes]:
        ref = f"{REFS}{time.time_ns()}-{os.getpid()}"
        yield f"commit {ref}\nmark :1\ncommitter midturn <> 0 +0000\ndata 0\n".encode()
        if index.tree:
            yield f'M 040000 {index.tree} ""\n'.encode()
        yield from (b"D %s\n" % _quoted(path) for path in known.keys() - stamps.keys() if not path.endswith(b"/"))
        while due and not cancelled.is_set() and time.monotonic() < deadline:
            yield _file(folder, due.pop(), found)
        for path in due:
            stamps[path] = (*stamps[path][:4], 0)
        modes = {path: stamp[0] for path, stamp in stamps.items() if stamp[0] not in USUAL_MODES}
        modes = {path: mode for path, mode in modes.items() if not stat.S_ISLNK(mode)}
        notes = msgspec.msgpack.encode(Notes(dict(sorted(modes.items())), set(found.left_out)))
        yield b'M 100644 inline notes\ndata %d\n%s\nls ""\n\nget-mark :1\ndone\n' % (len(notes), notes)

    with git.start("-c", "pack.compression=1", "fast-import", "--quiet", "--done", "--depth=0") as process:
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):  # its complaint says why
            process.stdin.writelines(commands())
        output, complaint = process.communicate()
    if process.returncode:
        raise GitFailed(complaint)
    _, _, tree, commit = output.decode().replace('""', "").split()
    return Index(commit, tree, stamps), not due


def _file(folder: bytes, path: bytes, found: Scan) -> bytes:
    mode = found.stamps[path][0]
    try:
        if stat.S_ISLNK(mode):
            kind, data = b"120000", os.readlink(folder + path)
        else:
            kind = b"100755" if mode & stat.S_IXUSR else b"100644"
            with open(os.open(folder + path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb", 0) as file:
                data = file.read() or b""
    except OSError as error:
        del found.stamps[path]
        found.left_out += [] if isinstance(error, FileNotFoundError) else [path]
        return b"D %s\n" % _quoted(path)
    return b"M %s inline %s\ndata %d\n%s\n" % (kind, _quoted(path), len(data), data)


def _quoted(path: bytes) -> bytes:
    return b'"files/%s"' % re.sub(rb'["\\\n]', lambda match: b"\\%03o" % match[0][0], path)
