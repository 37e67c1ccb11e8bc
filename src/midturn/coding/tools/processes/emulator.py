"""What a terminal would show of a command's output. pyte does the emulating, and this adds what it lacks of xterm."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import math
import re
import time
from collections.abc import Callable
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

import pyte
from pyte import graphics, modes
from pyte.screens import Char, Margins
from wcwidth import wcwidth

from midturn.base.pace import Pace

Row = dict[int, Char]

WRAPPED = -1
"""A row that goes on in the next has a mark in this cell."""
LONGEST_SEQUENCE = 65_536
HURRIED_SECONDS = 0.002
"""Of the processor's time, that emulating may still take once the command is being ended."""
TURNS_FOR_OTHERS = 10
"""Of the event loop, after each millisecond of emulating. A stop or a steer takes about so many."""

_MARK = Char("+")
_OTHER_SCREEN = {47, 1047, 1049}
_CURSOR_KEYS = 1
_MARKED_PASTES = 2004
# pyte would print these, or take them for others: strings, and sequences with a prefix, a colon or an intermediate.
_UNKNOWN = re.compile(
    r"\x1b[]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|\x1b\[(?:[<=>][0-?]*[ -/]*[@-~]|[0-?]*[ -/]+[@-~]|[0-9;]*:[0-?]*[@-~]|\?[0-?]*[@-IL-gi-km-~])"
)
_UNFINISHED = re.compile(r"\x1b(?:[]PX^_][^\x07\x1b]*\x1b?|\[[0-?]*[ -/]*)?\Z")
# One sequence, or a part of one line.
_PIECE = re.compile(r"\x1b\[[0-?]*[@-~]|.[^\x1b\n]{0,63}", re.DOTALL)
_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*|[ -/]*)[0-~]")
_STYLE = re.compile(r"\x1b\[[0-9;]*m|\x1b\[K(?!\r[^\n])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LOW_CONTROLS = bytes(code for code in range(0x80) if _CONTROL.match(chr(code)))
_COLOURS = {name: code for code, name in (graphics.FG_ANSI | graphics.FG_AIXTERM).items()}
_ATTRIBUTES = {"bold": 1, "italics": 3, "underscore": 4, "reverse": 7, "strikethrough": 9}


class Emulator:
    """A terminal's screen, which is fed output and gives it back as text or as a frame."""

    def __init__(self, columns: int, rows: int, answer: Callable[[str], None]) -> None:
        """`answer` gets what the terminal says to the program's questions, such as where the cursor is."""
        self._screen = _Screen(columns, rows, answer)
        self._stream = _Stream(self._screen)
        self._stream.use_utf8 = False  # it is given text, and would otherwise ignore the line-drawing characters
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._seconds_left = math.inf

    @property
    def size(self) -> tuple[int, int]:
        return self._screen.columns, self._screen.lines

    @property
    def cursor(self) -> tuple[int, int]:
        """Its column and row, from 0."""
        return min(self._screen.cursor.x, self._screen.columns - 1), self._screen.cursor.y

    def as_keyboard(self, keys: str) -> str:
        """Return the keys with their arrows in the form that the program has asked for."""
        return re.sub(r"\x1b\[(?=[A-D])", "\x1bO", keys) if self._screen.has_mode(_CURSOR_KEYS) else keys

    def resize(self, columns: int, rows: int) -> None:
        self._screen.resize(rows, columns)

    def hurry(self) -> None:
        """Soon cease to emulate, and only keep the text of what remains. A stop cannot wait for a flood to be drawn."""
        self._seconds_left = min(self._seconds_left, HURRIED_SECONDS)

    async def feed(self, data: bytes) -> None:
        text = self._unfinished + self._decoder.decode(data)
        unfinished = _UNFINISHED.search(text)
        whole = unfinished.start() if unfinished else len(text)
        self._unfinished = text[whole:][:LONGEST_SEQUENCE]
        text = _UNKNOWN.sub("", text[:whole])
        first, newline, rest = text.partition("\r\n")
        await self._emulate(first + newline)
        await self._emulate(self._pass_over_plain_lines(rest))

    def take_final(self) -> str:
        """Return the text that has left the screen since the last call."""
        final = "".join(self._screen.final)
        self._screen.final.clear()
        return final

    def draft(self) -> str:
        """Return the text on the ordinary screen."""
        return self._screen.text(self._screen.ordinary)

    def full_screen(self) -> str | None:
        """Return the text on the other screen, while a program such as an editor uses that."""
        return self._screen.text(self._screen.buffer) if self._screen.is_on_other else None

    def clear(self) -> None:
        """Forget the text so far."""
        self._screen.ordinary.clear()
        self._screen.final.clear()
        self._screen.cursor_position()

    def ansi(self, mask: Callable[[str], str]) -> str:
        """Draw the screen. Rows with a secret in them lose their styles, since the mask has another length."""
        screen = self._screen
        rows = [screen.buffer[y] for y in range(screen.lines)]
        text = screen.text(screen.buffer)
        if (masked := mask(text)) == text:
            drawn = [_styled(row, screen.columns) for row in rows]
        else:
            width = screen.columns
            drawn = [line[at : at + width] for line in masked.split("\n") for at in range(0, len(line) or 1, width)]
            drawn = [*drawn, *[""] * screen.lines][: screen.lines]
        x, y = self.cursor
        parts = ["\x1b[?25l\x1b[?7l", *(f"\x1b[{at}H\x1b[0m\x1b[2K{row}" for at, row in enumerate(drawn, 1))]
        parts += (f"\x1b[?{mode}{'h' if screen.has_mode(mode) else 'l'}" for mode in (_CURSOR_KEYS, _MARKED_PASTES))
        parts += [f"\x1b[0m\x1b[?7h\x1b[{y + 1};{x + 1}H", "" if screen.cursor.hidden else "\x1b[?25h"]
        return "".join(parts)

    async def _emulate(self, text: str) -> None:
        pace = Pace()
        for piece in _PIECE.finditer(text):
            if self._seconds_left <= 0:
                self._screen.end_with(_plain(text[piece.start() :]))
                return
            began = time.thread_time()
            with contextlib.suppress(TypeError, ValueError, UnboundLocalError):  # a sequence with the wrong parameters
                self._stream.feed(piece[0])
            self._seconds_left -= time.thread_time() - began
            if pace.is_due():
                for _ in range(TURNS_FOR_OTHERS):
                    await asyncio.sleep(0)
                pace = Pace()

    def _pass_over_plain_lines(self, text: str) -> str:
        """Make final the lines that would only scroll past, and return the rest. pyte is too slow for a long log."""
        screen = self._screen
        passing, *shown = text.rsplit("\r\n", screen.lines)
        if len(shown) < screen.lines or screen.is_on_other or screen.margins or not screen.is_at_end:
            return text
        lines = _STYLE.sub("", passing).replace("\r\n", "\n")
        # Until the screen has filled again, a cursor that went up would miss the rows that were passed over.
        filling = _STYLE.sub("", "\n".join(shown[:-1]))
        if _CONTROL.search(lines) or _CONTROL.search(filling):
            return text
        screen.make_final(screen.cursor.y)
        screen.final.append(lines + "\n")
        screen.buffer.clear()
        screen.cursor_position()
        return "\r\n".join(shown)


class _Stream(pyte.Stream):
    csi: ClassVar = pyte.Stream.csi | {  # type: ignore[misc]
        "S": "scroll_up",
        "T": "scroll_down",
        "b": "repeat",
        "s": "save_cursor",
        "u": "restore_cursor",
    }


class _PutAside(NamedTuple):
    """The ordinary screen, while the other is in use."""

    buffer: Any
    cursor: pyte.screens.Cursor
    lines: int


class _Screen(pyte.Screen):
    """A screen that loses no text: what scrolls off it or is cleared away becomes `final`."""

    def __init__(self, columns: int, rows: int, answer: Callable[[str], None]) -> None:
        self.final: list[str] = []
        self._answer = answer
        self._behind: _PutAside | None = None
        self._drawing = False
        self._last_drawn = " "
        super().__init__(columns, rows)

    @property
    def is_on_other(self) -> bool:
        return self._behind is not None

    @property
    def ordinary(self) -> Any:
        return self._behind.buffer if self._behind else self.buffer

    @property
    def is_at_end(self) -> bool:
        """Whether the cursor is at the start of a row, with no text from there on."""
        return not self.cursor.x and self._used_rows(self.buffer) <= self.cursor.y

    def has_mode(self, private_mode: int) -> bool:
        return private_mode << 5 in self.mode  # pyte shifts the private ones, to keep them apart

    def text(self, buffer: Any) -> str:
        """Return its lines, with a line end after the last if the cursor has left that."""
        used = self._used_rows(buffer)
        text = "".join(_text(buffer[y]) for y in range(used))
        cursor = self._behind.cursor if self._behind and buffer is not self.buffer else self.cursor
        return text if cursor.y >= used else text.removesuffix("\n")

    def make_final(self, rows: int) -> None:
        if not self.is_on_other:
            self.final += (_text(self.buffer[y]) for y in range(rows))

    def end_with(self, text: str) -> None:
        """Make all final, with that text after it."""
        self._use_other(False)
        self.final += [self.text(self.buffer), text]
        self.buffer.clear()
        self.cursor_position()

    def _used_rows(self, buffer: Any) -> int:
        return next((y + 1 for y in sorted(buffer, reverse=True) if _text(buffer[y]).strip()), 0)

    def write_process_input(self, data: str) -> None:
        self._answer(data)

    def draw(self, data: str) -> None:
        """Draw text. pyte would drop all that follows a character of no width, such as those inside an emoji."""
        self._drawing = True
        if data.isascii() and data.isprintable():
            super().draw(data)
        else:
            for _, run in groupby(data, lambda character: wcwidth(character) > 0):
                super().draw("".join(run))
        self._drawing = False
        self._last_drawn = data[-1:]

    def repeat(self, count: int = 1) -> None:
        self.draw(self._last_drawn * min(count or 1, self.columns))

    def linefeed(self) -> None:
        if self._drawing:
            self.buffer[self.cursor.y][WRAPPED] = _MARK
        super().linefeed()

    def index(self) -> None:
        top, bottom = self.margins or Margins(0, self.lines - 1)
        if self.cursor.y == bottom and not top:
            self.make_final(1)
        super().index()

    def scroll_up(self, count: int = 1) -> None:
        self._scroll(self.index, self.margins.bottom if self.margins else self.lines - 1, count)

    def scroll_down(self, count: int = 1) -> None:
        self._scroll(self.reverse_index, self.margins.top if self.margins else 0, count)

    def _scroll(self, step: Callable[[], None], edge: int, count: int) -> None:
        row = self.cursor.y
        self.cursor.y = edge
        for _ in range(min(count or 1, self.lines)):
            step()
        self.cursor.y = row

    def save_cursor(self) -> None:
        self.savepoints.clear()  # xterm keeps one, however often it is restored
        super().save_cursor()

    def restore_cursor(self) -> None:
        super().restore_cursor()
        self.save_cursor()

    def delete_lines(self, count: int | None = None) -> None:
        for y in range(self.lines):  # pyte moves only the rows that it has made
            self.buffer[y]
        super().delete_lines(count)

    def insert_characters(self, count: int | None = None) -> None:
        super().insert_characters(count)
        self.buffer[self.cursor.y].pop(self.columns, None)

    def erase_in_line(self, how: int = 0, private: bool = False) -> None:
        """Erase by removing cells. pyte would fill the row with blanks, which every later look must then pass."""
        row = self.buffer[self.cursor.y]
        start = self.cursor.x if how == 0 else 0
        if how != 1:
            for x in [x for x in row if x >= start or x == WRAPPED]:
                del row[x]
        if how == 1 or self.cursor.attrs.bg != "default" or self.cursor.attrs.reverse:
            super().erase_in_line(how, private)

    def erase_in_display(self, how: int = 0, *args: Any, **kwargs: Any) -> None:
        if how == 2:
            self.make_final(self._used_rows(self.buffer))
        if how != 3:  # which is for the scrollback
            super().erase_in_display(how)

    def reset(self) -> None:
        self._use_other(False)
        self.make_final(self._used_rows(self.buffer))
        super().reset()

    def set_mode(self, *given: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _OTHER_SCREEN.intersection(given):
            self._use_other(True)
        super().set_mode(*(mode for mode in given if mode << 5 != modes.DECCOLM), **kwargs)

    def reset_mode(self, *given: int, **kwargs: Any) -> None:
        if kwargs.get("private") and _OTHER_SCREEN.intersection(given):
            self._use_other(False)
        super().reset_mode(*(mode for mode in given if mode << 5 != modes.DECCOLM), **kwargs)

    def _use_other(self, wanted: bool) -> None:
        if wanted and not self._behind:
            self._behind = _PutAside(self.buffer, self.cursor, self.lines)
            self.buffer = self.buffer.copy()
            self.buffer.clear()
            self.cursor = pyte.screens.Cursor(self.cursor.x, self.cursor.y, self.cursor.attrs)
        elif not wanted and self._behind:
            rows = self.lines
            hidden = self.cursor.hidden
            self.buffer, self.cursor, self.lines = self._behind
            self.cursor.hidden = hidden
            self._behind = None
            self.resize(rows, self.columns)

    def resize(self, lines: int | None = None, columns: int | None = None) -> None:
        """Change the size. Rows that no longer fit scroll off, and the cells past the edge stay in their text."""
        lines = lines or self.lines
        self.margins = None
        if (excess := max(self._used_rows(self.buffer), self.cursor.y + 1) - lines) > 0:
            self.scroll_up(excess)
            self.cursor.y = max(self.cursor.y - excess, 0)
        self.lines = lines
        self.columns = columns or self.columns
        self.cursor.x = min(self.cursor.x, self.columns)
        self.tabstops = set(range(8, self.columns, 8))


def _plain(output: str) -> str:
    """Return it without sequences and controls. Bytes lose the usual ones much faster than text does."""
    return _CONTROL.sub("", _SEQUENCE.sub("", output).encode().translate(None, _LOW_CONTROLS).decode())


def _text(row: Row) -> str:
    """Return a row's text, with a line end unless it goes on in the next."""
    text = "".join([row[x].data for x in range(max(row, default=-1) + 1)])
    return text if row.get(WRAPPED) is _MARK else text.rstrip(" ") + "\n"


def _styled(row: Row, columns: int) -> str:
    cells = (row[x] for x in range(min(max(row, default=-1) + 1, columns)))
    runs = (list(run) for _, run in groupby(cells, lambda cell: cell[1:]))
    return "".join(f"\x1b[{_style(run[0])}m" + "".join(cell.data for cell in run) for run in runs)


def _style(cell: Char) -> str:
    codes: list[object] = [0, *(code for name, code in _ATTRIBUTES.items() if getattr(cell, name))]
    for colour, offset in ((cell.fg, 0), (cell.bg, 10)):
        if colour in _COLOURS:
            codes += [_COLOURS[colour] + offset] if colour != "default" else []
        elif re.fullmatch("[0-9a-f]{6}", colour):
            codes += [38 + offset, 2, *bytes.fromhex(colour)]
    return ";".join(map(str, codes))
