"""Rules against real bash: a stand-in program records whether each line does run it."""

import os
import subprocess

import pytest

from midturn.testing import call

RUN_IT = [
    "danger -f x",
    "echo a && danger -f x",
    "false || danger -f x",
    "echo a; danger -f x",
    "echo a\ndanger -f x",
    "echo a | danger -f x",
    "echo a |& danger -f x",
    "echo a & danger -f x",
    "(danger -f x)",
    "{ danger -f x; }",
    "! danger -f x",
    "echo $(danger -f x)",
    'echo "a $(danger -f x)"',
    "echo `danger -f x`",
    'echo "`danger -f x`"',
    r"echo `echo \`danger -f x\``",
    "echo ${none:-$(danger -f x)}",
    "echo ${none:-`danger -f x`}",
    "echo \"${none:-'$(danger -f x)'}\"",
    "echo ${HOME#$(danger -f x)}",
    "echo $((1$(danger -f x)))",
    "cat <(danger -f x)",
    "cat <<<$(danger -f x)",
    "cat <<E\n$(danger -f x)\nE",
    "cat <<E\n  `danger -f x`\nE",
    "cat <<E | danger -f x\nE",
    "cat <<E && danger -f x\na\nE",
    "cat <<'E'\na\nE\ndanger -f x",
    "echo a#b; danger -f x",
    "echo 'a'#b; danger -f x",
    "echo a # b \\\ndanger -f x",
    "echo \\ # $(danger -f x)",
    "echo a\n\\danger -f x",
    "echo a\n\\\ndanger -f x",
    "if true; then danger -f x; fi",
    "for a in 1; do danger -f x; done",
    "case a in a) danger -f x;; esac",
    "echo() { danger -f x; }; echo",
    "a=$(danger -f x)",
    "A=1 danger -f x",
    "A=$(danger -f x) echo",
    "./bin/danger -f x",
    '"$PWD"/bin/danger -f x',
    "'dan'ger \"-f\" x",
    "d\\anger -\\f x",
    "dan\\\nger -f x",
    "danger \\\n  -f x",
    "$'\\x64anger' -f x",
    "{danger,-f,x}",
    "bin/dang?r -f x",
    "a=danger; $a -f x",
    "a=-f; danger $a x",
    "a='danger -f'; $a x",
    "$none danger -f x",
    "danger 2>/dev/null -f x",
    "echo && danger >/dev/null -f x",
    "danger <&- -f x",
    "danger <<E -f x\nE",
    ">/dev/null danger -f x",
    "env A=1 danger -f x",
    "time danger -f x",
    "command nice -n 1 danger -f x",
    "echo x | xargs danger -f",
    "find . -maxdepth 0 -exec danger -f x ';'",
    "bash -c 'echo; danger -f x'",
    "bash -o pipefail -ec 'danger -f x'",
    "env sh -c \"sh -c 'danger -f x'\"",
    "eval danger -f x",
    "echo danger -f x | bash",
    "bash <<E\ndanger -f x\nE",
    "trap 'danger -f x' EXIT",
]

DO_NOT = [
    "echo danger -f x",
    "echo 'a; danger -f x' \"b && danger -f x\"",
    "echo '$(danger -f x)' \"\\$(danger -f x)\"",
    "echo a # ; danger -f x",
    "cat <<'E'\n`danger -f x`\nE",
    "cat <<E\n$HOME\nE",
    "echo a 2>&1 >/dev/null | cat && (true || false)",
    'for a in *; do echo "$a" ${a}; done',
    "echo 中文 \\\n  two",
    "echo $(echo a) *.py",
]


@pytest.fixture
def runs_it(put, folder, monkeypatch):
    put("bin/danger", f'#!/bin/sh\n[ "$*" != "-f x" ] || touch {folder}/ran\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")

    def runs_it(line):
        subprocess.run(["bash", "-c", line], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
        ran = (folder / "ran").exists()
        (folder / "ran").unlink(missing_ok=True)
        return ran

    return runs_it


async def denied(driver, lines):
    results = await driver.turn(*(call("bash", command=line) for line in lines))
    return [line for line, result in zip(lines, results, strict=True) if result.outcome == "denied"]


def test_the_lines_do_what_they_are_listed_for(runs_it):
    assert [line for line in RUN_IT + DO_NOT if runs_it(line)] == RUN_IT


async def test_an_allow_rule_lets_no_other_command_through(agent, configure, runs_it):
    configure('approvals.allow = ["bash(echo *)", "bash(cat *)", "bash(true)", "bash(false)"]')
    async with agent() as driver:
        assert await denied(driver, RUN_IT + DO_NOT) == RUN_IT


async def test_a_deny_rule_finds_its_command_anywhere(agent, configure, runs_it):
    configure('approvals.deny = ["bash(danger -f *)"]')
    harmless = ["danger x", 'danger x "$a"', "find . -name danger -o -name '*'", "a=1; [[ $a ]] && echo $((a + 1))"]
    async with agent("--yes") as driver:
        assert await denied(driver, RUN_IT + DO_NOT + harmless) == RUN_IT


async def test_an_allowed_command_is_not_allowed_to_be_changed_or_redirected(agent, configure):
    configure('approvals.allow = ["bash(echo *)", "bash(cat)", "bash(cd *)", "write(./log)"]')
    lines = [
        "echo a > file",
        "echo a &>> file",
        "echo a >& file",
        "echo a >| file",
        "> file",
        "cd .. && echo a > log",
        "echo a > $HOME/log",
        "cat < ../file",
        "PATH=. cat",
        "PATH=.; cat",
        "export PATH=.; cat",
        "for PATH in .; do cat; done",
        "./echo a",
        "sudo echo a",
        "cat file",
        "echo ${a@P}",
    ]
    async with agent() as driver:
        assert await denied(driver, [*lines, "echo a > log", "cat < log"]) == lines
