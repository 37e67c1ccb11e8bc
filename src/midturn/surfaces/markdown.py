"""Putting text into Markdown, so that it is not taken for Markdown."""

from __future__ import annotations

import re


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_run(text) + 1)
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def code(text: str) -> str:
    """As one line of inline code."""
    ticks = "`" * (_longest_run(text) + 1)
    line = " ".join(text.split())
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
