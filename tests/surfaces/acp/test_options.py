"""Modes, config options, plans, and what waits in a session that is reopened."""

import pytest
from acp import RequestError

from support.model_server import call


def current(options):
    return {option.id: option.current_value for option in options}


def test_config_options_choose_the_mode_the_model_and_the_effort(server, start):
    editor = start().open()
    offered = editor.call("resume_session", session_id=editor.id, cwd=editor.cwd)
    assert [mode.id for mode in offered.modes.available_modes] == ["default", "auto", "plan"]
    assert current(offered.config_options) == {"mode": "default", "model": "chat:test-model", "effort": "default"}
    for id, value in {"mode": "auto", "model": "chat:other", "effort": "high"}.items():
        answer = editor.call("set_config_option", session_id=editor.id, config_id=id, value=value)
        assert current(answer.config_options)[id] == value
    editor.run("go")
    assert (server.requests[0].body["model"], server.requests[0].body["reasoning_effort"]) == ("other", "high")
    editor.run("/plan")
    assert editor.updates("config_option_update")[-1]["configOptions"][0]["currentValue"] == "plan"
    for id, value in {"mode": "wild", "colour": "red"}.items():
        with pytest.raises(RequestError, match="There is no"):
            editor.call("set_config_option", session_id=editor.id, config_id=id, value=value)


def test_a_finished_plan_waits_for_the_user_and_the_to_do_list_is_acps_plan(server, start):
    server.script += ["A plan.", call("todo_write", todos=[{"content": "Split it", "status": "in_progress"}])]
    editor = start("--plan").open()
    assert editor.run("think") == "end_turn" and "/go auto" in editor.text()
    assert editor.run("/go auto") == "end_turn" and editor.text().endswith("ALL-DONE")
    assert editor.updates("current_mode_update")[-1]["currentModeId"] == "auto"
    [plan] = editor.updates("plan")
    assert plan["entries"] == [{"content": "Split it", "status": "in_progress", "priority": "medium"}]


def test_an_approval_is_asked_again_when_its_session_is_loaded(server, start, tmp_path):
    server.script += [call("write_file", path=str(tmp_path / "made"), content="x")]
    editor = start().open()
    editor.prompt("go")
    editor.permission()
    editor.call("close_session", session_id=editor.id)
    asked = editor.open(editor.id).permission()
    assert asked.call.title == "write_file made"
    asked.choose("allow_once")
    editor.see("ALL-DONE")
    assert (tmp_path / "made").exists()


DIAL = """
from midturn import ToolContext, tool

@tool(read_only=True)
async def dial(context: ToolContext) -> str:
    "It asks about a host, and connects nowhere."
    return await context.approve("example.test, port 443", format="host", rule="host(example.test)")
"""


def test_a_host_is_asked_about_on_a_card_of_its_own(server, start, home):
    (home / "dial.py").write_text(DIAL)
    (home / "config.toml").write_text('tools.modules = ["dial.py"]')
    server.script += [call("dial")]
    editor = start().open()
    editor.prompt("go")
    asked = editor.permission()
    assert asked.call.title.startswith("connect to example.test, port 443")
    assert [card["status"] for card in editor.cards()] == ["in_progress", "pending"]
    asked.choose("allow_always")
    assert server.wait_for_request(2).results == ["always"]
