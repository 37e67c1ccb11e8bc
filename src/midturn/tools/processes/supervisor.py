"""Starting commands under the supervisor process, so that none can outlive the agent."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import marshal
import os
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import anyio

from midturn.core.base.errors import ToolError
from midturn.core.base.secrets import Secrets
from midturn.core.base.threads import in_thread
from midturn.core.work.output import Output
from midturn.tools.processes.tree import Tree

PROGRAM = Path(__file__).with_name("supervisor_main.py")
WARM_UP_SECONDS = 0.1
MAX_COMMAND_BYTES = 128_000  # Linux takes no single argument over 128 KiB


class Completed(NamedTuple):
    status: int
    """-N if signal N ended it."""
    output: str
    """Of stdout and stderr together. If it is long, its head and tail."""


class Supervisor:
    """One serves every session of a process. Commands see neither the hidden variables nor any with a hidden value."""

    def __init__(self, hidden_variables: Collection[str] = (), hidden_values: Collection[str] = ()) -> None:
        self._hidden_variables = hidden_variables
        self._hidden_values = hidden_values
        self._process: _Process | None = None
        self._sessions = 0

    @contextlib.asynccontextmanager
    async def attach(self, session: object) -> AsyncIterator[None]:
        """Have the process ready before the first command, and let it go with the last session."""
        self._sessions += 1
        warm_up = asyncio.get_running_loop().call_later(WARM_UP_SECONDS, self._running)
        try:
            yield
        finally:
            warm_up.cancel()
            self._sessions -= 1
            if not self._sessions and (process := self._process):
                self._process = None
                await process.close()

    async def run(
        self,
        command: str,
        *,
        cwd: str | os.PathLike[str],
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout: float | None = None,
    ) -> Completed:
        """Run a shell command to its end, and end what it leaves running.

        Raises `TimeoutError` after `timeout` seconds, and `ToolError` if it cannot be started.
        """
        output = Output(None, Secrets(self._hidden_values))
        source, sink = os.pipe()
        with open(source, "rb") as theirs, open(sink, "wb", buffering=0) as ours, anyio.fail_after(timeout):  # noqa: ASYNC230
            feed, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, ours)
            try:
                feed.write(stdin)
                feed.close()
                async with await self.start(shell(command), output.write, cwd=cwd, env=env, stdin=source) as tree:
                    theirs.close()
                    status = await tree.wait()
            finally:
                if feed.get_write_buffer_size():
                    feed.abort()
        return Completed(status, output.text())

    async def start(
        self,
        arguments: Sequence[str],
        write: Callable[[bytes], Awaitable[None]],
        *,
        cwd: str | os.PathLike[str],
        env: Mapping[str, str] | None = None,
        hide: Collection[str] = (),
        stdin: int | None = None,
        stdout: int | None = None,
    ) -> Tree:
        """Start a program, and return it for an `async with`. `write` gets stderr, and stdout unless that is given."""
        extra = {os.fsencode(name): os.fsencode(value) for name, value in (env or {}).items()}
        encoded = [os.fsencode(argument) for argument in arguments]
        if any(b"\0" in text for text in (*encoded, *extra, *extra.values())):
            raise ToolError("A command and its environment cannot hold a NUL character.")
        request = marshal.dumps((encoded, os.fsencode(os.path.abspath(cwd)), self._environment(hide) | extra))  # noqa: ASYNC240

        await anyio.lowlevel.checkpoint_if_cancelled()
        line, far_line = socket.socketpair()
        with far_line, open(os.devnull, "rb", buffering=0) as nothing:  # noqa: ASYNC230
            output, far_output = os.pipe()
            tree = Tree(line, output, write)
            try:
                self._hand_over([far_line.fileno(), stdin or nothing.fileno(), stdout or far_output, far_output])
            finally:
                os.close(far_output)
        async with tree:
            await tree.begin(request, arguments[0], os.fspath(cwd))
            tree.release()
        return tree

    def _environment(self, hide: Collection[str] = ()) -> dict[bytes, bytes]:
        names = {os.fsencode(name) for name in self._hidden_variables}
        keys = [os.fsencode(key) for key in Secrets([*self._hidden_values, *hide]).keys]
        kept = {name: value for name, value in os.environb.items() if name not in names}
        for key in keys:
            kept = {name: value for name, value in kept.items() if key not in value}
        return kept

    def _running(self) -> _Process:
        self._process = self._process or _Process()
        return self._process

    def _hand_over(self, descriptors: list[int]) -> None:
        try:
            self._running().send(descriptors)
        except OSError:  # it has died, or is stuck. Commands that it started have keepers of their own.
            self._process = None
            self._running().send(descriptors)


class _Process:
    """The supervisor process. What is sent while it starts waits in the socket, and it exits when that closes."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        weakref.finalize(self, self._socket.close)
        self._thread = threading.Thread(target=_run, args=(theirs,), name="midturn-supervisor", daemon=True)
        self._thread.start()

    def send(self, descriptors: list[int]) -> None:
        socket.send_fds(self._socket, [b"."], descriptors)

    async def close(self) -> None:
        self._socket.close()
        await in_thread(self._thread.join)


def _run(theirs: socket.socket) -> None:
    libraries = {name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")}
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", PROGRAM],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=libraries,
            start_new_session=True,
        )
    process.wait()


def shell(command: str) -> list[str]:
    """The arguments that run a command line. Raises `ToolError` for one that no shell can be given."""
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character. Write it as an escape, such as printf '\\0'.")
    if (size := len(os.fsencode(command))) > MAX_COMMAND_BYTES:
        raise ToolError(
            f"The command is {size:,} bytes long, and the limit is {MAX_COMMAND_BYTES:,}. "
            "Write it to a file, and run that."
        )
    return [find_program("bash") or "/bin/sh", "-c", command]


def find_program(name: str) -> str | None:
    return _find_program(name, os.environ.get("PATH", os.defpath))


@functools.cache
def _find_program(name: str, path: str) -> str | None:
    # A relative entry would let a checkout supply the program.
    places = (os.path.join(folder, name) for folder in path.split(os.pathsep) if os.path.isabs(folder))
    return next((place for place in places if os.path.isfile(place) and os.access(place, os.X_OK)), None)
