import asyncio
import os
import shutil
import subprocess
import threading
import time

import pytest

from midturn import NotFound, StorageError
from midturn.workspace.checkpoints import GitCheckpoints, pruning, scan, snapshot
from midturn.workspace.checkpoints.git import Git
from midturn.workspace.files import state_folder

pytestmark = pytest.mark.git

GIT = "git -c user.name=t -c user.email=t@example.com"


@pytest.fixture
def sh(folder):
    return lambda line: subprocess.run(["bash", "-ec", line], cwd=folder, check=True, capture_output=True).stdout


@pytest.fixture
def undone(folder, sh):
    """Runs a command between two checkpoints and takes it back. Returns the paths that had changed."""

    async def undone(command, folder=folder):
        checkpoints = GitCheckpoints(folder)
        before = await checkpoints.take()
        sh(command)
        changes = await checkpoints.changes(before, await checkpoints.take())
        await checkpoints.restore({path: old for path, (old, _) in changes.items()})
        return sorted(changes)

    return undone


@pytest.fixture
def store(folder):
    return state_folder(folder) / pruning.STORE


async def test_the_users_repository_is_not_touched_and_runs_nothing(folder, sh, undone, tree):
    """A4: its hooks, filters and file monitor stay unused."""
    sh(f"""git init -q; echo 1 > a; git add a; {GIT} commit -qm one; echo 2 > a; {GIT} stash -q; echo 3 > a; git add a
        echo '* filter=spy diff=spy' > .gitattributes; echo x > .gitignore; touch x
        for key in core.fsmonitor filter.spy.clean filter.spy.smudge; do git config $key 'touch ../ran'; done""")
    before = tree(folder / ".git", times=True)
    assert await undone("echo 4 > a; echo > b") == ["a", "b"]
    assert tree(folder / ".git", times=True) == before
    assert not (folder.parent / "ran").exists()


async def test_gits_variables_do_not_lead_it_to_another_repository(folder, sh, undone, tree, monkeypatch):
    sh("git init -q ../other")
    other = folder.parent / "other"
    before = tree(other, times=True)
    for name, place in {"GIT_DIR": ".git", "GIT_INDEX_FILE": "index", "GIT_OBJECT_DIRECTORY": ".git/objects"}.items():
        monkeypatch.setenv(name, str(other / place))
    assert await undone("touch a") == ["a"]
    assert tree(other, times=True) == before


async def test_no_attribute_or_setting_converts_a_file(put, undone):
    put(".gitattributes", "* text=auto eol=lf ident working-tree-encoding=UTF-16")
    put(os.path.expanduser("~/.gitconfig"), "[core]\nautocrlf = true\n")
    path = put("a.txt", content := b"\xef\xbb\xbfone\r\ntwo\n$Id: 1 $\r\xff")
    await undone("rm a.txt")
    assert path.read_bytes() == content


async def test_a_change_that_keeps_the_size_and_the_time_is_seen(put, undone, monkeypatch):
    monkeypatch.setattr(scan, "SETTLED_NANOSECONDS", 0)
    put("a", "1")
    assert await undone("cp -p a ../old; echo -n 2 > a; touch -r ../old a") == ["a"]


async def test_a_repository_inside_the_folder_is_files_like_any_other(folder, sh, undone):
    sh("git init -q inner; echo 1 > inner/a; echo '*.log' > inner/.gitignore")
    assert await undone("rm inner/a; touch inner/b.log") == ["inner/a"]
    assert (folder / "inner/a").read_text() == "1\n"


async def test_every_kind_of_ignore_rule_counts_but_not_for_tracked_files(folder, put, sh, undone):
    put(os.path.expanduser("~/.gitconfig"), "[core]\nexcludesFile = ~/ignored\n")
    put(os.path.expanduser("~/ignored"), "*.global")
    put(".gitignore", "\ufeff*.above\r\nbuild/\r\n")
    sh("git init -q; echo '*.local' > .git/info/exclude; mkdir -p app/build; touch app/build/kept; git add -f app")
    command = "cd app; touch a.global a.above a.local build/new plain; echo 1 > build/kept"
    assert await undone(command, folder / "app") == ["build/kept", "plain"]


async def test_a_folder_that_its_repository_ignores_has_checkpoints(folder, sh, undone):
    sh("git init -q; echo scratch > .gitignore; mkdir scratch")
    assert await undone("touch scratch/a", folder / "scratch") == ["a"]


async def test_what_was_left_out_is_never_deleted_as_new(folder, put, undone, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FILE_BYTES", 100)
    put(".gitignore", ".env\ncache/")
    kept = put(".env", "key"), put("cache/deep/a"), put("large", "x" * 101)
    assert await undone("rm .gitignore; echo small > large") == [".gitignore"]
    assert all(path.exists() for path in kept)


async def test_a_file_that_becomes_ignored_is_no_longer_stored(folder, put):
    checkpoints = GitCheckpoints(folder)
    put("app/.env", "key")
    await checkpoints.take()
    put(".gitignore", ".env")
    before = await checkpoints.take()
    put("app/.env", "another")
    assert await checkpoints.changes(before, await checkpoints.take()) == {}


async def test_pipes_and_midturns_own_files_are_left_out(folder, undone, monkeypatch):
    monkeypatch.setenv("MIDTURN_HOME", str(folder / "home"))
    (folder / "home/sessions").mkdir(parents=True)
    assert await undone("mkfifo pipe; touch a home/sessions/journal") == ["a"]


async def test_nothing_is_put_back_through_a_link(folder, put, sh, tmp_path):
    put("sub/a"), put("b")
    checkpoints = GitCheckpoints(folder)
    versions = await checkpoints.versions(await checkpoints.take(), ["sub/a", "b"])
    sh("rm -r sub b; mkdir ../elsewhere; ln -s ../elsewhere sub")
    with pytest.raises(StorageError, match=r"except sub/a \(sub is no longer a folder\)"):
        await checkpoints.restore(versions)
    assert not list((tmp_path / "elsewhere").iterdir()) and (folder / "b").exists()


async def test_sessions_share_a_store_at_the_same_time(folder, put):
    put("a", "1")
    assert len(set(await asyncio.gather(*(GitCheckpoints(folder).take() for _ in range(4))))) == 1


async def test_only_what_changed_is_read_again_also_by_a_new_session(folder, put, monkeypatch):
    monkeypatch.setattr(scan, "SETTLED_NANOSECONDS", 0)
    put("a"), put("b")
    await GitCheckpoints(folder).take()
    read, original = [], snapshot._file
    monkeypatch.setattr(snapshot, "_file", lambda *args: read.append(args[1]) or original(*args))
    put("b", "changed")
    await GitCheckpoints(folder).take()
    assert read == [b"b"]


async def test_a_cancelled_checkpoint_ends_at_once_and_the_next_is_whole(folder, put, monkeypatch):
    for name in "abc":
        put(name, name)
    reached, release, original = threading.Event(), threading.Event(), snapshot._file
    monkeypatch.setattr(snapshot, "_file", lambda *args: (reached.set(), release.wait(), original(*args))[2])
    checkpoints = GitCheckpoints(folder)
    taking = asyncio.create_task(checkpoints.take())
    await asyncio.to_thread(reached.wait)
    taking.cancel()
    await asyncio.wait([taking])
    release.set()
    assert all((await checkpoints.versions(await checkpoints.take(), "abc")).values())


@pytest.mark.parametrize("damage", ["rm -r {}", "echo junk > {}/stamps", "rm -r {}/objects/?? {}/refs/checkpoints"])
async def test_a_damaged_store_starts_again(put, sh, undone, store, damage, monkeypatch):
    monkeypatch.setattr(scan, "SETTLED_NANOSECONDS", 0)
    path = put("a", "1")
    await undone("true")
    sh(damage.replace("{}", str(store)))
    await undone("rm a")
    assert path.read_text() == "1"


async def test_old_checkpoints_are_pruned(folder, put, store, monkeypatch):
    checkpoints, long_ago = GitCheckpoints(folder), time.time() - (pruning.KEEP_DAYS + 1) * 86400
    put("a", "old"), put("same", "same")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: int(long_ago * 1e9))
        old = await checkpoints.take()
    for path in store.rglob("*"):
        os.utime(path, (long_ago, long_ago))
    put("a", "new")
    new = await checkpoints.take()
    for thread in threading.enumerate():
        if thread.name == "midturn-pruning":
            thread.join()
    with pytest.raises(NotFound, match="kept for 14 days"):
        await checkpoints.changes(old, new)
    assert all((await checkpoints.versions(new, ["a", "same"])).values())
    Git(store).run("fsck")


async def test_the_store_of_a_folder_that_is_no_longer_used_is_dropped(folder, store, home):
    await GitCheckpoints(folder).take()
    shutil.copytree(store, unused := home / "folders/other" / pruning.STORE)
    os.utime(unused, (0, 0))
    pruning.drop_unused(home / "folders")
    assert store.exists() and not unused.exists()
