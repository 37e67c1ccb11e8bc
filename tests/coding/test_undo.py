import asyncio
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from midturn import Conflict, NotFound
from midturn.coding.checkpoints import limits, versions
from midturn.events import Replied, Warned
from midturn.testing import Gate, call, next_event
from support.processes import ShellGate, alive
from support.sessions import settle

pytestmark = pytest.mark.git


def bash(command, **more):
    return call("bash", command=command, **more)


def listed(rewind):
    return {change.path: change.action for change in rewind.files}


async def test_undo_lists_then_takes_back_the_files_and_the_conversation(agent, put, folder, tree):
    put("edited", "1\n"), put("gone/file", "2\n")
    async with agent("--yes") as driver:
        session = driver.session
        await driver.turn(text="first")
        before, history = tree(folder), session.history()
        await driver.turn(call("write_file", path="new", content="3\n"), bash("echo 4 >> edited; rm -r gone"))
        after, later = tree(folder), session.history()
        assert "--- a/edited\n+++ b/edited\n@@ -1 +1,2 @@\n 1\n+4\n" in await session.diff()

        preview = await session.undo(preview=True, all=True)
        assert listed(preview) == {"edited": "restore", "gone/": "recreate", "gone/file": "recreate", "new": "delete"}
        assert tree(folder) == after
        assert await session.undo(all=True) == preview
        assert (tree(folder), session.history()) == (before, history)
        await session.redo()
        assert (tree(folder), session.history()) == (after, later)


async def test_a_file_changed_since_is_named_and_left_alone(agent, put, folder):
    async with agent("--yes") as driver:
        await driver.turn(bash("mkdir new; echo 1 > new/a; echo 1 > new/b"))
        await driver.session.diff()  # waits for the turn's closing checkpoint
        put("new/a", "mine"), put("c", "mine too")
        assert (await driver.session.undo(all=True)).left_alone == ("new/a",)
    assert {path.name: path.read_text() for path in folder.rglob("?")} == {"a": "mine", "c": "mine too"}


async def test_a_file_that_grew_past_the_limit_is_named_and_left_alone(agent, put, monkeypatch):
    monkeypatch.setattr(versions, "MAX_FILE_BYTES", 100)
    path = put("log", "small")
    async with agent("--yes") as driver:
        await driver.turn(bash("seq 100 >> log"))
        done = await driver.session.undo()
        assert done.left_alone == ("log",) and "does not cover files over" in done.note
    assert path.stat().st_size > 100


@pytest.mark.usefixtures("unhurried")
async def test_undo_in_mid_turn_stops_the_command_and_takes_back_what_it_did(agent, put, tmp_path):
    path, gate = put("precious", "1"), ShellGate(tmp_path)
    async with agent("--yes") as driver:
        driver.model.add(bash(f"rm precious; {gate.hold}"))
        await driver.session.send("go")
        shell = await asyncio.to_thread(gate.wait)
        await driver.session.undo()
        assert path.read_text() == "1" and not alive(shell)
        assert await driver.turn() == []


@pytest.mark.usefixtures("unhurried")
async def test_undo_ends_the_turns_background_jobs(agent, tmp_path):
    gate = ShellGate(tmp_path)
    async with agent("--yes") as driver:
        await driver.turn(bash(gate.hold, background=True))
        shell = await asyncio.to_thread(gate.wait)
        await driver.session.undo()
        assert not alive(shell)


async def test_a_subagents_changes_are_its_parents_turn(agent, folder):
    async with agent("--yes") as driver:
        driver.model.add(call("sub_agent", prompt="make it"), bash("touch made"))
        await driver.session.run("go")
        assert listed(await driver.session.undo(all=True)) == {"made": "delete"}


@pytest.mark.parametrize(("conversation", "files"), [(True, True), (True, False), (False, True)])
@pytest.mark.usefixtures("unhurried")
async def test_rewind_goes_back_over_several_turns_after_a_reopening(agent, folder, conversation, files):
    async with agent("--yes") as driver:
        for number in "123":
            await driver.turn(bash(f"echo -n {number} >> count"), text=number)
    async with agent("--yes", id=driver.session.id) as driver:
        session = driver.session
        await session.rewind(session.messages()[1].id, conversation=conversation, files=files, all=True)
        assert (folder / "count").read_text() == ("1" if files else "123")
        assert len(session.messages()) == (1 if conversation else 3)
        await session.redo()
        assert (folder / "count").read_text() == "123"


@pytest.mark.usefixtures("unhurried")
async def test_undos_stack_and_after_a_message_redo_brings_back_only_their_files(agent, folder):
    """U1"""
    async with agent("--yes") as driver:
        for name in "abc":
            await driver.turn(bash(f"touch {name}"), text=name)
        for _ in range(3):
            await driver.session.undo(all=True)
        await driver.session.redo()
        assert os.listdir(folder) == ["a"]
        await driver.turn(text="later")
    async with agent("--yes", id=driver.session.id) as driver:
        for name in "bc":
            assert listed(await driver.session.redo()) == {name: "recreate"}
        with pytest.raises(Conflict, match="nothing to redo"):
            await driver.session.redo()
        assert [message.text for message in driver.session.messages()] == ["a", "later"]
        await driver.session.undo()
    assert sorted(os.listdir(folder)) == ["a", "b", "c"]


async def test_what_an_undo_overwrote_comes_back_beside_a_file_that_has_changed_since(agent, put, folder):
    """U1"""
    put("notes", "old\n")
    async with agent("--yes") as driver:
        await driver.turn(bash("echo wanted > notes; touch other"))
        await driver.session.undo(all=True)
        await driver.turn(bash("echo newer > notes; touch unrelated"))
        await driver.session.undo(paths=["unrelated"], all=True)
        done = await driver.session.redo(paths=["notes"])
        [copy] = folder.glob("notes.undone-*")
        assert (listed(done), done.left_alone) == ({copy.name: "recreate"}, ("notes",))
        assert (copy.read_text(), (folder / "notes").read_text()) == ("wanted\n", "newer\n")
        with pytest.raises(Conflict, match="No undo has overwritten notes"):
            await driver.session.redo(paths=["notes"])
        assert listed(await driver.session.redo(paths=["other"])) == {"other": "recreate"}


async def test_an_edit_goes_back_though_a_command_then_made_the_folder_too_large(agent, put, folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    put("precious", "1")
    async with agent("--yes") as driver:
        await driver.turn(
            call("write_file", path="new", content="1"), bash("rm precious; mkdir bulk; touch bulk/{1..5}")
        )
        shown = await driver.session.undo(preview=True)
        assert listed(shown) == {"new": "delete"} and shown.note.count("has over 3 files") == 1
        shutil.rmtree(folder / "bulk")
        await driver.session.undo(all=True)
    assert os.listdir(folder) == ["precious"]


async def test_a_folder_that_a_command_deleted_comes_back_and_can_be_worked_in(agent, put, folder, tree):
    put("deep/notes", "the only copy")
    before = tree(folder)
    async with agent("--yes") as driver:
        await driver.turn(bash(f"rm -rf {folder}"))
        await driver.session.undo()
        assert tree(folder) == before
        assert "the only copy" in (await driver.turn(bash("cat deep/notes")))[0].text


async def test_a_folder_that_the_user_has_renamed_is_made_again_by_no_write_and_no_undo(agent, put, folder):
    put("a"), put("b")
    async with agent("--yes") as driver:
        await driver.turn(bash("rm a"), text="first")
        await driver.session.diff()
        moved = folder.rename(folder.with_name("moved"))
        [result] = await driver.turn(call("write_file", path="src/new", content="1"))
        assert result.outcome == "error" and "moved or deleted" in result.text
        first = driver.session.messages()[0].id
        with pytest.raises(NotFound, match="moved or deleted"):
            await driver.session.rewind(first)
        assert not folder.exists()
        moved.rename(folder)
        await driver.session.rewind(first)
    assert sorted(os.listdir(folder)) == ["a", "b"]


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="only Linux has files with no name")
async def test_an_edit_has_no_draft_in_the_folder_while_it_is_written(agent, put, folder, monkeypatch):
    seen, write = [], os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda *given: (seen.extend(os.listdir(folder)), write(*given))[1])
    path = put("a", "old")
    async with agent("--yes") as driver:
        await driver.turn(call("edit_file", path="a", old_string="old", new_string="new"))
    assert (set(seen), path.read_text()) == ({"a"}, "new")


@pytest.mark.usefixtures("unhurried")
async def test_the_first_request_waits_for_no_checkpoint_and_the_first_write_does(agent, folder, put, monkeypatch):
    """S1: and a stop ends that wait."""
    put("a")
    held, original, loop = Gate(), versions.content, asyncio.get_running_loop()

    def slow(*args):
        asyncio.run_coroutine_threadsafe(held.hold(), loop).result()
        return original(*args)

    monkeypatch.setattr(versions, "content", slow)
    async with agent("--yes") as driver:
        replying, events = Gate(), driver.session.events()
        driver.model.add([replying, bash("touch b")])
        await driver.session.send("go")
        await held.reached()
        await replying.reached()
        replying.open()
        await next_event(events, Replied)
        await settle()
        assert await driver.session.stop()
        assert os.listdir(folder) == ["a"] and not driver.session.view().abandoned
        held.open()
        await driver.turn(bash("touch c"))
        assert listed(await driver.session.undo(all=True)) == {"c": "delete"}


@pytest.mark.parametrize(
    ("module", "limit", "said"),
    [
        (limits, "MAX_FILES", "has over"),
        (limits, "MAX_TOTAL_BYTES", "holds over"),
        (limits, "MAX_SCANNING_SECONDS", "to look through"),
        (limits, "MAX_STORING_SECONDS", "to store"),
        (None, "", "git is not installed"),
    ],
)
async def test_where_checkpoints_cannot_be_had_it_is_said_once(agent, put, tmp_path, monkeypatch, module, limit, said):
    path = put("a", "1")
    if module:
        monkeypatch.setattr(module, limit, 0)
    else:
        (tmp_path / "bash").symlink_to(shutil.which("bash"))
        monkeypatch.setenv("PATH", str(tmp_path))
    async with agent("--yes") as driver:
        events = driver.session.events()
        for _ in range(2):
            assert (await driver.turn(bash("echo 2 > a")))[0].outcome == "ok"
        warning = (await next_event(events, Warned)).text
        assert warning.startswith("Checkpoints are off") and said in warning and driver.warnings == (warning,)
        rewind = await driver.session.undo()
        assert (rewind.files, rewind.note, len(driver.session.messages())) == ((), warning, 1)
    assert path.read_text() == "2\n"


async def test_an_undo_to_a_steer_says_that_the_work_after_it_was_not_recorded(agent, tmp_path, monkeypatch):
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", str(tmp_path))
    async with agent("--yes") as driver:
        driver.model.add(bash("echo 1 > a"), [thinking := Gate()], bash("echo 2 > a"), "done")
        await driver.session.send("go")
        await thinking.reached()
        await driver.session.rewind(driver.session.messages()[0].id, preview=True)  # waits for the last checkpoint
        steer = await driver.session.send("write 2")
        await driver.session.wait()
        assert "git is not installed" in (await driver.session.rewind(steer.id, preview=True)).note


NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/a", "-x y", "中文", ":(top)*", 'q"\\x41\n']
paths = st.sampled_from(NAMES).map(lambda name: shlex.quote(f"./{name}"))
contents = st.binary(max_size=8).map(lambda data: "'" + "".join(f"\\x{byte:02x}" for byte in data) + "'")
modes = st.sampled_from(["700", "755", "750", "u+x", "go=", "g+w"])
commands = st.one_of(
    st.builds("printf {} > {}".format, contents, paths),
    st.builds("printf {} >> {}".format, contents, paths),
    st.builds("mkdir -p {}".format, paths),
    st.builds("rm -rf {}".format, paths),
    st.builds("mv -f {} {}".format, paths, paths),
    st.builds("chmod {} {}".format, modes, paths),
    st.builds("ln -sfn {} {}".format, paths, paths),
    st.builds("rm -rf {0}; mkdir {0}; echo > {0}/a".format, paths),
)
scripts = st.lists(commands, min_size=3, max_size=12).map("\n".join)


@settings(max_examples=40, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(setup=scripts, script=scripts)
@example(setup="", script="rm -r d; ln -s a d; rm a; mkdir a; echo > a/a")
@example(setup="chmod 555 d/e d; chmod 400 a", script="echo 1 > d/e/a; chmod 755 d; rm -f a d/a")
@example(setup="echo 1 > $'\\xff'; echo 2 > '\\xff'", script="rm -rf ./*")
def test_undo_gives_back_the_tree_and_redo_the_later_one(agent, tree, tmp_path, setup, script):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    subprocess.run(["bash", "-c", f"mkdir -p d/e; for f in a d/a d/e/a; do echo $f > $f; done\n{setup}"], cwd=folder)

    async def main():
        before = tree(folder)
        async with agent("--yes", folder=folder) as driver:
            await driver.turn(bash(script))
            after = tree(folder)
            assert not (await driver.session.undo(all=True)).left_alone
            assert tree(folder) == before
            await driver.session.redo()
            assert tree(folder) == after

    asyncio.run(main())
