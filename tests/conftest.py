import contextlib
import functools
import gc
import itertools
import os
import shutil
import signal
import subprocess

import hypothesis
import psutil
import pytest

from midturn import FileStore, MemoryStore
from midturn.testing import Clock
from support.model_server import ModelServer
from support.needs import is_slow
from support.postgres import Postgres, why_not
from support.processes import hosts_in
from support.promises import promises_of

MODEL_VARIABLES = ("OPENAI_", "ANTHROPIC_", "DEEPSEEK_", "OPENROUTER_", "GEMINI_", "MODEL")
SLOW_TO_START = {"browser", "editors"}
"""The tests that use one of these fixtures share a worker, so that it is made once."""


# A run in the background, or under nohup, ignores these, and so would every program that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
# With this set, each of the hundreds of programs that the tests start would compile the whole package.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Property tests try the same examples in every run.
hypothesis.settings.register_profile("seeded", derandomize=True)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def clock():
    """The time of the test's event loop, to hold still, advance or let jump. Until then it runs as real time does."""
    return Clock()


@pytest.fixture
def unhurried(monkeypatch):
    """A stop and a close wait for their work even if the machine stalls, where they would give it up in a second."""
    monkeypatch.setattr("midturn.core.leases.GRACE_SECONDS", 20)
    for part in ("CHECKPOINT", "JOURNAL", "RESOURCE", "TRANSPORT"):
        monkeypatch.setattr(f"midturn.core.session.lifecycle.{part}_SECONDS", 20)
    monkeypatch.setattr("midturn.core.session.session.CLOSE_SECONDS", 100)


@pytest.fixture
def anyio_backend(request):
    """Only a test that uses `clock` gets its loop. The others run on asyncio's own, as the product does."""
    if "clock" in request.fixturenames:
        return "asyncio", {"loop_factory": request.getfixturevalue("clock").new_loop}
    return "asyncio"


@pytest.fixture
def server():
    """A model server, whose `script` a test extends or replaces."""
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share. One that stops it starts it again."""
    if reason := why_not():
        pytest.fail(reason) if os.environ.get("MIDTURN_REQUIRE_POSTGRES") else pytest.skip(reason)
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(params=["files", "memory", "postgres"])
def any_store(request):
    if request.param != "postgres":
        yield FileStore() if request.param == "files" else MemoryStore()
        return
    url = request.getfixturevalue("postgres").new_store()
    from midturn.postgres import PostgresStore

    with contextlib.closing(PostgresStore(url)) as store:
        yield store


@functools.cache
def bubblewrap_works():
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return bool(shutil.which("bwrap")) and subprocess.run(trial, capture_output=True).returncode == 0


@pytest.fixture
def bubblewrap():
    if not bubblewrap_works():
        reason = "bubblewrap is not installed, or user namespaces are refused"
        pytest.fail(reason) if os.environ.get("MIDTURN_REQUIRE_SANDBOX") else pytest.skip(reason)


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """pytest's own factory lists all that it has made, each time."""

    def make(number):
        (path := tmp_path_factory.getbasetemp() / f"home-{number}").mkdir(0o700)
        return path

    return map(make, itertools.count())


@pytest.fixture(scope="session")
def copies(tmp_path_factory):
    """The homes share their copies of the installation, since one takes a while to make."""
    return tmp_path_factory.mktemp("copies")


@pytest.fixture(autouse=True)
def home(homes, copies, monkeypatch):
    """Every test has a MIDTURN_HOME and a HOME of its own, and sees none of the developer's models."""
    for name in os.environ:
        if name.startswith((*MODEL_VARIABLES, "MIDTURN_STORE", "PG", "XDG_", "SSH_")):
            monkeypatch.delenv(name)
    path = next(homes)
    (path / "copies").symlink_to(copies)
    monkeypatch.setenv("MIDTURN_HOME", str(path))
    monkeypatch.setenv("HOME", str(next(homes)))
    yield path
    for host in hosts_in(path):  # of sessions that the test has left running
        with contextlib.suppress(psutil.Error):
            host.kill()


@pytest.fixture
def long(request):
    """Whether a proof should run in full."""
    return request.config.getoption("long")


def pytest_runtest_setup(item):
    if item.get_closest_marker("git") and not shutil.which("git"):
        pytest.skip("git is not installed")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item):
    """Fixtures close in real time. After a test that failed with the clock held still, they might never end."""
    if clock := item.funcargs.get("clock"):
        clock.rate = 1
        clock.autojump = False


def pytest_addoption(parser):
    parser.addoption("--promise", help="run only the tests of this promise of docs/contract.md, such as S3")
    parser.addoption("--long", action="store_true", help="run the proofs in full, and not a sample of each")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent.name == "proof" or item.get_closest_marker("long") or "long" in item.fixturenames:
            item.add_marker("proof")
        for name in SLOW_TO_START & {*item.fixturenames}:
            item.add_marker(pytest.mark.xdist_group(name))
    if not config.getoption("long"):
        items[:] = [item for item in items if not item.get_closest_marker("long")]
    for item in filter(is_slow, items):
        item.add_marker("slow")
    if promise := config.getoption("promise"):
        items[:] = [item for item in items if promise in promises_of(item.function.__doc__)]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector away from the SDKs that the tests import. It would walk through them over and over."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
