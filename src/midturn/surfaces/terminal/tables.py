"""Markdown tables, fitted to the terminal."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from midturn.surfaces.terminal.inline import spans
from midturn.surfaces.terminal.lines import BOLD, DIM, Line, width_of, wrap

NARROWEST = 4
_BETWEEN = "  "
_DIVIDER = re.compile(r":?-+:?")


def render(source: Sequence[str], columns: int) -> Iterator[Line]:
    texts = [_cells(line) for line in source]
    divider = texts.pop(1) if len(texts) > 1 and all(map(_DIVIDER.fullmatch, texts[1])) else []
    rows = [[spans(text, BOLD if divider and not at else "") for text in row] for at, row in enumerate(texts)]
    widths = [max(map(width_of, column)) or 1 for column in zip_longest(*rows, fillvalue=[])]
    room = columns - len(_BETWEEN) * (len(widths) - 1)
    if room < NARROWEST * len(widths):
        yield from (row for line in source for row in wrap([("", line)], columns))
        return
    while (excess := sum(widths) - room) > 0:
        widths[widths.index(max(widths))] -= max(excess // (2 * len(widths)), 1)
    right = [mark.endswith(":") and not mark.startswith(":") for mark in divider] + [False] * len(widths)
    for at, cells in enumerate(rows):
        for pieces in zip_longest(*map(wrap, cells, widths), fillvalue=[]):
            line: Line = []
            for piece, size, flush_right in zip(pieces, widths, right, strict=False):
                padding = ("", " " * (size - width_of(piece)))
                line += [*([padding, *piece] if flush_right else [*piece, padding]), ("", _BETWEEN)]
            yield line[:-1]
        if divider and not at:
            yield [(DIM, _BETWEEN.join("─" * size for size in widths))]


def _cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
    return [cell.strip().replace("\\|", "|") for cell in cells]
