"""Putting the live rows together, and deciding when. A frame never comes between a key and its command."""

from __future__ import annotations

import asyncio
import math
import time
from itertools import islice
from typing import TYPE_CHECKING

from midturn.core.base.signal import Signal
from midturn.core.types.view import Approval, View
from midturn.surfaces.terminal import blocks, panels
from midturn.surfaces.terminal.lines import BOLD, DIM, GAP, INDENT, MAGENTA, YELLOW, Line, clip, hang, styled

if TYPE_CHECKING:
    from midturn.surfaces.terminal.app import Terminal

EVENT_SECONDS = 0.03
"""Events are gathered for this long into one frame."""
FLASH_SECONDS = 2.0
APPROVAL_ROWS = 24


class Painter:
    def __init__(self, terminal: Terminal) -> None:
        self.approval_shown: str | None = None
        """The approval that the user has had the chance to read in full."""
        self.turn_began: float | None = None
        self._terminal = terminal
        self._due = 0.0
        self._wanted = Signal()
        self._flash = ("", 0.0)
        self._rows_above = 0
        self._spilling: str | None = None
        self._spilled: str | None = None

    def redraw(self, within: float = EVENT_SECONDS) -> None:
        if (due := time.monotonic() + within) < self._due:
            self._due = due
            self._wanted.fire()

    def flash(self, text: str, seconds: float = FLASH_SECONDS, *, within: float = 0) -> None:
        """Show a remark in the status line for a moment."""
        self._flash = (text, time.monotonic() + seconds)
        self.redraw(within)

    async def run(self) -> None:
        screen = self._terminal.screen
        while True:
            while (left := self._due - time.monotonic()) > 0:
                await self._wanted.wait(None if left == math.inf else left)
            self._due = math.inf
            if not screen.lent:
                self._paint()
                await screen.flush()
            await asyncio.sleep(0)

    def _paint(self) -> None:
        terminal, screen = self._terminal, self._terminal.screen
        screen.measure()
        view, columns = terminal.session.view(), screen.width
        box, (row, column) = self._box(view)
        below = self._below(view, screen.rows - len(box) - 2)
        room = max(screen.rows - len(box) - len(below) - 1, 0)

        urgent = self._urgent(view, room)
        work = [*panels.thinking(view, columns), *panels.running(view, columns, room - len(urgent) - 3)]
        top = terminal.transcript.unsettled()
        top += [GAP] * bool(top and work) + work
        top += [GAP] * (bool(top) or not screen.after_gap)
        # While work comes and goes above it, the box keeps its place instead of jumping up and down.
        slack = self._rows_above - screen.backlog - len(top) - len(urgent) if view.status != "idle" else 0
        above = [*top, *[GAP] * min(slack, blocks.OUTPUT_LINES), *urgent]
        above = above[max(len(above) - room, 0) :]
        self._rows_above = len(above)
        screen.draw([*above, *box, *below], (len(above) + row, column))

        if view.status not in ("idle", "paused") and not view.approval:
            self.redraw(panels.SPINNER_SECONDS)
        elif view.running:
            self.redraw(1)
        if (left := self._flash[1] - time.monotonic()) > 0:
            self.redraw(left)

    def _urgent(self, view: View, room: int) -> list[Line]:
        """The rows just above the box, which are the last to give way."""
        terminal, columns = self._terminal, self._terminal.screen.width
        rows = panels.activity(view, self.turn_began and time.monotonic() - self.turn_began)
        rows += panels.pending(view, columns)
        if view.question:
            rows += [GAP] * bool(rows) + panels.question(view.question, columns, max(room // 2 - 2, 2))
        if view.approval and not terminal.dialog:
            rows += [GAP] * bool(rows) + self._approval(view.approval, room)
        else:
            self.approval_shown = None
        return rows + (terminal.dialog.heading(columns) if terminal.dialog else [])

    def _approval(self, approval: Approval, room: int) -> list[Line]:
        columns = self._terminal.screen.width
        if approval.id != self._spilling:
            detail = list(islice(blocks.approval_detail(approval, columns - 2), APPROVAL_ROWS))
            if len(rows := panels.approval(approval, detail, columns)) <= min(room, APPROVAL_ROWS) or not detail:
                self.approval_shown = approval.id
                return rows
            self._spilling = approval.id
            self._terminal.spawn(self._spill, approval)
        self.approval_shown = self._spilled
        return panels.approval(approval, None, columns) if self._spilled == approval.id else []

    async def _spill(self, approval: Approval) -> None:
        """What does not fit in the panel goes to the scrollback, whole."""
        terminal = self._terminal
        await terminal.show([GAP, [(YELLOW, "? "), (BOLD, approval.tool), ("", f" {approval.title}")]])
        await terminal.show(hang(blocks.approval_detail(approval, terminal.screen.width - 2), INDENT))
        await terminal.show([GAP])
        terminal.transcript.diffs_seen.add(approval.call_id)
        self._spilled = approval.id

    def _box(self, view: View) -> tuple[list[Line], tuple[int, int]]:
        terminal, screen = self._terminal, self._terminal.screen
        rows, (row, column) = terminal.editor.rows(screen.width - 2, max(screen.rows // 3, 1))
        text = terminal.editor.text
        if not text:
            rows = [clip([(DIM, terminal.controls.placeholder(view))], screen.width - 2)]
        colour = YELLOW if text.startswith("!") else MAGENTA if view.plan else ""
        rule: Line = [(colour or DIM, "─" * screen.width)]
        prompt = [(styled(BOLD, colour), "❯ ")] if colour else blocks.PROMPT
        return [rule, *hang(rows, prompt), rule], (row + 1, column + 2)

    def _below(self, view: View, room: int) -> list[Line]:
        terminal, columns = self._terminal, self._terminal.screen.width
        menu = terminal.dialog or terminal.controls.completion.menu
        rows = menu.rows(columns, room // 2) if menu else []
        if time.monotonic() < self._flash[1]:
            return [*rows, clip([*INDENT, (YELLOW, self._flash[0])], columns)]
        return [*rows, panels.status(view, terminal.editor.mode, terminal.controls.hints(view), columns)]
