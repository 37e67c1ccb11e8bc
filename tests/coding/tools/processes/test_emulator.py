"""The text that a terminal's output comes to."""

import asyncio

import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st

from midturn.coding.tools.processes.emulator import Emulator
from midturn.coding.tools.processes.redraws import Redraws


def emulated(*pieces, columns=20, rows=4):
    emulator = Emulator(columns, rows, lambda _: None)

    async def feed():
        for piece in pieces:
            await emulator.feed(piece)

    asyncio.run(feed())
    return emulator


def text_of(emulator):
    return emulator.take_final() + emulator.draft()


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("x" * 45 + "\r\n", "x" * 45 + "\n"),
        ("✔️ passed 日本語", "✔ passed 日本語"),
        ("a\x1b]0;title\x07b\x1bP+q544e\x1b\\c\x1b[>4;2md\x1b[4:3me\x1b[?1;2mf\x1b[2 qg\x1b[1;2;3Ah", "abcdefgh"),
        ("old\r\n\x1b[H\x1b[2J\x1b[3Jnew", "old\nnew"),
        ("one 1%\r\ntwo 1%\r\n\x1b[2Aone 99%\r\ntwo 98%\r\n", "one 99%\ntwo 98%\n"),
        ("log\r\n" * 5 + "two\x1b[A!\r\n\r\n\r\n", "log\n" * 4 + "log!\ntwo\n"),
        ("-\x1b[4b\x1b(0q\x1b(B", "-----─"),
        ("kept\r\n\x1b[?1049hgone\x1b[?1049lback", "kept\nback"),
    ],
)
def test_output_comes_to_the_same_text_however_it_is_cut(output, text):
    data = output.encode()
    assert text_of(emulated(data)) == text
    assert text_of(emulated(*(bytes([byte]) for byte in data))) == text


@given(st.lists(st.sampled_from(["a", "long" * 7, "\r\n", "\r\n" * 5, "\r", "\x1b[1m", "\x1b[K", "\x1b[A"])))
def test_passing_over_plain_lines_changes_no_text(parts):
    pieces = [part.encode() for part in parts]
    assert text_of(emulated(b"".join(pieces))).split() == text_of(emulated(*map(bytes, zip(b"".join(pieces))))).split()


@given(st.lists(st.sampled_from([*"\x1b[];?0129 \r\n\x07\x9bé²mHJKLMrhlnSTb@P", "\x1b[", "\x1b[?", "1049"])))
def test_no_output_breaks_it_or_gets_an_escape_into_the_text(parts):
    emulator = emulated("".join(parts).encode())
    emulator.resize(25, 2)
    assert "\x1b" not in text_of(emulator) + (emulator.full_screen() or "")
    assert "\x1b]" not in emulator.ansi(str)


def test_a_smaller_size_loses_no_text():
    emulator = emulated(b"1234567890\r\nb\r\nc\r\nd")
    emulator.resize(5, 2)
    assert text_of(emulator) == "1234567890\nb\nc\nd"


def test_a_frame_draws_the_same_screen_and_passes_no_request_on():
    screen = pyte.Screen(20, 4)
    ansi = emulated(b"\x1b]52;c;eA==\x07\x1b[6n\x1b[1;31mred\x1b[0m\x1b[3;5Hhere").ansi(str)
    pyte.Stream(screen).feed(ansi)
    assert [row.rstrip() for row in screen.display] == ["red", "", "    here", ""]
    assert (screen.buffer[0][0].fg, screen.cursor.x, screen.cursor.y) == ("red", 8, 2)
    assert "52;" not in ansi and "[6n" not in ansi


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    ("data", "end"),
    [
        (b"1%\r2%\r\nwarning\n\x1b[1Ga\x1b[1Gb\n3%\r4%\r", b"2%\r\nwarning\nb\n4%\r"),
        (b"at 10%\b\b\b20%\b\b\b30%\ndone\n", b"at 30%\ndone\n"),
        (b"a 0\nb 0\n" + b"".join(b"\x1b[2Aa %d\nb %d\n" % (n, n) for n in range(60)), b"a 59\nb 59\n"),
        (b"\x1b[1mbold\x1b[0m\ttab  \n", b"\x1b[1mbold\x1b[0m\ttab  \n"),
    ],
)
async def test_without_a_terminal_a_line_keeps_its_last_state(size, data, end):
    redraws = Redraws()
    fed = [await redraws.feed(data[at : at + size]) for at in range(0, len(data), size)]
    text = b"".join(final for final, _ in fed) + fed[-1][1]
    assert text.removeprefix(b"a 0\nb 0\n") == end  # lines that came before the first move up were final already


@pytest.mark.parametrize("screen", [b"", b"\x1b[?1049h"])
async def test_in_a_hurry_the_rest_of_a_flood_is_kept_as_text_and_not_drawn(screen):
    """P1"""
    emulator = Emulator(20, 4, lambda _: None)
    await emulator.feed(b"before\r\n" + screen)
    emulator.hurry()
    await emulator.feed(b"\x1b[1mbar\x1b(B\b\b\b" * 20_000 + "\r\n结束".encode())
    text = text_of(emulator)
    assert text.startswith("before\n") and text.endswith("barbar\n结束") and "\x1b" not in text


async def test_without_a_terminal_only_a_flood_of_moves_ends_the_emulating(monkeypatch):
    monkeypatch.setattr(f"{Redraws.__module__}.FLOOD_BYTES", 20)
    monkeypatch.setattr(f"{Redraws.__module__}.MOST_FLOOD_BYTES", 20)
    redraws = Redraws()
    fed = [await redraws.feed(data) for data in [*[b"1\b2\b"] * 20, b"3\n" * 20, b"4\b" * 20 + b"5\n", b"6\b7\n"]]
    assert b"".join(final for final, _ in fed) == b"3\n" * 20 + b"5\n6\b7\n"
