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

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.S)
# How the open models' templates, and Claude's, spell a call.
_CALL_MARK = re.compile(
    r"<(?:\w+:)?(?:tool_call|tool_use|function_calls?|invoke name=|function=)|<[|｜]\w*(?:tool|python_tag)"
    r"|\[TOOL_(?:CALLS|REQUEST)\]|to=functions\."
)
_ONLY_JSON = re.compile(r"\s*(?:```\w*\s*)?([\[{].*[\]}])\s*(?:```\s*)?", re.S)
_JSON_NAME = re.compile(r'"(?:name|tool|tool_name|function)"\s*:\s*"([\w-]+)"')
_JSON_ARGUMENTS = re.compile(r'"(?:arguments|parameters|args|input)"\s*:')


def is_call_as_text(text: str, tools: Collection[str]) -> bool:
    """Markup that is quoted as code is only being talked about, unless the reply is nothing else."""
    if whole := _ONLY_JSON.fullmatch(text):
        return bool(_JSON_ARGUMENTS.search(whole[1])) and any(name in tools for name in _JSON_NAME.findall(whole[1]))
    prose = _CODE.sub("", text).strip() or text
    mark = _CALL_MARK.search(prose)
    return mark is not None and any(word in tools for word in re.findall(r"[\w-]+", prose[mark.start() :][:300]))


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
