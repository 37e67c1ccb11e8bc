from wcwidth import wcwidth

from midturn.surfaces.terminal.lines import width


def test_the_quick_widths_are_those_of_the_tables():
    assert [code for code in range(0x80, 0x3100) if width(chr(code)) != max(wcwidth(chr(code)), 0)] == []
