"""The input box."""

import base64
import os

import pytest

from support.model_server import Gate, Reply
from support.terminal import DOWN, ENTER, ESC, TAB, UP, ctrl

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def test_a_long_paste_is_folded_and_sent_whole(start, server):
    terminal = start()
    text = "\n".join(f"第 {n} 行\tof the paste" for n in range(2000))
    terminal.press("look: ")
    terminal.paste(text)
    terminal.wait_for(lambda: terminal.box == "look: [2,000 lines]")
    terminal.press(ctrl("j"))  # alone, since with text behind it, it could pass for more of the paste
    terminal.wait_for(lambda: terminal.box.endswith("\n"))
    terminal.submit("thanks")
    assert server.wait_for_request(1).last_user_text == f"look: {text}\nthanks"
    terminal.wait_for("sent whole: 2,001 lines")


def test_history_is_kept_across_runs_and_can_be_searched(start, home):
    first = start()
    for text in ("mend the parser", "write the docs"):
        first.submit(text)
    first.wait_for(lambda: any("write the docs" in path.read_text() for path in home.glob("folders/*/history.jsonl")))
    first.exit()

    second = start()
    second.press(UP)
    second.wait_for(lambda: second.box == "write the docs")
    second.press(ctrl("r"))
    second.wait_for("Type to filter")
    second.submit("parser")
    second.wait_for(lambda: second.box == "mend the parser")


def test_keys_that_come_before_the_editor_has_loaded_are_kept(start):
    terminal = start()
    terminal.press("tyo\x7fped" + ctrl("a") + "early ")
    terminal.wait_for(lambda: terminal.box == "early typed")


def test_a_path_is_completed_and_its_file_attached(start, server, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/my notes.txt").write_bytes(b"\xef\xbb\xbfTHE CONTENT\r\n")
    (tmp_path / "shot.png").write_bytes(PNG)
    terminal = start()
    terminal.press("read @note")
    terminal.wait_for("› src/my notes.txt")
    terminal.submit("", TAB)
    terminal.submit("and @shot.png please")
    request = server.wait_for_request(1)
    assert request.count('@"src/my notes.txt" and') == request.count("\nTHE CONTENT\n") == 1
    assert base64.b64encode(PNG) in request.raw


def test_a_slash_command_is_completed_and_an_unknown_one_is_not_sent(start, server):
    terminal = start()
    terminal.press("/usa" + TAB + ENTER)
    terminal.wait_for("cache hits")
    terminal.submit("/nonsense here")
    terminal.wait_for(lambda: "There is no command /nonsense" in terminal.text and terminal.box == "/nonsense here")
    terminal.submit(ctrl("u") + "/usr/bin is a folder")
    assert server.wait_for_request(1).last_user_text == "/usr/bin is a folder"


def test_a_bang_command_runs_at_once_and_goes_with_the_next_message(start, server):
    terminal = start(args=())
    terminal.submit("!echo $((6*7))")
    terminal.wait_for(lambda: "│ 42" in terminal.screen and "○" not in terminal.screen)  # it has ended
    assert not server.requests
    terminal.submit("why?")
    assert server.wait_for_request(1).count("42") == 1


def test_ctrl_g_edits_the_message_outside(start):
    terminal = start(env={"EDITOR": """sh -c 'echo " and more" >> "$0"'"""})
    terminal.press("a draft" + ctrl("g"))
    terminal.wait_for(lambda: terminal.box == "a draft and more")


def test_vi_mode(start, server):
    terminal = start(config="[terminal]\nvi = true")
    terminal.press("one two three" + ESC)
    terminal.wait_for(lambda: terminal.status.startswith("normal"))
    terminal.submit("0dwA!")
    assert server.wait_for_request(1).last_user_text == "two three!"


def test_a_message_past_the_limit_is_refused_and_kept(start, server):
    terminal = start()
    terminal.paste("x" * 2_000_001)
    terminal.press(ENTER)
    terminal.wait_for(lambda: "the limit is 2,000,000" in terminal.text and terminal.box == "[2,000,001 characters]")
    assert not server.requests


@pytest.fixture
def clipboard(tmp_path, home):
    """The variables of a desktop whose clipboard holds `shot.png`."""
    (tmp_path / "shot.png").write_bytes(PNG)
    (paste := home / "wl-paste").write_text(f"#!/bin/sh\ncat {tmp_path}/shot.png\n")
    paste.chmod(0o755)
    return {"WAYLAND_DISPLAY": "none", "PATH": f"{home}:{os.environ['PATH']}"}


def paste_image(terminal):
    before = terminal.box.count("[image ")
    terminal.press(ctrl("v"))
    terminal.wait_for(lambda: terminal.box.count("[image ") > before)


def test_an_image_is_pasted_from_the_clipboard_and_backspace_takes_it_away(start, server, clipboard, tmp_path):
    terminal = start(env=clipboard)
    paste_image(terminal)
    words = terminal.box
    (tmp_path / "shot.png").write_bytes(PNG + b"another")
    paste_image(terminal)
    terminal.submit("\x7f is broken")
    request = server.wait_for_request(1)
    assert f"{words} is broken" in request.last_user_text
    assert request.raw.count(b"image/png") == request.raw.count(base64.b64encode(PNG)) == 1


@pytest.mark.parametrize("way", ["pending", "undo", "fork"])
def test_a_message_that_is_taken_back_after_a_restart_has_each_image_once(start, server, clipboard, tmp_path, way):
    (tmp_path / "named.png").write_bytes(PNG + b"named")
    terminal = start(Reply("It begins", Gate()), env=clipboard)
    terminal.submit("go")
    terminal.wait_for("It begins")
    paste_image(terminal)
    terminal.submit(" and @named.png differ", TAB if way == "pending" else ENTER)
    terminal.wait_for("queued: " if way == "pending" else "ALL-DONE")
    terminal.exit()

    terminal, sent = start(args=("-c",)), len(server.requests)
    terminal.wait_for("differ")
    if way != "pending":
        terminal.submit("/rewind" if way == "undo" else "/fork")
    steps = {
        "pending": [("parked: ", UP)],
        "undo": [("which message", ENTER), ("Put back what?", DOWN + ENTER), ("Rewind?", "y" + ENTER), ("to edit", UP)],
        "fork": [("Fork what?", DOWN + ENTER)],
    }
    for shown, keys in steps[way]:
        terminal.wait_for(shown)
        terminal.press(keys)
    terminal.wait_for(lambda: terminal.box.endswith("differ"))
    terminal.submit("")
    request = server.wait_for_request(sent + 1)
    assert request.raw.count(b"image/png") == 2 and request.raw.count(base64.b64encode(PNG)) == 1


def test_a_message_from_the_history_is_not_sent_without_its_image_or_with_another(
    start, server, clipboard, home, tmp_path
):
    terminal = start(env=clipboard)
    paste_image(terminal)
    terminal.submit(" is broken")
    terminal.wait_for("ALL-DONE")
    terminal.wait_for(lambda: any(b"broken" in file.read_bytes() for file in home.glob("folders/*/history.jsonl")))
    terminal.exit()

    (tmp_path / "shot.png").write_bytes(PNG + b"another")
    terminal = start(env=clipboard)
    paste_image(terminal)
    terminal.press(UP)
    terminal.wait_for(lambda: terminal.box.endswith("is broken"))
    terminal.submit("")
    terminal.wait_for(lambda: "from an earlier run" in terminal.text and terminal.box.endswith("is broken"))
    assert len(server.requests) == 1


def test_ctrl_g_takes_a_completed_name_that_is_not_utf_8(start, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).touch()
    terminal = start(env={"EDITOR": """sh -c 'echo "edited" >> "$0"'"""})
    terminal.press("@ca")
    terminal.wait_for("› caf")
    terminal.press(TAB + ctrl("g"))
    terminal.wait_for(lambda: terminal.box == "@caf? edited")


@pytest.mark.parametrize("way", ["bracketed", "burst", "folded"])
def test_a_paste_attaches_nothing_even_when_it_comes_back(start, server, tmp_path, way):
    (tmp_path / "pasted.txt").write_text("NOT-WANTED")
    (tmp_path / "typed.txt").write_text("IS-WANTED")
    text = "curl -d @pasted.txt\n" + "more\n" * (20 if way == "folded" else 1) + "end"
    terminal = start()
    (terminal.press if way == "burst" else terminal.paste)(text)
    terminal.wait_for("lines]" if way == "folded" else "-d @pasted.txt")
    terminal.submit(" @typed.txt ")
    terminal.wait_for("ALL-DONE")
    terminal.wait_until_idle()
    terminal.press(UP)
    terminal.wait_for(lambda: "@typed.txt" in terminal.box)
    terminal.submit("")
    request = server.wait_for_request(2)
    assert request.last_user_text.startswith(f"{text} @typed.txt")
    assert request.count("IS-WANTED") == 2 and not request.count("NOT-WANTED")


def test_a_paste_reaches_a_side_question_and_a_command_as_it_was(start, server, tmp_path):
    (tmp_path / "pasted.txt").write_text("NOT-WANTED")
    terminal = start()
    terminal.paste("!echo @pasted.txt | wc -c")
    terminal.submit("")
    terminal.wait_for("│ 12")
    terminal.press("／btw这是")
    terminal.paste("@pasted.txt")
    terminal.submit("")
    request = server.wait_for_request(1)
    assert request.count("The question: 这是@pasted.txt") and not request.count("NOT-WANTED")


def test_a_path_is_completed_after_japanese(start, tmp_path):
    (tmp_path / "notes.txt").touch()
    terminal = start()
    terminal.press("@aと＠no")
    terminal.wait_for("› notes.txt")
    terminal.submit("", TAB)
    terminal.wait_for(lambda: terminal.box.endswith("@notes.txt") and terminal.box.startswith("@aと"))
