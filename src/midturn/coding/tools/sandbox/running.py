"""A session's running sandbox, and a command in it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import anyio

from midturn.base.errors import describe
from midturn.base.threads import in_thread
from midturn.coding.tools.processes import environment
from midturn.coding.tools.processes.executor import RunningCommand, wants_terminal
from midturn.coding.tools.processes.process import StartRequest, Unreachable
from midturn.coding.tools.processes.tree import Tree
from midturn.coding.tools.sandbox import git_shim, variables
from midturn.coding.tools.sandbox.files import Files, FileSettings
from midturn.coding.tools.sandbox.hosts import Hosts
from midturn.coding.tools.sandbox.layout import Layout, SandboxUnavailable, is_within, secret_paths
from midturn.coding.tools.sandbox.loopback import Loopback
from midturn.coding.tools.sandbox.network import Network
from midturn.coding.tools.sandbox.scratch import Scratch
from midturn.core.journal.views import named
from midturn.core.types.tool import ToolContext

T = TypeVar("T")

SELF_TEST_SECONDS = 30
INSPECT_SECONDS = 1.0

_WAY_OUT = "If it must do that, run it again with unsandboxed=true, which asks the user."
_IN_HISTORY = "Sandboxed commands can read what git tracks of {}, in spite of a deny rule, since its history has that."
_ASK_FIRST = "Ask the user before you try another way, such as unsandboxed=true."


class Launcher(Protocol):
    """Starts commands that are confined to one layout."""

    async def start(self, request: StartRequest, write: Callable[[bytes], Awaitable[None]]) -> Tree: ...


class Backend(Protocol):
    """What an operating system has for confining commands."""

    description: str
    temporary: str
    """What commands get as TMPDIR."""
    listener: socket.socket
    """The proxy's."""
    loopback: Loopback | None
    """None where commands cannot share the user's."""

    def self_test(self) -> contextlib.AbstractContextManager[Sequence[str]]:
        """Give a command that succeeds if the sandbox works."""

    def prepare(self, layout: Layout, *, read_only: bool) -> Launcher: ...

    def tidy(self) -> None:
        """Let go of what earlier layouts needed."""

    async def close(self) -> None: ...


class RunningSandbox:
    """One session's sandbox, with its proxy and its temporary folder.

    Making one blocks, and may raise `SandboxUnavailable`. It must then be opened, and closed whether or not that works.
    """

    def __init__(self, folder: Path, settings: FileSettings, hosts: Hosts) -> None:
        self._folder = os.path.realpath(folder)
        self.hosts = hosts
        _check_folder(self._folder)
        self._scratch = Scratch()
        try:
            self.files = Files(self._folder, self._scratch.path, settings)
            search_path = git_shim.search_path(self._scratch.path)
            self.backend = _backend(self._scratch.path, folder)
        except BaseException:
            self._scratch.remove()
            raise
        given = variables.of_session(self.files.cache.path, self.backend.temporary)
        self._variables = environment.encoded(given | search_path)
        self._prepare_lock = threading.Lock()
        self._closed = False
        self._start_lock = asyncio.Lock()
        self._writers: set[ConfinedCommand] = set()
        """The commands that may have changed the folder since it was last inspected."""

    async def open(self, inherited: dict[bytes, bytes]) -> None:
        """Start the proxy, and run the backend's self-test. Raises `SandboxUnavailable` if that fails."""
        self.network = Network(self.hosts, self.backend.listener, self.backend.loopback)
        said = bytearray()

        async def listen(output: bytes) -> None:
            said.extend(output)

        with anyio.move_on_after(SELF_TEST_SECONDS), self.backend.self_test() as arguments:

            async def launch() -> Tree:
                launcher, _ = await in_thread(self._prepare, read_only=False, quiet=True)
                return await launcher.start(StartRequest(arguments, self._folder, inherited | self._variables), listen)

            async with await _at_most_twice(launch) as tree:
                if await tree.wait() == 0:
                    return
        why = said.decode(errors="replace").strip().rpartition("\n")[2] or "its command did not succeed"
        raise SandboxUnavailable(f"It failed its own test: {why}.")

    async def start(
        self, call: ToolContext, arguments: Sequence[str], inherited: dict[bytes, bytes], *, read_only: bool
    ) -> RunningCommand:
        command = ConfinedCommand(call, self, read_only=read_only)
        own = environment.encoded(
            variables.of_command(self.network.proxy.url_for(command.access), self._scratch.path)
            | variables.of_java(self.network.proxy.port, self.files.cache.path, inherited)
        )
        request = StartRequest(
            arguments,
            self._folder,
            variables.without_tmux(inherited) | self._variables | own,
            tty=wants_terminal(call),
        )
        try:
            async with self._start_lock:
                await _at_most_twice(lambda: self._launch(command, request, read_only=read_only))
        except BaseException:
            await command.release()
            raise
        self.network.started(command.access)
        command.watch()
        return command

    async def _launch(self, command: ConfinedCommand, request: StartRequest, *, read_only: bool) -> None:
        launcher, set_aside = await in_thread(self._prepare, read_only=read_only, quiet=not self._writers)
        command.report(set_aside)
        if tracked := self.files.guard.in_history:
            names = sorted(path.removeprefix(f"{self._folder}/") for path in tracked)
            command.call.warn(_IN_HISTORY.format(named(names)))
        self.backend.tidy()
        if not read_only:
            self._writers.add(command)
        command.tree = await launcher.start(request, command.write)

    def _prepare(self, *, read_only: bool, quiet: bool) -> tuple[Launcher, list[str]]:
        """Return a launcher for the present layout, and what had to be set aside first. Blocks.

        A call that is stopped returns while its thread is still in here, or has yet to come. The lock keeps that thread
        apart from the next call's and from `close`, so that nothing is started in a sandbox that has been closed.
        """
        with self._prepare_lock:
            if self._closed:
                raise SandboxUnavailable("The sandbox has been closed.")
            try:
                layout, set_aside = self.files.survey(read_only=read_only, quiet=quiet)
                return self.backend.prepare(layout, read_only=read_only), set_aside
            except (OSError, subprocess.SubprocessError) as error:
                raise SandboxUnavailable(f"The folder cannot be scanned: {describe(error)}") from None

    def _stop_preparing(self) -> None:
        """Wait for a thread that is in `_prepare`, and have any later one turned away. Blocks."""
        with self._prepare_lock:
            self._closed = True

    async def inspect(self, command: ConfinedCommand, *, ended: bool) -> list[str]:
        """Set aside what has been planted while the command ran."""
        if command not in self._writers:
            return []
        try:
            set_aside = await in_thread(self._look_after, command, ended=ended)
        except (OSError, subprocess.SubprocessError) as error:
            return [f"They could not all be checked ({describe(error)}). Look at them before you run git."]
        if ended:
            self._writers.discard(command)
        return set_aside

    def _look_after(self, command: ConfinedCommand, *, ended: bool) -> list[str]:
        if ended:
            command.history_put_back += self.files.put_history_back()
            if not command.call.job():
                self.files.irreplaceable.note_command(command.began_ns, time.time_ns())
        return self.files.guard.inspect()

    async def close(self) -> None:
        await self.network.close()
        await in_thread(self._stop_preparing)
        await self.backend.close()
        await in_thread(self.files.close)
        await in_thread(self._scratch.remove)


class ConfinedCommand(RunningCommand):
    """A command in the sandbox, and what the sandbox has refused it."""

    def __init__(self, call: ToolContext, sandbox: RunningSandbox, *, read_only: bool) -> None:
        super().__init__(call)
        if self.terminal:
            self.terminal.confined_in = call.mode
        self.access = sandbox.network.admit(self)
        self.began_ns = time.time_ns()
        self.history_put_back: list[str] = []
        self._sandbox = sandbox
        self._read_only = read_only
        self._set_aside: list[str] = []
        self._watching: asyncio.Task[None] | None = None
        self._remarked: list[str] = []
        """The facts about the network that its result has, and so its output need not."""
        call.add_to_output(self._meanwhile)

    def pass_to(self, call: ToolContext) -> None:
        super().pass_to(call)
        call.add_to_output(self._meanwhile)
        call.show_ports(self.access.ports)

    def _meanwhile(self) -> list[str]:
        """Say how it stands with the network, while it runs or if it is cut short."""
        facts = [fact for fact in self.access.facts() if fact not in self._remarked]
        return [*self.access.listening("It"), *(f"[In the sandbox, {fact}.]" for fact in facts)]

    def watch(self) -> None:
        """Inspect the folder every second. A server may run for hours, and what it plants must not stay so long."""

        async def keep_inspecting() -> None:
            while True:
                await asyncio.sleep(INSPECT_SECONDS)
                await asyncio.shield(self._inspect(ended=False))

        self._watching = asyncio.create_task(keep_inspecting(), name="midturn: a confined command's guard")

    def report(self, set_aside: list[str]) -> None:
        """Warn the user, once, of each file that was set aside."""
        if news := [text for text in set_aside if text not in self._set_aside]:
            self._set_aside += news
            self.call.warn(f"Git's hooks and settings are kept from sandboxed commands. {' '.join(news)}")

    @property
    def asked_seconds(self) -> float:
        return self.access.asked_seconds

    async def remarks(self) -> list[str]:
        return [*await self._sandbox.network.news(self.access), *await self._refusals()]

    async def _refusals(self) -> list[str]:
        """Say what the sandbox is known to have refused. Of any other failure, say only where it happened."""
        await self._inspect(ended=self.tree.gone)
        self._remarked = self.access.facts()
        facts = self._remarked[:]
        if self.history_put_back:
            facts.append(
                f"it cannot remove git's history, so what it removed of {named(self.history_put_back)} is back"
            )
        if self._set_aside:
            facts.append(f"it cannot set git's hooks or settings, so {' '.join(self._set_aside).rstrip('.')}")
        where = "Plan mode runs commands in a read-only sandbox" if self._read_only else "This ran in the sandbox"
        if not facts:
            return [f"[{where}.]"] if self.tree.status else []
        if self._read_only:
            return [f"[{where}: {'; '.join(facts)}.]"]
        advice = _ASK_FIRST if self.access.refused or self.access.asking else _WAY_OUT
        return [f"[{where}: {'; '.join(facts)}. {advice}]"]

    async def end(self) -> None:
        await super().end()
        await self.release()

    async def release(self) -> None:
        """Close its connections, and inspect the folder a last time."""
        if self._watching:
            self._watching.cancel()  # promise: B7.stop
        with anyio.CancelScope(shield=True):
            await self._sandbox.network.release(self.access)
            await self._inspect(ended=True)

    async def _inspect(self, *, ended: bool) -> None:
        self.report(await self._sandbox.inspect(self, ended=ended))


async def _at_most_twice(launch: Callable[[], Awaitable[T]]) -> T:
    """Launch again if nothing started. A sandbox may have been killed just now, or a path gone before its mount."""
    try:
        return await launch()
    except (Unreachable, SandboxUnavailable):
        return await launch()


def _backend(scratch: str, folder: Path) -> Backend:
    if sys.platform == "linux":
        from midturn.coding.tools.sandbox.bubblewrap import Bubblewrap

        return Bubblewrap(scratch, folder)
    from midturn.coding.tools.sandbox.seatbelt import Seatbelt

    return Seatbelt(scratch)


def _check_folder(folder: str) -> None:
    if is_within(os.path.realpath(os.path.expanduser("~")), [folder]):
        raise SandboxUnavailable(f"{folder} is or holds your home folder. Start midturn in a project's folder.")
    if folder in map(os.path.realpath, ("/tmp", *secret_paths())):
        raise SandboxUnavailable(f"Commands are kept out of {folder}. Start midturn in a project's folder.")
