import os
import re

from wcwidth import wcwidth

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
