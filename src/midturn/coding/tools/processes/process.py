"""The agent's end of one supervisor process, be it outside the sandbox or inside."""

from __future__ import annotations

import contextlib
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import anyio

from midturn.base.errors import ToolError
from midturn.base.threads import in_thread
from midturn.coding.tools.processes.environment import TERMINAL_SIZE, to_bytes
from midturn.coding.tools.processes.tree import Tree

PYTHON = (sys.executable, "-I", "-S")
PROGRAM = str(Path(__file__).parent / "supervising" / "main.py")
KILL_AFTER_SECONDS = 0.5


class Unreachable(ToolError):
    """The process has died, or is stuck. Nothing was started."""


class StartRequest(NamedTuple):
    arguments: Sequence[str]
    folder: str
    environment: dict[bytes, bytes]
    stdin: int | None = None
    stdout: int | None = None
    tty: bool = False

    def encode(self) -> bytes:
        arguments = [to_bytes(argument) for argument in self.arguments]
        if b"\0" in b"".join((*arguments, *self.environment, *self.environment.values())):
            raise ToolError("A command and its environment cannot hold a NUL character.")
        folder = os.fsencode(os.path.abspath(self.folder))
        return marshal.dumps((arguments, folder, self.environment, TERMINAL_SIZE if self.tty else None))


class SupervisorProcess:
    """A supervisor process. What is sent while it starts waits in its socket, and it exits when that closes."""

    def __init__(self, command: Sequence[str] = (*PYTHON, PROGRAM), descriptors: Sequence[int] = ()) -> None:
        self.usable = True
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        weakref.finalize(self, self._socket.close)
        self._waiter = _Waiter(command, theirs, descriptors)
        self._waiter.start()

    @property
    def ended(self) -> bool:
        return not self._waiter.is_alive()

    async def start(self, request: StartRequest, write: Callable[[bytes], Awaitable[None]]) -> Tree:
        encoded = request.encode()
        await anyio.lowlevel.checkpoint_if_cancelled()
        channel, far_channel = socket.socketpair()
        with far_channel, open(os.devnull, "rb", buffering=0) as nothing:  # noqa: ASYNC230
            output, far_output = os.pipe()
            tree = Tree(channel, output, write, self)
            streams = [request.stdin or nothing.fileno(), request.stdout or far_output, far_output]
            try:
                socket.send_fds(self._socket, [b"."], [far_channel.fileno(), *streams])
            except OSError:
                self.retire()
                raise Unreachable("The process that supervises commands has ended. Try again.") from None
            finally:
                os.close(far_output)
        self.wake()
        try:
            await tree.begin(encoded, request.arguments[0], request.folder)
        except BaseException:
            await tree.end()
            raise
        return tree

    def wake(self) -> None:
        """Resume it and its keepers, if they were suspended. They are one process group, which no command is in."""
        if group := self._waiter.pid:
            with contextlib.suppress(OSError):
                os.killpg(group, signal.SIGCONT)

    async def end_orphans(self, first: int) -> None:
        await in_thread(_end_session, first)

    def retire(self) -> None:
        """Take no more commands. Those that run go on."""
        self.usable = False
        self._socket.close()
        self.wake()

    async def close(self) -> None:
        self.retire()
        await in_thread(self._waiter.join)

    async def complaint(self) -> str:
        """Return the last line that it wrote to stderr, if it has just ended."""
        await in_thread(self._waiter.join, 1)
        return self._waiter.complaint


class _Waiter(threading.Thread):
    """Starts the process, which would block the event loop, and waits for its end."""

    def __init__(self, command: Sequence[str], channel: socket.socket, descriptors: Sequence[int]) -> None:
        super().__init__(name="midturn-supervisor", daemon=True)
        self.pid: int | None = None
        self.complaint = ""
        self._command = command
        self._channel = channel
        self._descriptors = descriptors

    def run(self) -> None:
        try:
            with self._channel:
                process = launch(self._command, self._channel, self._descriptors)
        except OSError as error:
            self.complaint = f"Cannot run {self._command[0]}: {error.strerror}"
            return
        self.pid = process.pid
        self.complaint = last_error_line(process)
        self.pid = None


def launch(command: Sequence[str], channel: socket.socket, descriptors: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """Start one of midturn's own programs with no key, and out of the reach of Ctrl+C."""
    return subprocess.Popen(
        command,
        stdin=channel.fileno(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        pass_fds=descriptors,
        cwd="/",
        env={name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")},
        start_new_session=True,
    )


def last_error_line(process: subprocess.Popen[bytes]) -> str:
    """Wait for the process to end, and return the last line of its stderr."""
    return process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]


def _end_session(leader: int) -> None:
    """End a command whose keeper is gone. Its processes are then known only by their session and their parents."""
    import psutil

    def running() -> set[psutil.Process]:
        found = set()
        for pid in filter(None, psutil.pids()):
            with contextlib.suppress(OSError, psutil.Error):
                process = psutil.Process(pid)
                if (process in known or os.getsid(pid) == leader) and process.status() != psutil.STATUS_ZOMBIE:
                    found |= {process, *process.children(recursive=True)}
        return found

    known: set[psutil.Process] = set()
    began = time.monotonic()
    while (found := running()) and (waited := time.monotonic() - began) < 2 * KILL_AFTER_SECONDS:
        late = waited > KILL_AFTER_SECONDS
        for process in found if late else found - known:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGKILL if late else signal.SIGTERM)
                process.resume()
        known |= found
        time.sleep(0.01)
