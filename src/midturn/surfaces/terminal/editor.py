"""The input box. prompt_toolkit does the editing, in its emacs or vi mode, and draws nothing."""

from __future__ import annotations

import re
from functools import cached_property

from prompt_toolkit.application import Application
from prompt_toolkit.application.current import set_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.input import DummyInput
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding.key_processor import KeyPress
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Layout, Window
from prompt_toolkit.output import DummyOutput
from wcwidth import iter_graphemes_reverse

from midturn.surfaces.terminal.keyboard import ESC, Key
from midturn.surfaces.terminal.lines import CYAN, REVERSE, Line, width
from midturn.surfaces.text import exact

FOLD_LINES, FOLD_CHARACTERS = 10, 1_000
"""A longer paste is folded."""
RECALL_LINES, RECALL_CHARACTERS = 40, 4_000
"""So is a longer message that comes back into the box."""

# A folded text is one private-use character in the buffer, so no edit can break it in half.
_FIRST_FOLD = 0x10C000
_FOLDED = re.compile("[\U0010c000-\U0010fffd]")
_WORD = re.compile(r"[!-~]{1,40} ?|.", re.S)


class Editor:
    def __init__(self, *, vi: bool) -> None:
        self._vi = vi
        self._buffer = Buffer(multiline=True)
        self._folds: dict[str, str] = {}

    @property
    def text(self) -> str:
        """As it stands in the box, with pastes folded."""
        return self._buffer.text

    @property
    def message(self) -> str:
        return _FOLDED.sub(lambda found: self._folds.get(found[0], found[0]), self.text)

    @property
    def before_cursor(self) -> str:
        return self._buffer.document.text_before_cursor

    @property
    def mode(self) -> str | None:
        """In vi mode: `insert`, `normal`, `visual` or `replace`."""
        if not self._vi:
            return None
        if self._buffer.selection_state:
            return "visual"
        mode = self._application.vi_state.input_mode
        return {InputMode.NAVIGATION: "normal", InputMode.REPLACE: "replace"}.get(mode, "insert")

    def set(self, text: str = "") -> None:
        """Replace everything. The editor's own undo brings it back."""
        if text.count("\n") >= RECALL_LINES or len(text) > RECALL_CHARACTERS:
            text = self._fold(text)
        self._buffer.save_to_undo_stack()
        self._buffer.exit_selection()
        self._buffer.document = Document(text)
        if self._vi and not text:
            self._application.vi_state.reset()

    def insert(self, text: str, *, instead_of: int = 0) -> None:
        """Type at the cursor, in place of that many characters before it."""
        self._buffer.save_to_undo_stack()
        self._buffer.delete_before_cursor(instead_of)
        self._buffer.insert_text(text)

    def insert_whole(self, words: str) -> None:
        """Words that no edit can take apart."""
        self.insert(self._fold(words))

    def paste(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if not self.text and text.startswith("!") and "\n" in text.strip():
            self.insert(" ")  # a notebook's cell, say: only a `!` that is typed makes several lines a command
        self.insert(self._fold(text) if text.count("\n") >= FOLD_LINES or len(text) > FOLD_CHARACTERS else text)

    def press(self, key: Key) -> None:
        if key.name == "text" and not self._vi and self._takes_text():
            if " " in key.data or not self.text:  # undo goes back a word at a time
                self._buffer.save_to_undo_stack()
            self._buffer.insert_text(key.data)
            return
        if key.name == "backspace" and not self.before_cursor[-2:].isascii() and self._deletes_plainly():
            self.insert("", instead_of=_last_grapheme(self.before_cursor))
            return
        with set_app(self._application):
            for press in _presses(key):
                self._application.key_processor.feed(press)
            self._application.key_processor.process_keys()

    def move(self, rows: int, columns: int) -> bool:
        """Go up or down among the rows as they are drawn. False if there is no such row."""
        starts, row = self._layout(columns)
        if not 0 <= row + rows < len(starts):
            return False
        room = sum(width(self._shown(c)) for c in self.text[starts[row] : self._buffer.cursor_position])
        at, end = starts[row + rows], [*starts, len(self.text) + 1][row + rows + 1] - 1
        while at < end and (room := room - width(self._shown(self.text[at]))) >= 0:
            at += 1
        self._buffer.cursor_position = at
        return True

    def rows(self, columns: int, most: int) -> tuple[list[Line], tuple[int, int]]:
        """The rows around the cursor, and its place among them."""
        text, cursor = self.text, self._buffer.cursor_position
        starts, row = self._layout(columns)
        first = max(min(row - most // 2, len(starts) - most), 0)
        selected = [range(start, end) for start, end in self._buffer.document.selection_ranges()]

        def style(at: int) -> str:
            return REVERSE if any(at in span for span in selected) else CYAN if text[at] in self._folds else ""

        spans = list(zip(starts, [*starts[1:], len(text)], strict=True))[first : first + most]
        rows = [[(style(at), self._shown(text[at])) for at in range(start, end)] for start, end in spans]
        return rows, (row - first, sum(width(self._shown(c)) for c in text[starts[row] : cursor]))

    def _layout(self, columns: int) -> tuple[list[int], int]:
        """Where each row starts in the text, and which row has the cursor."""
        starts, used = [0], 0
        for found in _WORD.finditer(self.text):
            word = found[0]
            needs = len(word) if len(word) > 1 else width(self._shown(word))
            if used and used + needs > columns:
                starts.append(found.start())
                used = 0
            if needs > columns and len(word) > 1:
                starts += range(found.start() + columns, found.end(), columns)
                needs = found.end() - starts[-1]
            used += needs
            if word == "\n":
                starts.append(found.end())
                used = 0
        return starts, sum(start <= self._buffer.cursor_position for start in starts) - 1

    def _shown(self, character: str) -> str:
        if folded := self._folds.get(character):
            if len(folded) <= FOLD_CHARACTERS and "\n" not in folded:
                return folded
            lines = folded.count("\n") + (not folded.endswith("\n"))
            return f"[{lines:,} lines]" if lines > 1 else f"[{len(folded):,} characters]"
        return character if character.isprintable() else {"\n": "", "\t": "    "}.get(character, exact(character))

    def _fold(self, text: str) -> str:
        character = chr(_FIRST_FOLD + len(self._folds) % 0x3FFE)
        self._folds[character] = text
        return character

    def _deletes_plainly(self) -> bool:
        return self.mode in (None, "insert") and self._takes_text()

    def _takes_text(self) -> bool:
        """Whether no selection, count or half-typed chord gives the next character another meaning."""
        if "_application" not in self.__dict__:
            return True
        keys = self._application.key_processor
        return not (keys.key_buffer or keys.arg or self._buffer.selection_state or self._application.quoted_insert)

    @cached_property
    def _application(self) -> Application[None]:
        """Its several hundred key bindings take a while to build, so they wait for a key that needs them."""
        application: Application[None] = Application(
            layout=Layout(Window(BufferControl(self._buffer))),
            editing_mode=EditingMode.VI if self._vi else EditingMode.EMACS,
            input=DummyInput(),
            output=DummyOutput(),
        )
        application.timeoutlen = None  # type: ignore[assignment]  # a chord waits for its second key
        return application


def _last_grapheme(text: str) -> int:
    """How many characters the last thing that is seen as one is made of: a flag is two, and a family more."""
    return len(next(iter_graphemes_reverse(text[-500:])))


def _presses(key: Key) -> list[KeyPress]:
    if key.name == "text":
        return [KeyPress(character, character) for character in key.data]
    if known := ANSI_SEQUENCES.get(key.data):
        return [KeyPress(each, key.data) for each in (known if isinstance(known, tuple) else (known,))]
    if len(key.data) == 2 and key.data[0] == ESC:
        return [KeyPress(Keys.Escape, ESC), *(_presses(Key("", key.data[1])) or _presses(Key("text", key.data[1])))]
    return []
