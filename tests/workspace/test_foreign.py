"""Claude Code's and Codex's rules and MCP servers."""

import hashlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as options
from hypothesis import strategies as st

from midturn.testing import call
from midturn.workspace import settings, trust
from midturn.workspace.files import state_folder
from midturn.workspace.foreign.notes import Notes
from midturn.workspace.permissions.rulebook import Rulebook

CLAUDE = ".claude/settings.json"


def permissions(**lists):
    return json.dumps({"permissions": lists})


@pytest.mark.parametrize(
    ("rule", "ours"),
    [
        ("Bash", ["bash"]),
        ("Bash(git push:*)", ["bash(git push *)"]),
        ("Bash(npm run build)", ["bash(npm run build)"]),
        ("Bash(git * main)", ["bash(git * main)"]),
        ("Bash(ls*)", ["bash(ls* *)"]),
        ("Bash(*secret*)", ["bash(* *secret* *)"]),
        ("Bash(git push*--force)", ["bash(git push*--force)", "bash(git push* * *--force)"]),
        (r"Bash(python -c 'f\(\)?')", ["bash(python -c 'f()[?]')"]),
        ("Read", ["read"]),
        ("Read(.env.*)", ["read(.env.*)"]),
        ("Read(//etc/x)", ["read(/etc/x)"]),
        ("Edit(/docs/**)", ["write(./docs/**)"]),
        ("Write(~/x)", ["write(~/x)"]),
        ("WebFetch(domain:example.com)", ["web_fetch(example.com)"]),
        ("Task", ["sub_agent", "workflow"]),
        ("mcp__docs", ["mcp__docs__*"]),
        ("mcp__docs__find", ["mcp__docs__find"]),
        ("WebSearch", []),
    ],
)
def test_a_deny_rule_holds_at_once(folder, put, rule, ours):
    put(CLAUDE, "\ufeff" + permissions(deny=[rule]) + "\r\n")
    loaded = settings.load(folder)
    assert (list(loaded.approvals.deny), loaded.warnings, loaded.untrusted) == (ours, (), ())


def test_allow_rules_wait_for_trust_but_the_users_own_do_not(folder, put):
    """A4"""
    put(Path.home() / CLAUDE, permissions(allow=["Bash(make:*)"], deny=["Read(/keys)"]))
    put(".claude/settings.local.json", permissions(allow=["Edit"]))
    put(
        ".codex/rules/a.rules",
        'prefix_rule(pattern=["gh", ["pr", "a b"]])\nprefix_rule(pattern=["rm"], decision="forbidden")',
    )
    before = settings.load(folder).approvals
    assert (before.allow, before.deny) == (("bash(make *)",), (f"read({Path.home()}/.claude/keys)", "bash(rm *)"))
    trust.grant(folder)
    assert settings.load(folder).approvals.allow[1:] == ("write(./**)", "bash(gh pr *)", "bash(gh 'a b' *)")


def test_a_change_to_another_programs_file_leaves_the_trust_in_ours(folder, put):
    put(".midturn/config.toml", '[approvals]\nallow = ["grep"]')
    put(state_folder(folder) / "trusted", hashlib.sha256(b'[{"approvals":{"allow":["grep"]}}]').hexdigest())
    path = put(CLAUDE, permissions(allow=["Bash"]))
    loaded = settings.load(folder)
    assert (loaded.approvals.allow, loaded.untrusted) == (("grep",), (path,))


async def test_rules_hold_in_a_subfolder_and_an_ask_rule_beats_an_allow(agent, folder, put):
    put(".git/HEAD")
    put("sub/key.txt", "PRIVATE")
    put(CLAUDE, permissions(allow=["Bash(touch:*)"], ask=["Bash(touch b)", "Read(a)"], deny=["Read(./sub/key.txt)"]))
    trust.grant(folder / "sub")
    async with agent(folder=folder / "sub") as driver:
        reads = [call("read_file", path=name) for name in ("a", "key.txt")]
        results = await driver.turn(*(call("bash", command=f"touch {name}") for name in "ab"), *reads, answer="yes")
    assert sorted(result.outcome for result in results) == ["denied", "ok", "ok", "ok"]
    assert [(approval.title, approval.rule) for approval in driver.asked] == [("touch b", None), ("a", None)]


async def test_a_missed_edit_does_not_quote_a_file_that_must_be_asked_about(agent, put):
    put("a", "token = PRIVATE")
    put(CLAUDE, permissions(ask=["Read(a)"]))
    async with agent() as driver:
        [result] = await driver.turn(
            call("edit_file", path="a", old_string="token = PRIVAT3", new_string=""), answer="yes"
        )
    assert len(driver.asked) == 1 and "PRIVATE" in result.text


def test_a_bad_entry_costs_only_itself_and_is_named(folder, put):
    deny = ["Bash(curl * | sh)", 7, "Bash(rm", "bash(x)", "Agent(Explore)", "Read(a)"]
    put(CLAUDE, json.dumps({"hooks": {"Stop": []}, "permissions": {"deny": deny, "defaultMode": "plan"}}))
    put(".claude/settings.local.json", '{"permissions": {"deny": ["Bash",]}}')
    put(".codex/rules/a.rules", 'x = 1\nprefix_rule(pattern="rm", decision="forbidden")')
    put(".codex/config.toml", "model = 1".encode("utf-16"))
    servers = {"good": {"command": "a", "icon": 1}, "ws": {"type": "ws", "url": "u"}, "half": {}, "odd": 3}
    put(".mcp.json", json.dumps({"mcpServers": servers}))
    trust.grant(folder)
    loaded = settings.load(folder, notes := Notes(folder))
    assert (loaded.approvals.deny, list(loaded.mcp_servers)) == (("read(a)",), ["good"])
    causes = [*map(str, deny[:5]), "not valid JSON", "line 1", "line 2", "UTF-8", "ws is", "half is", "odd is"]
    assert all(cause in warning for cause, warning in zip(causes, loaded.warnings, strict=True))
    assert notes.left_out == [f"{CLAUDE}: hooks, permissions.defaultMode", ".mcp.json: icon of the MCP server good"]


def test_the_users_servers_are_taken_once_they_have_said_so(folder, put, configure, monkeypatch):
    monkeypatch.setenv("TOKEN", "made-up")
    here = {"mcpServers": {"b": {"command": "b", "env": {"K": "${env:TOKEN}"}}}, "disabledMcpServers": ["off"]}
    everywhere = {"a": {"command": "a"}, "off": {"command": "x"}}
    projects = {str(folder): here, "/elsewhere": {"mcpServers": {"x": {"command": "x"}}}}
    put(Path.home() / ".claude.json", json.dumps({"tips": [], "mcpServers": everywhere, "projects": projects}))
    put(
        Path.home() / ".codex/config.toml",
        '[mcp_servers.c]\nurl = "http://127.0.0.1:1"\nbearer_token_env_var = "TOKEN"\ndisabled_tools = ["drop"]\n'
        'tool_timeout_sec = 5\n[mcp_servers.d]\ncommand = "d"\nenabled = false\n',
    )
    put(".midturn/config.toml", "import_mcp_servers = true")
    loaded = settings.load(folder)
    assert not loaded.mcp_servers
    assert settings.servers_on_offer(loaded, folder) == ["~/.codex/config.toml: c", "~/.claude.json: a, b"]

    configure('import_mcp_servers = true\n[mcp_servers.a]\ncommand = "ours"')
    loaded = settings.load(folder)
    c, a, b = loaded.mcp_servers.values()
    assert (a.command, b.env, c.headers, c.timeout) == (
        "ours",
        {"K": "made-up"},
        {"Authorization": "Bearer made-up"},
        5,
    )
    assert loaded.approvals.deny == ("mcp__c__drop",) and not settings.servers_on_offer(loaded, folder)


KEYS = st.sampled_from(
    [
        "permissions",
        "deny",
        "allow",
        "hooks",
        "mcpServers",
        "projects",
        "disabledMcpjsonServers",
        "command",
        "args",
        "env",
    ]
)
RULES = st.builds(
    "{}({})".format, st.sampled_from(["Bash", "Read", "WebFetch", "mcp__a"]), st.text("a */~'\\[\0\ud800:")
)
VALUES = st.recursive(
    st.none() | st.floats() | KEYS | RULES,
    lambda some: st.lists(some, max_size=3) | st.dictionaries(KEYS, some, max_size=3),
)


@options(deadline=None, max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(VALUES, st.lists(RULES, max_size=3))
def test_no_file_of_another_program_stops_the_start(folder, put, configure, anything, rules):
    configure("import_mcp_servers = true")
    put(CLAUDE, json.dumps(anything))
    put(".claude/settings.local.json", permissions(allow=rules, deny=rules, ask=anything))
    put(".mcp.json", json.dumps({"mcpServers": {"a": anything}}))
    put(Path.home() / ".claude.json", json.dumps({"mcpServers": anything, "projects": {str(folder): anything}}))
    trust.grant(folder)
    loaded = settings.load(folder)
    assert not loaded.untrusted and all(map(os.path.isabs, Rulebook(loaded, folder).unreadable()))
