"""Questions that the terminal itself asks. While one is open it has the input box, and the session carries on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import anyio

from midturn.surfaces.terminal.lines import BOLD, CYAN, DIM, INDENT, YELLOW, Line, clip, one_line, styled, width

MENU_ROWS = 8


class Choice(NamedTuple):
    label: str
    about: str = ""


class Menu:
    def __init__(self, choices: Sequence[Choice]) -> None:
        self.choices = choices
        self.at = 0

    def move(self, by: int) -> None:
        self.at = (self.at + by) % max(len(self.choices), 1)

    def rows(self, columns: int, most: int) -> list[Line]:
        most = max(min(most, MENU_ROWS), 1)
        first = max(min(self.at - most // 2, len(self.choices) - most), 0)
        shown = [(one_line(choice.label), one_line(choice.about)) for choice in self.choices[first : first + most]]
        room = min(max((width(label) for label, _ in shown), default=0), columns - 4)
        if any(about for _, about in shown):
            room = min(room, columns * 3 // 5)
        rows = []
        for at, (label, about) in enumerate(shown, first):
            name = clip([(styled(BOLD, CYAN) if at == self.at else "", label)], room)
            padding = " " * (room - sum(width(text) for _, text in name) + 2)
            rows.append(clip([(CYAN, "› " if at == self.at else "  "), *name, (DIM, padding + about)], columns))
        return rows


class Dialog:
    """With `choices`, the box filters a list. Without, it takes a y or an n."""

    def __init__(self, title: str, choices: Sequence[Choice] | None = None) -> None:
        self.title = title
        self.menu = None if choices is None else Menu(choices)
        self.answer: int | None = None
        self.closed = anyio.Event()
        self._all = choices or ()
        self._places = list(range(len(self._all)))
        self._filter = ""

    @property
    def chosen(self) -> int | None:
        return self._places[self.menu.at] if self.menu and self._places else None

    def filter(self, text: str) -> None:
        if self.menu and text != self._filter:
            self._filter, words = text, text.lower().split()
            haystacks = (f"{choice.label} {choice.about}".lower() for choice in self._all)
            self._places = [at for at, hay in enumerate(haystacks) if all(word in hay for word in words)]
            self.menu = Menu([self._all[at] for at in self._places])

    def heading(self, columns: int) -> list[Line]:
        how = "Type to filter." if self.menu else "Type y or n, then Enter."
        return [clip([(YELLOW, "▌ "), (styled(BOLD, YELLOW), self.title), (DIM, f"  {how}")], columns)]

    def rows(self, columns: int, most: int) -> list[Line]:
        return (self.menu.rows(columns, most) or [[*INDENT, (DIM, "Nothing matches.")]]) if self.menu else []
