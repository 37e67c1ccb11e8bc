import os
import re

from wcwidth import wcwidth

from midturn.surfaces.terminal import blocks
from midturn.surfaces.terminal.lines import BOLD, width
from midturn.surfaces.terminal.screen import Screen


def test_the_quick_widths_are_those_of_the_tables():
    assert [code for code in range(0x80, 0x3100) if width(chr(code)) != max(wcwidth(chr(code)), 0)] == []


def test_the_screen_lets_no_escape_through_that_a_line_still_holds():
    """A3: also one that is split between spans."""
    ours, theirs = os.openpty()
    with open(ours, "rb"), open(theirs, "rb"):
        screen = Screen(theirs, theirs)
    written = screen._encode([("", "a\x1b"), ("", "[2Jb\x9b5m"), (BOLD, "\x1b]0;title\x07c")])
    assert not re.search("[\x1b\x9b\x07]", written.replace("\x1b[1m", "").replace("\x1b[0m", "")) and "c" in written


def test_a_long_name_in_a_table_gets_its_own_line_only_where_room_is_short():
    def shown(columns):
        lines = blocks.table("T", [("a name that is long", "its value"), ("b", "2")], columns)
        return ["".join(text for _, text in line).rstrip() for line in lines][2:-1]

    assert shown(32) == ["  a name that is long  its value", "  b                    2"]
    assert shown(31) == ["  a name that is long", "              its value", "  b           2"]
