"""Telling a reply that has gone wrong from one that has not."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from midturn.core.types.messages import Part, Text

RAMBLE_CHARACTERS = 2_000
"""A reply rambles if this much of its end is one passage over and over."""
LONGEST_PASSAGE = 500
LONGEST_CIRCLE = 4
"""In steps."""
LONGEST_CALL = 20_000

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.S)
_LAST_FENCE = re.compile(r"```(\w*)\s*((?:(?!```).)*)```\s*\Z", re.S)
# How the open models' templates, and Claude's, spell a call.
_CALL_MARK = re.compile(
    r"<(?:\w+:)?(?:tool_call|tool_use|tools>|function_calls?|invoke name=|function=)|<[|｜]\w*(?:tool|python_tag)"
    r"|\[TOOL_(?:CALLS|REQUEST)\]|to=functions\."
)
_SPELT_OUT = re.compile(r"^(?:<([\w-]+)>\s*<\w+>|\[([\w-]+)\(.*\)\]$)", re.M)
_JSON_CALL = re.compile(
    r'^\[?\s*\{[^\n]{0,200}?\s*"(?:name|tool|tool_name|function)"\s*:\s*"([\w-]+)"\s*,'
    r'\s*"(?:arguments|parameters|args|input)"\s*:',
    re.M,
)


def is_call_as_text(text: str, tools: Collection[str]) -> bool:
    """What is quoted as code may only be talked about, unless the reply is nothing else."""
    prose = _CODE.sub("", text).strip()
    fence = _LAST_FENCE.search(text[-LONGEST_CALL:])
    if fence and fence[1] == "tool_code":
        return any(word in tools for word in re.findall(r"([\w-]+)\(", fence[2]))
    return _has_call(prose or (fence[2] if fence else text), tools)


def ends_in_quoted_call(text: str, tools: Collection[str]) -> bool:
    fence = _LAST_FENCE.search(text[-LONGEST_CALL:])
    return fence is not None and _has_call(fence[2], tools)


def _has_call(text: str, tools: Collection[str]) -> bool:
    mark = _CALL_MARK.search(text)
    names = re.findall(r"[\w-]+", text[mark.start() :][:300]) if mark else []
    names += [*_JSON_CALL.findall(text), *map("".join, _SPELT_OUT.findall(text))]
    return any(name in tools for name in names)


def passage(text: str) -> str | None:
    """What the text ends in repeating, if it rambles."""
    end = text[-RAMBLE_CHARACTERS:]
    period = end.find(end[:-LONGEST_PASSAGE], 1) if len(end) == RAMBLE_CHARACTERS else -1
    return end[-period:] if period > 0 and end[period:] == end[:-period] else None


def without_rambling(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    """Sent back in full, it would fill the window and set the model off again."""
    if not parts or not isinstance(last := parts[-1], Text) or not (unit := passage(last.text)):
        return parts
    end = len(last.text)
    while last.text.endswith(unit * 3, 0, end):
        end -= len(unit)
    return (*parts[:-1], Text(last.text[:end]))


def circle(steps: Sequence[object]) -> tuple[int, int]:
    """The length of the circle in which the latest steps go, and how many times round they have gone."""

    def rounds(length: int) -> int:
        alike = 0
        while alike + length < len(steps) and steps[-1 - alike] == steps[-1 - alike - length]:
            alike += 1
        return 1 + alike // length

    length = max(range(1, LONGEST_CIRCLE + 1), key=rounds)
    return length, rounds(length)
