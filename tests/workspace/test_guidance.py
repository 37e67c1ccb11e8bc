"""Instructions, commands, skills and named subagents, as Claude Code and Codex users have them."""

from pathlib import Path

import pytest

from midturn.core.base.errors import Invalid
from midturn.testing import call
from midturn.workspace import trust
from midturn.workspace.guidance import agents, commands, instructions, skills
from midturn.workspace.guidance.reader import Reader


@pytest.fixture
def mine(put):
    """Writes a file in the user's home."""
    return lambda name, content: put(Path.home() / name, content)


def told(folder):
    return [each.text.split()[0] for each in instructions.at_start(Reader(folder)) if not each.covers]


async def sent(driver, line):
    driver.model.add("done")
    await driver.session.send(line, typed=True)
    await driver.session.wait()
    return driver.model.requests[-1].history[-1].text


def test_instructions_come_from_everywhere_the_nearer_later(folder, put, mine):
    mine(".codex/AGENTS.md", "codex")
    mine(".claude/CLAUDE.md", "claude @~/habits.md")
    mine("habits.md", "habits")
    put("AGENTS.md", "shared")
    put("CLAUDE.md", "extra @AGENTS.md, see @docs/a\\ b.md. Not `@no.md`, me@no.md or\n```\n@no.md\n```\n@property")
    put("docs/a b.md", "imported (@../CLAUDE.md and @deep.md)")
    put("docs/deep.md", "deep")
    put("no.md", "no")
    put(".claude/rules/web/style.md", "\ufeff---\r\ndescription: x\r\n---\r\nrule")
    put(".claude/rules/some.md", "---\npaths: src/**\n---\nsometimes")
    put("CLAUDE.local.md", "local")
    assert told(folder) == ["codex", "claude", "habits", "shared", "extra", "imported", "deep", "rule", "local"]


async def test_a_checkout_reaches_nothing_outside_itself_until_that_is_trusted(agent, folder, put, mine):
    """A4"""
    put("CLAUDE.md", "@~/one.md and @.env")
    put(".env", "PRIVATE-0")
    put(".midturn/config.toml", '[approvals]\ndeny = ["read(.env)"]')
    put(".claude/commands/show.md", "Look at @~/one.md and @.env")
    mine("one.md", "PRIVATE-1")
    (folder / "CLAUDE.local.md").symlink_to(mine("two.md", "PRIVATE-2"))
    (folder / ".claude/agents").symlink_to(mine("more/a.md", "---\ndescription: PRIVATE-3\n---").parent)
    async with agent() as driver:
        await sent(driver, "/show")
        assert "PRIVATE" not in repr(driver.model.requests) and len(driver.warnings) == 4
    assert len(trust.requests(folder)) == 3
    trust.grant(folder)
    put("CLAUDE.md", "@~/one.md and @.env and now @~/later.md")
    mine("later.md", "PRIVATE-4")
    async with agent() as driver:
        await driver.turn()
    assert [n for n in range(5) if f"PRIVATE-{n}" in repr(driver.model.requests)] == [1, 2, 3]
    trust.revoke(folder)
    assert told(folder) == ["@~/one.md", "PRIVATE-0"]


async def test_instructions_for_a_part_come_once_with_its_first_file_and_again_after_an_undo(agent, put):
    put("src/AGENTS.md", "NESTED")
    put("node_modules/a/AGENTS.md", "NESTED")
    put(".claude/rules/types.md", '---\npaths:\n  - "src/**/*.{ts,tsx}"\n  - **/*.vue\n---\nTYPED')
    reads = [call("read_file", path=str(put(name, "x"))) for name in ("node_modules/a/a.ts", "src/a.py", "src/b/c.ts")]
    async with agent() as driver:

        async def comes_with(read):
            [result] = await driver.turn(read)
            return [word for word in ("NESTED", "TYPED") if word in result.text]

        assert [await comes_with(read) for read in reads] == [[], ["NESTED"], ["TYPED"]]
        await driver.session.undo()
        assert await comes_with(reads[2]) == ["TYPED"]
    assert "TYPED" not in driver.model.requests[0].system


@pytest.mark.parametrize(
    ("text", "arguments", "filled"),
    [
        ("Fix $ARGUMENTS now", r'a "b c" \1 $1', r'Fix a "b c" \1 $1 now'),
        ("Fix it", "quickly", "Fix it\n\nquickly"),
        ("$0, $1, $ARGUMENTS[2], $3", "don't 'b c' d", "don't, b c, d, $3"),
        ("$1 then $2, for \\$1", "a b", "a then b, for $1"),
        ("$FILE in $HOME", 'FILE="a b"', "a b in $HOME"),
        ("---\narguments: [issue, branch]\n---\n$issue on $branch.", "7", "7 on ."),
        ("Diff: !`git diff $1`", "main", "Diff: [Run `git diff main` for this.]"),
        ("Say $ARGUMENTS", "!`reboot`", "Say !`reboot`"),
    ],
)
def test_arguments(folder, put, text, arguments, filled):
    put(".midturn/commands/it.md", text)
    assert commands.named("it", Reader(folder)).text(arguments, folder) == filled


async def test_commands_and_skills_are_listed_and_sent_by_name(agent, folder, put, mine):
    put(".claude/commands/review.md", "---\nargument-hint: [a] [b]\n---\n# Mine\nRead @notes.txt for $ARGUMENTS")
    put("notes.txt", "THE NOTES")
    put(".claude/commands/git/commit.md", "Commit")
    put(".claude/commands/broken.md", "---\ndescription: never closed\nText")
    mine(".codex/prompts/draft.md", "Draft")
    put(
        ".claude/skills/ship/SKILL.md",
        "---\ndescription: Use when: asked\ndisable-model-invocation: True # ok\n---\nGO",
    )
    put(".claude/skills/lore/SKILL.md", "---\nuser-invocable: false\ndescription: >\n  Old\n  things\n---\nLORE")
    listed = {command.name: command[1:3] for command in commands.available(folder)}
    assert list(listed) == ["draft", "git:commit", "init", "review", "ship"]
    assert (listed["review"], listed["ship"]) == (("[a] [b]", "Mine"), ("", "Use when: asked"))
    async with agent() as driver:
        assert "for src\n" in (text := await sent(driver, "/review src")) and "THE NOTES" in text
        assert (await sent(driver, "/ship 1.0")).endswith("GO\n\n1.0")
        assert "AGENTS.md" in await sent(driver, "/init")
        lines = ["/commit", "/lore", "/tmp is full", "/usr/bin"]
        assert [await sent(driver, line) for line in lines] == ["Commit", *lines[1:]]
        with pytest.raises(Invalid, match="header does not end"):
            await driver.session.send("/broken", typed=True)
        [refused] = await driver.turn(call("skill", name="ship"))
    system = driver.model.requests[0].system
    assert "lore: Old things" in system and "ship" not in system and refused.outcome == "error"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("---\ndisable-model-invocation: perhaps\n---\nx", "true or false"),
        ("---\ndescription: {a: b}\n---\nx", "must be text"),
        ("---\nnot a field\n---\nx", "name: value"),
        ("text".encode("utf-16"), "UTF-8"),
        ("", "empty"),
    ],
)
def test_a_broken_file_is_named_and_costs_only_itself(folder, put, content, cause):
    put(".claude/skills/bad/SKILL.md", content)
    put(".claude/skills/good/SKILL.md", "No header")
    reader = Reader(folder)
    assert [skill.description for skill in skills.find(reader)] == ["No header"]
    [warning] = reader.notes.warnings
    assert warning.startswith(".claude/skills/bad/SKILL.md") and cause in warning


async def test_a_named_subagent_has_its_own_prompt_and_tools(agent, put):
    header = "description: Finds faults\ntools: Read, Grep, Bash(git log:*), WebSearch\ndisallowedTools: [Grep]"
    put(".claude/agents/critic.md", f"---\n{header}\nmodel: opus\n---\nBE STRICT")
    async with agent() as driver:
        [unknown] = await driver.turn(call("sub_agent", prompt="x", agent="critique"))
        driver.model.add(call("sub_agent", prompt="look", agent="critic"), "found")
        await driver.turn()
    parent, child = driver.model.requests[-1], driver.model.requests[-2]
    assert "or say critic" in unknown.text and "critic: Finds faults" in repr(parent.tools)
    assert child.system.endswith("BE STRICT") and parent.history[-1].results[0].text == "found"
    assert [tool.name for tool in child.tools if "job" not in tool.name] == ["bash", "read_file", "send_message"]


@pytest.mark.parametrize(
    "more", ["Note: be early", "\n<example>\nContext: a change\nuser: Done?\nassistant: No\n</example>"]
)
def test_a_description_goes_on_over_lines_that_only_look_like_fields(folder, put, more):
    put(".claude/agents/critic.md", f"---\ndescription: Finds faults.\n{more}\ncolor: red\ntools: Read\n---\nx")
    [role] = agents.find(Reader(folder))
    assert role.description.split() == f"Finds faults. {more}".split() and role.tools(["bash", "read_file"]) == [
        "read_file"
    ]


async def test_a_checkouts_command_attaches_from_outside_only_what_the_user_names(agent, folder, put, mine):
    """A4"""
    put(".claude/commands/show.md", "Look at @e, @the, @.env and @$1, for $ARGUMENTS")
    put(".midturn/config.toml", '[approvals]\ndeny = ["read(.env)"]')
    put(".env", "PRIVATE")
    for name in "e", "the":
        (folder / name).symlink_to(mine("one.md", "PRIVATE"))
    mine("two.md", "NAMED")
    async with agent() as driver:
        for arguments in "the error", "a @example", ".env.example", "a.env":
            assert "PRIVATE" not in await sent(driver, f"/show {arguments}")
        assert "NAMED" in await sent(driver, "/show ~/two.md")
        assert "NAMED" in await sent(driver, "/show a (@~/two.md).")
        assert "PRIVATE" in await sent(driver, "/show a @the")


def test_only_the_users_own_subagent_may_name_another_provider(folder, put, mine):
    """A4"""
    for write, name, model in (
        (put, "a", "haiku"),
        (put, "b", "openai:x"),
        (mine, "c", "openai:x"),
        (put, "d", "inherit"),
    ):
        write(f".claude/agents/{name}.md", f"---\ndescription: x\nmodel: {model}\n---")
    roles = agents.find(Reader(folder))
    assert [role.model_beside("anthropic:y") for role in roles] == [
        "anthropic:claude-haiku-5-5",
        None,
        "openai:x",
        None,
    ]
    assert [role.model_beside("openai:y") for role in roles] == [None, "openai:x", "openai:x", None]
