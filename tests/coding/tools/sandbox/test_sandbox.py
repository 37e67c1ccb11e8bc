"""When a call is confined, what happens where none can be, and control inside the sandbox."""

import asyncio
import concurrent.futures
import contextlib
import gc
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from midturn.coding.tools.processes.process import SupervisorProcess
from midturn.coding.tools.sandbox import Sandbox, seatbelt
from midturn.coding.tools.sandbox.layout import Layout, SandboxUnavailable, is_protected, is_secret
from midturn.coding.tools.sandbox.running import RunningSandbox
from midturn.events import CallEnded, JobEnded, TurnEnded
from midturn.testing import Gate
from support.model_server import call
from support.processes import PATIENCE, Program, alive, run_midturn, survivors

WHERE = 'echo "${MIDTURN_SANDBOX:-outside}"'
linux = pytest.mark.skipif(sys.platform != "linux", reason="is about bubblewrap")


@pytest.mark.parametrize(
    ("flags", "where", "asked"),
    [(["--auto"], "1", 0), (["--effort=low"], "outside", 1), (["--yes"], "outside", 0)],
)
async def test_only_auto_and_plan_mode_confine(bubblewrap, open_box, flags, where, asked):
    async with open_box(*flags) as box:
        if "--yes" in flags:
            await box.session.set_mode("auto")
        assert ((await box.run(WHERE, answer="yes")).text, len(box.asked)) == (where, asked)


@linux
@pytest.mark.parametrize(
    ("bwrap", "words"),
    [(None, "apt install bubblewrap"), ("echo 'bwrap: No permissions' >&2; exit 1", "No permissions")],
    ids=["missing", "refused"],
)
async def test_without_bubblewrap_it_says_why_and_asks(open_box, tmp_path, folder, monkeypatch, bwrap, words):
    """B7"""
    (programs := tmp_path / "bin").mkdir()
    (programs / "bash").symlink_to(shutil.which("bash"))
    if bwrap:
        (programs / "bwrap").write_text(f"#!/bin/sh\n{bwrap}")
        (programs / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    async with open_box() as box:
        assert (await box.run("echo > made")).outcome == "denied" and not (folder / "made").exists()
        assert (await box.run(WHERE, answer="yes")).text == "outside"
        assert len(box.asked) == 2 and box.warnings.count(words) == 1


async def test_a_container_that_allows_only_part_of_it_is_named(bubblewrap, open_box, tmp_path, monkeypatch):
    """B7"""
    refusal = 'case "$*" in *--proc*) sleep 0.1; echo "bwrap: Cannot mount proc" >&2; exit 1;; esac'
    (tmp_path / "bwrap").write_text(f'#!/bin/sh\n{refusal}\nexec {shutil.which("bwrap")} "$@"')
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    async with open_box() as box:
        assert (await box.run("echo > made")).outcome == "denied" and "Cannot mount proc" in box.warnings


async def test_the_home_folder_gets_no_sandbox(open_box, user):
    """B7"""
    async with open_box(folder=user) as box:
        assert (await box.run("echo > made")).outcome == "denied" and "home folder" in box.warnings


async def test_a_call_that_was_spared_the_question_stays_confined(box, monkeypatch):
    """B7: though the mode changes before it starts."""
    start, gate = Sandbox.start_for, Gate()

    async def held(*arguments):
        await gate.hold()
        return await start(*arguments)

    monkeypatch.setattr(Sandbox, "start_for", held)
    await box.begin(WHERE)
    await gate.reached()
    await box.session.set_mode("ask")
    gate.open()
    assert (await box.result()).text == "1"


@pytest.mark.parametrize("above", [None, signal.SIGSTOP, signal.SIGKILL])
@pytest.mark.usefixtures("unhurried")
async def test_a_stop_ends_the_whole_tree(box, gate, above):
    """B7, S3: even if every process between midturn and the command was suspended or killed."""
    await box.begin(f"trap '' TERM; (env -i setsid sh -c {shlex.quote(gate.hold)} &); sleep 600")
    held = await gate.reached()
    between = held.parents()[: held.parents().index(psutil.Process())]
    for process in between if above else []:
        with contextlib.suppress(psutil.NoSuchProcess):  # it has ended with its child
            process.send_signal(above)
    await box.session.stop()
    assert (await box.result()).outcome in ("interrupted", "error")
    assert not survivors([held, *between]) if above == signal.SIGKILL else not alive(held)
    assert (await box.run(WHERE)).text == "1"


@linux
async def test_a_command_runs_though_the_sandbox_was_killed_just_before_it(box, gate, monkeypatch):
    await box.begin(gate.hold)
    supervisor = (await gate.reached()).parent().parent()
    everything = [supervisor, *supervisor.parents()[: supervisor.parents().index(psutil.Process())]]
    gate.open()
    await box.result()
    monkeypatch.setattr(SupervisorProcess, "ended", False)  # as it is until a thread has seen the end
    supervisor.kill()
    assert not survivors(everything)
    assert (await box.run(WHERE)).text == "1"


async def test_a_job_outlasts_a_steer_a_change_of_mode_and_a_new_layout(box, gate, folder, tmp_path):
    """B7, T2: and is as confined as it began."""
    await box.begin(f"{gate.hold}; touch made {tmp_path}/beside")
    await gate.reached()
    await box.session.steer("meanwhile")
    assert (await box.event(CallEnded)).result.outcome == "detached"
    await box.event(TurnEnded)
    (Path.home() / ".ssh").mkdir()
    await box.run("true")
    await box.session.set_mode("ask")
    gate.open()
    await box.event(JobEnded)
    assert (folder / "made").exists() and not (tmp_path / "beside").exists()


@pytest.mark.usefixtures("unhurried")
async def test_closing_leaves_nothing(bubblewrap, open_box, gate, tmp_path, monkeypatch):
    """O1"""
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    gc.collect()  # or an earlier test's file might be closed meanwhile
    me, tasks = psutil.Process(), len(asyncio.all_tasks())
    before = set(me.children(recursive=True)), me.num_fds()
    async with open_box() as box:
        await box.run(gate.hold, background=True)
        await gate.reached()
    assert (set(me.children(recursive=True)), me.num_fds()) == before
    assert len(asyncio.all_tasks()) == tasks and not os.listdir(temporary)


async def test_nothing_outlives_a_killed_agent(bubblewrap, server, home, folder, gate):
    """B7, O3"""
    server.script += [call("bash", command=f"trap '' TERM HUP; env -i setsid -w sh -c {shlex.quote(gate.hold)}")]
    with Program("-p", "--auto", "go", env=server.env(home=home) | {"TMPDIR": str(home)}, cwd=folder) as program:
        await gate.reached(program.process)
        family = program.process.children(recursive=True)
        program.popen.kill()
        assert not survivors(family, 3)


async def test_a_killed_agents_own_files_go_with_the_next_sandbox(bubblewrap, server, home, folder, gate):
    (temporary := home / "tmp").mkdir()
    env = server.env(home=home) | {"TMPDIR": str(temporary)}

    def left_after_another_run():
        for path in temporary.iterdir():
            os.utime(path, (0, 0))
        server.script += [call("bash", command="true"), "Done."]
        assert run_midturn("-p", "--auto", "go", env=env, cwd=folder).returncode == 0
        return list(temporary.iterdir())

    (mine := temporary / "midturn-sandbox-my_tries").mkdir(0o700)
    server.script += [call("bash", command=gate.hold)]
    with Program("-p", "--auto", "go", env=env, cwd=folder) as program:
        await gate.reached(program.process)
        assert len(left_after_another_run()) == 2
        family = [program.process, *program.process.children(recursive=True)]
        program.popen.kill()
        assert not survivors(family, 3)
    assert left_after_another_run() == [mine]


@pytest.mark.git
@pytest.mark.timeout(600)
def test_it_all_holds_for_root_and_for_an_ordinary_user(bubblewrap, tmp_path, long):
    """B2, B3, B4, B5, B6, B7: these tests again, as whichever of the two is not running them now."""
    id = "0" if os.getuid() else "1000"
    other = ["bwrap", "--unshare-user", "--uid", id, "--gid", id, "--dev-bind", "/", "/"]
    other += ["--cap-add", "ALL"] if os.getuid() else []
    if subprocess.run(
        [*other, "bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True
    ).returncode:
        pytest.skip("user namespaces cannot be nested here")
    tests = [
        Path(__file__).parent if long else Path(__file__).with_name("test_confinement.py"),
        "-k",
        "not ordinary_user and not doctor",
        "--basetemp",
        tmp_path / "t",
        "-p",
        "no:cacheprovider",
    ]
    done = subprocess.run([*other, sys.executable, "-m", "pytest", "-qx", *tests], capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout


def test_doctor_reports_on_it(bubblewrap, server, home, folder):
    said = run_midturn("doctor", env=server.env(home=home), cwd=folder).stdout
    assert "ok   commands" in said and "ok   sandbox   bubblewrap" in said


@pytest.mark.git
def test_which_paths_the_file_tools_must_ask_for(repository, outside, folder, user):
    outside("git config core.hooksPath hooks")
    names = [".git/config", "sub/.git", ".claude/x", ".mcp.json", "hooks/pre-commit", "src/hooks/x", ".gitignore"]
    assert [is_protected(folder / name, folder) for name in names] == [True] * 5 + [False] * 2
    assert is_secret(user / ".ssh/id_rsa") and not is_secret(user / ".gitconfig")


def test_the_macos_profile_takes_paths_as_parameters_with_the_inner_ones_last():
    layout = Layout(*map(frozenset, (['/a"b'], ['/a"b/.git'], ['/a"b/.git/hooks'], ["/secret"])))
    _, profile, *parameters, _ = seatbelt.options(layout, 4000, "/t")
    assert 'a"b' not in profile and profile.count("(") == profile.count(")") and '"localhost:4000"' in profile
    assert parameters[-1].endswith('=/a"b/.git/hooks') and "(deny file-write* " in profile.splitlines()[-3]


def test_the_macos_profile_lets_no_sysctl_show_other_processes():
    profile = seatbelt.options(Layout(*[frozenset()] * 4), 4000, "/t")[1]
    [allowed] = [rule for rule in profile.split("(allow ") if "sysctl-read" in rule]
    names = re.findall('"(.*?)"', allowed)
    assert "kern.osrelease" in names and not any(n.startswith("kern.proc") or "kern.proc".startswith(n) for n in names)


async def test_a_macos_sandbox_that_does_not_confine_is_not_used(open_box, tmp_path, monkeypatch):
    """B7"""
    (program := tmp_path / "sandbox-exec").write_text(
        '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done; shift; exec "$@"'
    )
    program.chmod(0o755)
    monkeypatch.setattr(seatbelt, "PROGRAM", str(program))
    monkeypatch.setattr(
        "midturn.coding.tools.sandbox.running._backend", lambda scratch, folder: seatbelt.Seatbelt(scratch)
    )
    async with open_box() as box:
        assert (await box.run("echo > made")).outcome == "denied"
        assert "failed its own test: a command could write outside" in box.warnings


async def test_a_stopped_calls_thread_that_comes_after_the_close_ends_and_prepares_nothing(
    bubblewrap, open_box, monkeypatch
):
    due, closed, outcome = threading.Event(), threading.Event(), concurrent.futures.Future()
    prepare = RunningSandbox._prepare

    def late(sandbox, **options):
        due.set()
        closed.wait(PATIENCE)
        try:
            outcome.set_result(prepare(sandbox, **options))
        except Exception as error:
            outcome.set_exception(error)

    async with open_box() as box:
        await box.run("true")
        monkeypatch.setattr(RunningSandbox, "_prepare", late)
        await box.begin("true")
        assert await asyncio.to_thread(due.wait, PATIENCE)
    closed.set()
    with pytest.raises(SandboxUnavailable, match="closed"):
        await asyncio.to_thread(outcome.result, PATIENCE)
