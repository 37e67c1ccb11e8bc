"""What each key does, given what is on the screen."""

from __future__ import annotations

import os
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

from midturn.core.base.errors import MidturnError
from midturn.core.types.messages import Message, When
from midturn.core.types.view import Answer, View
from midturn.surfaces.terminal import commands, desktop, panels
from midturn.surfaces.terminal.completion import Completion
from midturn.surfaces.terminal.dialogs import Choice, Dialog
from midturn.surfaces.terminal.keyboard import Key
from midturn.workspace import mentions

if TYPE_CHECKING:
    from midturn.surfaces.terminal.app import Terminal

COMMAND_SECONDS = 0.012
"""The head start that a command gets over the frame that shows it."""
AGAIN_SECONDS = 1.5
"""How soon a second press must follow the first."""

_ANSWERS: dict[str, Answer] = {"y": "yes", "yes": "yes", "a": "always", "always": "always", "n": "no", "no": "no"}
_ESCAPES = {"question": "closes the side question", "turn": "stops the turn", "jobs": "stops the jobs"}


class Controls:
    def __init__(self, terminal: Terminal) -> None:
        self.completion = Completion(commands.CHOICES, lambda: terminal.painter.redraw(0))
        self._terminal = terminal
        self._editor = terminal.editor
        self._typed_under: str | None = None
        """The approval that was on show when the text in the box was begun, if all of that text was typed."""
        self._first_press: tuple[str | None, float] = (None, 0)

    def press(self, key: Key) -> None:
        terminal = self._terminal
        action = terminal.keymap.action(key.name)
        again = self._first_press[0] == action and time.monotonic() < self._first_press[1]
        if self._first_press[0]:
            self._first_press = (None, 0)
            terminal.painter.flash("", 0)
        if key.name == "hangup":
            terminal.leave(128 + signal.SIGHUP)
        elif key.name == "kitty":
            terminal.screen.use_kitty_keys()
        elif not action or (key.name == "esc" and self._escape_is_for_vi):
            self._edit(key)
        elif not (terminal.dialog and self._in_dialog(terminal.dialog, action)) and not self._in_menu(key, action):
            self._act(action, key, again)
        if terminal.dialog:
            terminal.dialog.filter(self._editor.message)
        elif self.completion.follow(self._editor.before_cursor):
            terminal.spawn(self.completion.find_paths, Path(terminal.session.view().folder))
        terminal.painter.redraw(COMMAND_SECONDS if action in ("send", "stop", "interrupt") else 0)

    def fill(self, text: str) -> None:
        """Put text in the box that the user has not just typed."""
        self._editor.set(text)
        self._typed_under = None
        self.completion.dismiss(self._editor.before_cursor)
        self._terminal.painter.redraw(COMMAND_SECONDS)

    def give_back(self, text: str) -> None:
        """Return something that was not sent to the box, before whatever has been typed since."""
        self.fill("\n".join(filter(None, (text, self._editor.message))))

    def submit(self, text: str, when: When) -> None:
        terminal = self._terminal

        async def run() -> None:
            try:
                await commands.run(terminal, text, when)
            except MidturnError:
                if not commands.is_known(text):
                    self.give_back(text)
                raise

        terminal.painter.flash("", 0, within=COMMAND_SECONDS)
        terminal.spawn(run)
        if terminal.history.add(text):
            terminal.spawn(terminal.history.save, text)

    async def take_back(self, message: Message) -> None:
        self.give_back(mentions.typed(await self._terminal.session.withdraw(message.id)))

    # What the screen says of the keys

    def hints(self, view: View) -> list[str]:
        """The most needed first."""
        key = self._terminal.keymap.label
        if dialog := self._terminal.dialog:
            return [f"{key('stop')} cancels", *[f"{key('send')} chooses"] * bool(dialog.menu)]
        if self.completion.menu:
            return ["Tab completes"]
        hints = []
        if self._escape_is_for_vi and view.escape:
            hints.append(f"{key('interrupt')} stops")
        elif view.escape:
            twice = " twice" if self._terminal.settings.stop_presses == 2 and view.escape != "question" else ""
            hints.append(f"{key('stop')}{twice} {_ESCAPES[view.escape]}")
        if view.status != "idle" and self._editor.text:
            hints += [f"{key('send')} steers", f"{key('queue')} queues"]
        elif any(each.foreground and each.seconds >= 2 for each in view.running):
            hints.append(f"{key('background')} moves it to the background")
        return hints or ["/help"]

    def placeholder(self, view: View) -> str:
        key = self._terminal.keymap.label
        if self._terminal.dialog or view.approval:
            return ""
        parked = [message for message in panels.users_pending(view) if message.parked]
        if parked:
            return f"{key('send')} sends what is parked · {key('up')} takes the last one back to edit"
        if view.can_resume:
            return f"{key('send')} goes on from there, or type a new message"
        if view.status != "idle":
            return f"Type to steer · {key('queue')} queues for later · /btw asks on the side"
        return "Ask for anything · / commands · @ files · ! shell"

    # Keys

    @property
    def _escape_is_for_vi(self) -> bool:
        return self._editor.mode not in (None, "normal") and bool(self._editor.text) and not self._terminal.dialog

    def _edit(self, key: Key) -> None:
        if not self._editor.text:
            self._typed_under = self._terminal.painter.approval_shown
        if key.name not in ("text", "backspace") or self._editor.mode not in (None, "insert"):
            self._typed_under = None
        if key.name == "paste":
            self._editor.paste(key.data)
        elif self._editor.mode == "normal" and key.data in ("j", "k") and "\n" not in self._editor.text:
            self._recall(1 if key.data == "k" else -1)
        else:
            self._editor.press(key)

    def _in_dialog(self, dialog: Dialog, action: str) -> bool:
        if action in ("up", "down") and dialog.menu:
            dialog.menu.move(-1 if action == "up" else 1)
        elif action == "send":
            answer = _ANSWERS.get(self._editor.text.strip().lower())
            dialog.answer = dialog.chosen if dialog.menu else {"yes": 1, "no": 0}.get(answer or "")
            if dialog.answer is not None:
                dialog.closed.set()
        elif action in ("stop", "interrupt"):
            dialog.closed.set()
        stops = action == "interrupt" and self._terminal.session.view().status != "idle"
        return not stops and action not in ("exit", "suspend", "clear")

    def _in_menu(self, key: Key, action: str) -> bool:
        completion, menu = self.completion, self.completion.menu
        chosen = completion.chosen()
        if menu and action in ("up", "down"):
            menu.move(-1 if action == "up" else 1)
            return True
        if chosen and (key.name == "tab" or (action == "send" and (completion.word[0] == "/" or (menu and menu.at)))):
            self._editor.insert(chosen, instead_of=len(completion.word))
            return key.name == "tab" or not chosen.startswith("/") or commands.needs_more(self._editor.text)
        return key.name == "tab" and bool(completion.word)

    def _act(self, action: str, key: Key, again: bool) -> None:
        terminal, session = self._terminal, self._terminal.session
        match action:
            case "send" | "queue":
                self._enter(session.view(), queue=action == "queue")
            case "stop":
                self._stop(session.view(), again)
            case "interrupt":
                self._interrupt(session.view(), again)
            case "up" if not self._editor.text and (pending := panels.users_pending(session.view())):
                terminal.spawn(self.take_back, pending[-1])
            case "up" | "down":
                rows = -1 if action == "up" else 1
                if not self._editor.move(rows, terminal.screen.width - 2):
                    self._recall(-rows)
            case "newline":
                self._editor.insert("\n")
            case "background" if not any(each.foreground for each in session.view().running):
                self._edit(key)
            case "background" | "plan" | "output":
                terminal.spawn(commands.run, terminal, f"/{action}", "now")
            case "search":
                terminal.spawn(self._search)
            case "edit":
                terminal.spawn(self._edit_outside)
            case "clear":
                terminal.screen.clear()
            case "suspend":
                terminal.spawn(self._suspend)
            case "exit" if self._editor.text and key.name == "ctrl+d":
                self._edit(key)
            case "exit":
                terminal.leave()

    def _enter(self, view: View, *, queue: bool) -> None:
        terminal, text, typed_under = self._terminal, self._editor.message, self._typed_under
        if not text.strip():
            if view.can_resume and not queue:
                terminal.spawn(terminal.session.resume)
            return
        self.fill("")
        if typed_under and not queue and (answer := _ANSWERS.get(text.strip().lower())):
            terminal.spawn(terminal.session.answer, typed_under, answer)
        else:
            self.submit(text, "turn" if queue else view.steer_when)

    def _stop(self, view: View, again: bool) -> None:
        terminal = self._terminal
        if view.escape in ("turn", "jobs") and terminal.settings.stop_presses == 2 and not again:
            self._ask_again("stop", "stop")
            return
        self.completion.dismiss(self._editor.before_cursor)
        terminal.spawn(terminal.session.escape)

    def _interrupt(self, view: View, again: bool) -> None:
        terminal = self._terminal
        terminal.spawn(terminal.session.stop)  # even when idle, since a message's files may be being read
        if view.status != "idle" or view.escape == "jobs":
            return
        if again:
            terminal.leave()
        else:
            self.fill("")
            self._ask_again("interrupt", "exit")

    def _ask_again(self, action: str, to: str) -> None:
        self._first_press = (action, time.monotonic() + AGAIN_SECONDS)
        self._terminal.painter.flash(f"Press {self._terminal.keymap.label(action)} again to {to}", AGAIN_SECONDS)

    def _recall(self, back: int) -> None:
        if (entry := self._terminal.history.step(back, self._editor.message)) is not None:
            self.fill(entry)

    async def _search(self) -> None:
        entries = list(dict.fromkeys(reversed(self._terminal.history.entries)))
        if (at := await self._terminal.choose("History", [Choice(entry) for entry in entries])) is not None:
            self.fill(entries[at])

    async def _edit_outside(self) -> None:
        async with self._terminal.lend():
            self.fill(await desktop.edit(self._editor.message))

    async def _suspend(self) -> None:
        async with self._terminal.lend():
            os.kill(os.getpid(), signal.SIGTSTP)
