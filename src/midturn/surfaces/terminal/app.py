"""The terminal as a whole: its tasks, the session that it shows, and the way out."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import TypeVarTuple

import anyio
from anyio.abc import TaskGroup

from midturn import models
from midturn.core.base.errors import Cancelled, MidturnError
from midturn.core.base.secrets import Secrets
from midturn.core.base.threads import in_thread
from midturn.core.session.session import Session
from midturn.core.types import events as e
from midturn.core.types.messages import When
from midturn.surfaces import process
from midturn.surfaces.host import Host
from midturn.surfaces.terminal import blocks, desktop, wording
from midturn.surfaces.terminal.controls import Controls
from midturn.surfaces.terminal.dialogs import Choice, Dialog
from midturn.surfaces.terminal.editor import Editor
from midturn.surfaces.terminal.history import History
from midturn.surfaces.terminal.inline import load_parser
from midturn.surfaces.terminal.keyboard import Keyboard, hold_seconds
from midturn.surfaces.terminal.keymap import Keymap
from midturn.surfaces.terminal.lines import BOLD, DIM, GAP, RED, YELLOW, Line, clip, one_line
from midturn.surfaces.terminal.markdown import Load
from midturn.surfaces.terminal.painter import Painter
from midturn.surfaces.terminal.screen import BACKLOG_LINES, Screen
from midturn.surfaces.terminal.transcript import LONG_TURN_SECONDS, Transcript

Ts = TypeVarTuple("Ts")

SLICE_SECONDS = 0.002
"""Rendering gives way to keys this often."""
LAST_WORDS_SECONDS = 0.5
"""How long the events of closing get to reach the screen."""


class Terminal:
    session: Session
    _tasks: TaskGroup

    def __init__(self, host: Host, *, lasting: bool = True) -> None:
        """Unless it is `lasting`, the session cannot be continued and no history is kept."""
        self.host = host
        self.settings = host.settings.terminal
        self.keymap = Keymap(self.settings.keys)
        self.screen = Screen()
        self.editor = Editor(vi=self.settings.vi)
        self.history = History(host.folder, Secrets(models.known_keys(host.settings.providers)), saved=lasting)
        self.transcript = Transcript(lambda: self.screen.width)
        self.dialog: Dialog | None = None
        self.reopened_question: str | None = None
        """The side answer that `/btw` has brought back, which is then the one to share."""
        self.controls = Controls(self)
        self.painter = Painter(self)
        self._lasting = lasting
        self._keyboard = Keyboard(hold_seconds(self.settings.escape_ms))
        self._holding = contextlib.AsyncExitStack()
        self._caught_up = anyio.Event()
        self._leaving = anyio.Event()
        self._status = 0
        self._slice_ends = 0.0

    async def run(self, id: str | None, task: str | None) -> int:
        with process.on_signals(self._on_signal):
            self.session = await self._holding.enter_async_context(self.host.open(id))
            try:
                self.screen.take()
                async with anyio.create_task_group() as self._tasks:
                    self._start(task)
                    await self._leaving.wait()
                    await self._holding.aclose()
                    with anyio.move_on_after(LAST_WORDS_SECONDS):
                        await self._caught_up.wait()
                    self._tasks.cancel_scope.cancel()
                self._say_goodbye()
            finally:
                self._keyboard.ignore()
                await self.screen.give_back()
                await self._holding.aclose()
        return self._status

    def leave(self, status: int = 0) -> None:
        if not self._leaving.is_set():
            self._status = status
            self._leaving.set()

    def spawn(self, work: Callable[[*Ts], Awaitable[object]], *args: *Ts) -> None:
        """Start a command. Commands begin in the order of these calls, and a failure is shown."""

        async def run() -> None:
            try:
                await work(*args)
            except MidturnError as error:
                self.say(str(error), RED, "!")
            self.painter.redraw()

        self._tasks.start_soon(run)

    # Output

    def say(self, text: str, style: str = DIM, mark: str = " ") -> None:
        for line in blocks.note(text, self.screen.width, style, mark):
            self.screen.print(line)
        self.painter.redraw()

    async def show(self, lines: Iterable[Line | Load]) -> None:
        """Print any number of lines, without keeping a key or the turn waiting."""
        for line in lines:
            if isinstance(line, list):
                self.screen.print(line)
            else:
                await in_thread(line)
            if self.screen.backlog >= BACKLOG_LINES:
                self.painter.redraw(0)
                await self.screen.drained.until(lambda: self.screen.backlog < BACKLOG_LINES)
            elif time.monotonic() > self._slice_ends:
                self.painter.redraw()
                await asyncio.sleep(0)
                self._slice_ends = time.monotonic() + SLICE_SECONDS
        self.painter.redraw()

    async def send(self, text: str, when: When, to: Session | None = None) -> None:
        """A stop that comes while its files are being read puts it back in the box."""
        try:
            await (to or self.session).send(text, when, typed=True)
        except Cancelled:
            self.controls.give_back(text)

    @contextlib.asynccontextmanager
    async def lend(self) -> AsyncIterator[None]:
        """Let another program have the terminal. The session carries on, and is shown afterwards."""
        self._keyboard.ignore()
        await self.screen.give_back()
        try:
            yield
        finally:
            self.screen.take()
            self._keyboard.listen()
            self.painter.redraw(0)

    # Asking

    async def choose(self, title: str, choices: Sequence[Choice]) -> int | None:
        return await self._ask(Dialog(title, choices))

    async def confirm(self, question: str) -> bool:
        return bool(await self._ask(Dialog(question)))

    async def _ask(self, dialog: Dialog) -> int | None:
        while self.dialog:
            await self.dialog.closed.wait()
            await asyncio.sleep(0)
        draft, self.dialog = self.editor.message, dialog
        self.controls.fill("")
        try:
            await dialog.closed.wait()
        finally:
            self.dialog = None
            self.controls.fill(draft)
        return dialog.answer

    # Sessions

    async def switch(self, id: str | None) -> None:
        """Show another session, or a new one. If it cannot be opened, this one stays."""
        async with contextlib.AsyncExitStack() as opening:
            session = await opening.enter_async_context(self.host.open(id))
            await self._holding.aclose()
            await self._caught_up.wait()
            self.session, self._holding = session, opening.pop_all()
        self._attend()

    def _attend(self) -> None:
        self.transcript, self._caught_up = Transcript(lambda: self.screen.width), anyio.Event()
        self.reopened_question = None
        view = self.session.view()
        title = [(BOLD, "midturn"), (DIM, f"  session {view.id} · {one_line(wording.folder(view.folder))}")]
        for line in (GAP, clip(title, self.screen.width), GAP):
            self.screen.print(line)
        self._tasks.start_soon(self._follow, self.session.transcript(), view.warnings, self.session.events(view.seq))

    async def _follow(self, past: list[e.Record], warnings: Iterable[str], events: AsyncIterator[e.Event]) -> None:
        await self.show(self.transcript.recent(past))
        for warning in warnings:
            self.say(warning, YELLOW, "!")
        async for event in events:
            self._notice(event)
            await self.show(self.transcript.lines(event))
        self._caught_up.set()

    def _notice(self, event: e.Event) -> None:
        match event:
            case e.TurnStarted():
                self.painter.turn_began = time.monotonic()
            case e.TurnEnded():
                self.painter.turn_began = None
                if event.seconds >= LONG_TURN_SECONDS and event.reason != "stopped":
                    self._notify("The turn has ended")
            case e.ApprovalAsked():
                self._notify("A call needs your approval")
            case e.QuestionAsked():
                self.reopened_question = None
                self.spawn(in_thread, load_parser)

    def _notify(self, text: str) -> None:
        if not self.screen.lent:
            self.screen.send(desktop.notice(self.settings.notify, text))

    # Running

    def _start(self, task: str | None) -> None:
        self._keyboard.listen()
        asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, self.painter.redraw, 0)
        self._attend()
        if task:
            self.controls.submit(task, "now")
        self._tasks.start_soon(self.painter.run)
        self._tasks.start_soon(self._take_keys)
        self._tasks.start_soon(self.history.load)

    async def _take_keys(self) -> None:
        while not self._leaving.is_set():
            self.controls.press(await self._keyboard.next())
            await asyncio.sleep(0)  # what that key has started takes effect before the next is read

    def _on_signal(self, number: signal.Signals) -> None:
        if not (number == signal.SIGINT and self.screen.lent and os.isatty(0)):  # that Ctrl+C was for the editor
            self.leave(128 + number)

    def _say_goodbye(self) -> None:
        if self._lasting and (self.session.messages() or self.session.pending()):
            self.say(f"Session {self.session.id}. Continue it with: midturn -c {self.session.id}")
