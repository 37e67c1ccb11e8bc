"""Markdown as HTML that is safe to put in the page, a part at a time while a reply grows."""

from __future__ import annotations

from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct

from midturn.core.base.errors import TooLarge

MAX_SOURCES = 200
MAX_CHARACTERS = 200_000
"""Of one request. The parser shares the interpreter with every session, so the page shows a longer reply as it is."""


class Source(Struct, forbid_unknown_fields=True):
    text: str
    growing: bool = False


class Rendered(Struct):
    settled: str
    """The blocks that no later text can change."""
    lines: int
    """How many lines those took. The page sends only the rest next time."""
    rest: str


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


# Without its rule, an image becomes a link, which loads nothing until it is clicked.
_markdown = _Markdown("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")


def render_all(sources: Sequence[Source]) -> list[Rendered]:
    if len(sources) > MAX_SOURCES or sum(len(source.text) for source in sources) > MAX_CHARACTERS:
        raise TooLarge(f"One request renders at most {MAX_SOURCES} texts and {MAX_CHARACTERS:,} characters.")
    return [render(source) for source in sources]


def render(source: Source) -> Rendered:
    tokens = _markdown.parse(source.text)
    whole_lines = source.text.count("\n")
    cut, lines = len(tokens), whole_lines + 1
    if source.growing:
        # A block is over once another has begun, on a line that is complete: "1" may yet become the next "1. item".
        starts = [(at, t.map[0]) for at, t in enumerate(tokens) if t.level == 0 and t.map and t.map[0] < whole_lines]
        cut, lines = starts[-1] if len(starts) > 1 else (0, 0)
    return Rendered(_html(tokens[:cut]), lines, _html(tokens[cut:]))


def _html(tokens: Sequence[Token]) -> str:
    for token in tokens:
        if style := token.attrs.pop("style", None):  # a cell's alignment, in a form that the page's policy forbids
            token.attrs["class"] = str(style).removeprefix("text-align:")
        for link in (child for child in token.children or () if child.type == "link_open"):
            link.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
    return str(_markdown.renderer.render(tokens, _markdown.options, {}))
