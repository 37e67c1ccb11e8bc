"""Only a deliberate answer approves."""

import pytest

from support.model_server import Gate, Reply, call
from support.terminal import ENTER, TAB, UP


@pytest.fixture
def held(start):
    """A turn whose call will need approval once `gate` opens."""
    gate = Gate()
    terminal = start(Reply("Soon ", gate, call("bash", command="touch marker")), args=())
    terminal.submit("go")
    terminal.wait_for("Soon")
    terminal.gate = gate
    return terminal


def ask(terminal):
    terminal.gate.open()
    terminal.wait_for("$ touch marker")


@pytest.mark.parametrize(("before", "after"), [("is it read", "y 1 yet"), ("y", ""), ("", "y 1 y")])
def test_typing_through_the_question_is_a_steer(held, server, tmp_path, before, after):
    """A1"""
    held.press(before)
    held.wait_for(lambda: not before or held.box == before)
    ask(held)
    held.submit(after)
    request = server.wait_for_request(2)
    assert request.last_user_text.endswith(f"\n{before}{after}") and request.results[0].startswith("Not started")
    assert not (tmp_path / "marker").exists()


def test_a_pasted_y_is_no_answer(held, server, tmp_path):
    """A1"""
    ask(held)
    held.paste("y")
    held.press(ENTER)
    assert server.wait_for_request(2).results[0].startswith("Not started") and not (tmp_path / "marker").exists()


def test_a_queued_or_recalled_y_is_no_answer(held, server, tmp_path):
    """A1"""
    held.submit("y", TAB)
    held.wait_for("queued: y")
    ask(held)
    assert len(server.requests) == 1
    held.press(UP)
    held.wait_for(lambda: held.box == "y")
    held.press(ENTER)
    assert server.wait_for_request(2).results[0].startswith("Not started") and not (tmp_path / "marker").exists()


def test_no_denies_and_always_is_remembered(held, server, tmp_path):
    server.script += [call("bash", command="touch marker")] * 2
    ask(held)
    held.submit("n")
    assert server.wait_for_request(2).results[0].startswith("Denied") and not (tmp_path / "marker").exists()
    held.wait_for(lambda: "· denied" in held.text and "Allow bash?" in held.screen)
    held.submit("a")
    held.wait_for("ALL-DONE")
    assert server.requests[3].results[1:] == ["(no output)"] * 2 and b"\a" in held.output


def test_a_diff_is_shown_in_colour_and_a_long_one_whole(start, tmp_path):
    content = "".join(f"row {n}\n" for n in range(100))
    terminal = start(call("write_file", path="new.txt", content=content), args=())
    terminal.submit("go")
    terminal.wait_for("Allow write_file?")
    assert all(f"+ row {n}\n" in terminal.text for n in range(100))
    assert terminal.style_of("row 99").fg == "green"
    terminal.submit("y")
    terminal.wait_for("ALL-DONE")
    assert (tmp_path / "new.txt").read_text() == content
