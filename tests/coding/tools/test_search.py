import asyncio
import os
import shutil
import subprocess

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from midturn.coding.tools import search
from midturn.coding.tools.searching import ignores, ripgrep
from midturn.coding.tools.searching.listing import Listing
from midturn.coding.tools.searching.request import Notes, Request
from midturn.core.types.events import CallStarted
from support.processes import alive

RG = shutil.which("rg")

FILES = {
    ".gitignore": b"\xef\xbb\xbf*.log\r\n!keep.log\r\nbuild/\r\n/top.txt\r\n",
    ".git/config": b"needle",
    ".hidden": b"needle",
    "a.log": b"needle",
    "keep.log": b"needle",
    "top.txt": b"needle",
    "build/out.py": b"needle",
    "binary": b"needle\0",
    "src/.gitignore": b"made.py\n",
    "src/made.py": b"needle",
    "src/top.txt": b"\xef\xbb\xbfneedle\r\ncaf\xe9\r\n",
    "src/a.py": b"one\ntwo\nNeedle\nthree\nneedle --flag\nfour\nfive\n",
    "src/a/中 文.ts": "中文 needle".encode(),
}


@pytest.fixture(params=["with rg", "without rg"])
def either_way(request, monkeypatch, folder):
    if request.param == "without rg":
        monkeypatch.setattr(search, "find_program", lambda name, folder: None)
    elif not RG:
        pytest.skip("rg is not installed")
    for name, data in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    (folder / "src/loop").symlink_to(folder)
    os.mkfifo(folder / "pipe")


async def test_grep(bench, either_way):
    for arguments, lines in [
        ({"output": "files"}, [".hidden", "keep.log", "src/a/中 文.ts", "src/a.py", "src/top.txt"]),
        ({"glob": "*.log"}, ["keep.log:1:needle"]),
        ({"path": "build"}, ["build/out.py:1:needle"]),
        ({"path": "a.log"}, ["a.log:1:needle"]),
        ({"path": "src", "pattern": "^needle$"}, ["src/top.txt:1:needle"]),
        ({"pattern": "^caf.$"}, ["src/top.txt:2:caf\ufffd"]),
        ({"pattern": r"(?<=\w\w )needle"}, ["src/a/中 文.ts:1:中文 needle"]),
        ({"pattern": "--flag"}, ["src/a.py:5:needle --flag"]),
        ({"glob": "*.py", "ignore_case": True, "output": "count"}, ["src/a.py:2"]),
        ({"glob": "*.py", "context": 1}, ["src/a.py-4-three", "src/a.py:5:needle --flag", "src/a.py-6-four"]),
        ({"limit": 1}, [".hidden:1:needle", "[These are the first 1, and there are more. Narrow the search.]"]),
        ({"pattern": "absent"}, ["No matches. Ignored and binary files were left out."]),
    ]:
        result = await bench.use("grep", **{"pattern": "needle"} | arguments)
        assert (result.outcome, result.text.split("\n")) == ("ok", lines), arguments


async def test_glob(bench, either_way, folder):
    for arguments, lines in [
        ({"pattern": "*.{py,ts}"}, ["src/a/中 文.ts", "src/a.py"]),
        ({"pattern": "**/*.txt"}, ["src/top.txt"]),
        ({"pattern": "./src/*"}, ["src/.gitignore", "src/a.py", "src/top.txt"]),
        ({"pattern": f"{folder}/src/[a-c].p?"}, ["src/a.py"]),
        ({"pattern": "a/", "path": "src"}, ["src/a/中 文.ts"]),
        ({"pattern": "!src/**"}, [".gitignore", ".hidden", "binary", "keep.log"]),
    ]:
        assert (await bench.use("glob", **arguments)).text.split("\n") == lines, arguments


async def test_a_file_that_git_does_not_ignore_is_found_though_rg_would_ignore_it(bench, either_way, folder):
    (folder / ".gitignore").write_text("*.log\n[z-a]\n![[:alpha:]].log\n")
    assert (await bench.use("grep", pattern="needle", glob="*.log")).text == "a.log:1:needle"
    assert (await bench.use("glob", pattern="*.log")).text == "a.log"


@pytest.mark.skipif(not RG, reason="rg is not installed")
def test_rg_gets_any_number_of_files_and_their_order_is_kept(folder, monkeypatch):
    monkeypatch.setattr(ripgrep, "BATCH_CHARACTERS", 3 * len(f"{folder}/0"))
    paths = [folder / str(number) for number in range(10)]
    for path in paths:
        path.write_text(path.name)
    kept = ripgrep.narrowed(map(str, paths), Request("grep", "[0359]", ".", 200, rg=RG))
    assert list(kept) == [f"{folder}/{name}" for name in "0359"]


async def test_links_inside_the_project_are_followed_and_no_file_is_searched_twice(bench, either_way, folder):
    (folder / "app").mkdir()
    (folder / "app/lib").symlink_to("../src")
    (folder / "app/b.py").symlink_to("../src/a.py")
    (folder / "src/back").symlink_to("../app")
    for name, arguments, lines in [
        ("glob", {"pattern": "app/lib/*.py"}, ["app/lib/a.py"]),
        ("glob", {"pattern": "*.py"}, ["src/a.py", "app/b.py", "src/back/b.py"]),
        ("grep", {"pattern": r"\w needle", "path": "app"}, ["app/lib/a/中 文.ts:1:中文 needle"]),
        ("grep", {"pattern": "three"}, ["src/a.py:4:three"]),
    ]:
        assert (await bench.use(name, **arguments)).text.split("\n") == lines, arguments


async def test_a_link_to_what_is_outside_or_ignored_is_only_named(bench, either_way, folder):
    (folder.parent / "private").mkdir()
    (folder.parent / "private/a").write_text("needle")
    (folder / "app").mkdir()
    for name, target in {"git": "../.git", "log": "../a.log", "out": "../../private", "void": "nowhere"}.items():
        (folder / "app" / name).symlink_to(target)
    first, note = (await bench.use("grep", pattern="needle", path="app")).text.split("\n")
    assert first.startswith("No matches") and note.endswith(": app/git/, app/log, app/out/]")


def listed(folder, **options):
    return list(Listing(Request("glob", "*", ".", 500, **options), str(folder), Notes()).files())


def test_a_link_is_no_way_round_a_deny_rule(folder):
    (folder / "private").mkdir()
    (folder / "private/key").touch()
    (folder / "folder").symlink_to("private")
    (folder / "file").symlink_to("private/key")
    assert len(listed(folder)) == 2
    assert listed(folder, hidden=[f"{folder}/private"]) == []


async def test_bad_searches_say_why(bench, folder):
    (folder / "binary").write_bytes(b"\0")
    for name, arguments, words in [
        ("grep", {"pattern": "f("}, "not a valid regular expression"),
        ("grep", {"pattern": "[[:space:]]"}, r"Use \s"),
        ("grep", {"pattern": "x", "path": "missing"}, "Cannot search missing: No such file"),
        ("grep", {"pattern": "x", "path": "binary"}, "it is binary"),
        ("glob", {"pattern": "../*"}, "Give the folder as path"),
        ("glob", {"pattern": "[z-a]"}, "not a valid glob"),
        ("glob", {"pattern": "[[:nope:]]"}, "no class nope"),
        ("glob", {"pattern": "{a,b}" * 40}, "alternatives"),
        ("glob", {"pattern": "*", "path": "binary"}, "Not a directory"),
    ]:
        result = await bench.use(name, **arguments)
        assert result.outcome == "error" and words in result.text, arguments


async def test_a_long_line_is_shown_around_its_match(bench, folder):
    (folder / "a").write_text("word " * 1000 + "needle" + " word" * 1000)
    text = (await bench.use("grep", pattern="needle")).text
    assert "word needle word" in text and len(text) < 600


async def test_context_that_fills_the_result_is_not_taken_for_no_matches(bench, folder):
    (folder / "a").write_text(f"{'word ' * 200}\n" * 100 + "needle")
    text = (await bench.use("grep", pattern="needle", context=100)).text
    assert text.endswith("there are more. Narrow the search.]")


@pytest.mark.usefixtures("unhurried")
async def test_a_search_that_would_never_end_can_be_stopped(bench, folder):
    """S1, S3"""
    (folder / "a").write_text("a" * 100 + "!")
    await bench.begin("grep", pattern="(a+)+$", path="a")
    await bench.event(CallStarted)
    async with asyncio.timeout(30):
        while not (searches := [p for p in psutil.Process().children(recursive=True) if is_search(p)]):
            await asyncio.sleep(0.01)
    await bench.session.stop()
    assert (await bench.result()).outcome == "interrupted"
    assert not any(map(alive, searches))


def is_search(process):
    return alive(process) and str(search.PROGRAM) in process.cmdline()


PARTS = st.sampled_from(
    ["a", "b", "*", "**", "*.x", "?.x", "[ab]", "[!a]*", "[[:alpha:]]", "*[[:digit:]]", r"[\b]", "[![:lower:]1]*"]
)
RULES = st.tuples(
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(PARTS, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "/"]),
).map("".join)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    top = tmp_path_factory.mktemp("repository").resolve()
    subprocess.run(["git", "init", "-q", "--template=", top], check=True)
    for name in ("c.x", "b", "a/c.x", "a/b/a", "a/b/d.x", "a/a/b", "c/a/e", "c/b", "a1", "c/2"):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).touch()
    return top


@settings(deadline=None, max_examples=60)
@given(st.lists(RULES, max_size=4), st.lists(RULES, max_size=2))
@pytest.mark.git
def test_ignore_rules_mean_what_they_do_to_git(repository, outer, inner):
    (repository / ".gitignore").write_text("\n".join(outer))
    (repository / "a/.gitignore").write_text("\n".join(inner))
    ignores.rules_for.cache_clear()
    ignores.is_reachable.cache_clear()
    listing = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    wanted = {f"{repository}/{name}" for name in subprocess.check_output(listing, cwd=repository, text=True).split()}
    for root in [str(repository)] + [f"{repository}/a"] * any("/a/c.x" in path for path in wanted):
        assert set(listed(root)) == {path for path in wanted if path.startswith(f"{root}/")}, root
