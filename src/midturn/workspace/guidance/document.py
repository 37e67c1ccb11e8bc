"""A Markdown file with a header of fields between two lines of `---`."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_DESCRIPTION = 1024

_HEADER = re.compile(r"---+[ \t]*\n(.*?)^[ \t]*(?:---+|\.\.\.)[ \t]*$", re.S | re.M)
_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:""", re.M)
_PROSE = re.compile(r"[A-Z].*|user|assistant")
"""Keys that only go on with an unquoted description. Those that Claude Code writes hold whole dialogues."""
_PLAIN = re.compile(r"""[^\s"'\[{|>&*!#-].*|\[[^"'\n]*""")
_WORD = re.compile(r"""(?!- )(?:\([^)]*\)|\{[^}]*\}|[^\s,"'])+""")
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


@dataclass(frozen=True)
class Document:
    """Its methods raise `ValueError`, with words for the user."""

    path: Path
    fields: dict[str, Any]
    body: str
    checkout: Path | None
    """The one that it came with. None if it is the user's own."""

    @classmethod
    def parse(cls, path: Path, text: str, checkout: Path | None) -> Document:
        if header := _HEADER.match(text):
            return cls(path, _fields(textwrap.dedent(header[1])), text[header.end() :].strip(), checkout)
        if text.startswith("---") and _KEY.match(text.partition("\n")[2].lstrip()):
            raise ValueError("its header does not end with a line of `---`")
        return cls(path, {}, text, checkout)

    def text(self, key: str) -> str:
        """On one line."""
        value = self.fields.get(key) or ""
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = " ".join(value)
        if not isinstance(value, str):
            raise ValueError(f"its `{key}` must be text")
        return " ".join(value.encode(errors="replace").decode().split())

    def words(self, key: str) -> list[str]:
        """A list, or text with commas or spaces between the items. Those inside brackets do not count."""
        value = self.fields.get(key) or []
        if isinstance(value, str):
            return _WORD.findall(value[1:-1] if value.startswith("[") and value.endswith("]") else value)
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise ValueError(f"its `{key}` must be a list of names")
        return value

    def flag(self, key: str, *, default: bool) -> bool:
        if (text := self.text(key).lower()) and text not in _FLAGS:
            raise ValueError(f"its `{key}` must be true or false")
        return _FLAGS.get(text, default)

    def name(self, otherwise: str) -> str:
        name = self.text("name") or otherwise
        if len(name) > 64 or not name.isprintable():
            raise ValueError("its `name` must be one line of at most 64 characters")
        return name

    def description(self) -> str:
        """If the header has none, the first line."""
        return (self.text("description") or self.body.lstrip("# ").partition("\n")[0].strip())[:MAX_DESCRIPTION]


def _fields(header: str) -> dict[str, Any]:
    """Each is read alone, and as plain text where YAML refuses it: people write colons and brackets unquoted."""
    before, *parts = _KEY.split(header)
    if any(line.strip() and not line.lstrip().startswith("#") for line in before.split("\n")):
        raise ValueError("its header must be lines of `name: value`")
    texts: dict[str, str] = {}
    current = ""
    for key, text in zip(parts[::2], parts[1::2], strict=True):
        if current == "description" and _PROSE.fullmatch(key) and _PLAIN.match(texts[current].lstrip()):
            texts[current] += f" {key}:{text}"
        else:
            texts[current := key] = text
    return {key: _value(text) for key, text in texts.items()}


def _value(text: str) -> Any:
    if _PLAIN.fullmatch(text.strip()):  # most are, and the parser is slow to import
        return re.split(r"\s#", text.strip())[0].strip()
    import yaml

    try:  # every scalar stays text, so `name: no` is a name
        return yaml.load("value: " + text.lstrip(" \t"), yaml.BaseLoader)["value"]
    except (yaml.YAMLError, RecursionError):
        return text.strip()
