import contextlib
import functools
import os
import shutil

import pytest

from support.model_server import ModelServer
from support.processes import PATIENCE, Program
from support.served import Served


class Shared:
    """A model, a folder and servers that last for all these tests. Each test finds them empty."""

    def __init__(self, root, stack):
        self.model = stack.enter_context(ModelServer())
        self.folder, self.env = root / "project", self.model.env(home=root / "home")
        self.folder.mkdir()
        self.servers = []
        self.server = functools.cache(self._start)
        self._stack = stack

    def _start(self, *args):
        self.servers.append(self._stack.enter_context(Served(*args, env=self.env, cwd=self.folder)))
        return self.servers[-1]

    def clear(self):
        for server in self.servers:
            for session in server.call("GET", "/sessions"):
                if session["owned"] or not session["live"]:
                    server.call("DELETE", f"/sessions/{session['id']}")
        for path in self.folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.model.start_over()


@pytest.fixture(scope="package")
def lasting(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield (shared := Shared(tmp_path_factory.mktemp("page").resolve(), stack))
    for server in shared.servers:
        assert "Traceback" not in server.stderr, server.stderr


@pytest.fixture
def shared(lasting):
    yield lasting
    lasting.clear()


@pytest.fixture
def model(shared):
    return shared.model


@pytest.fixture
def folder(shared):
    return shared.folder


@pytest.fixture
def server(shared):
    """A test that changes what is remembered, such as a rule, starts its own with `serve`."""
    return shared.server("--yes")


@pytest.fixture
def asking(shared):
    return shared.server()


@pytest.fixture
def elsewhere(shared):
    """A session that is live in another process, and asks before it acts."""
    with Program("--json", env=shared.env, cwd=shared.folder) as program:
        yield program


# Playwright keeps an event loop running in this thread, so it must be gone before another folder's async tests.
@pytest.fixture(scope="package")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not path:
        notice = "no browser on PATH, so the page is not tested: install chromium"
        pytest.fail(notice) if os.environ.get("MIDTURN_REQUIRE_BROWSER") else pytest.skip(notice)
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright, contextlib.closing(playwright.chromium.launch(executable_path=path)) as it:
        yield it


@pytest.fixture(scope="package")
def profile(browser):
    """A new one takes longer than most tests do, so a test's first page opens in this. A blank tab keeps it warm."""
    with contextlib.closing(browser.new_context()) as context:
        context.new_page()
        yield context


@pytest.fixture
def visit(browser, profile, serve, shared):
    """Opens the page, and fails on an uncaught error, a breach of its policy or a request to anywhere else."""
    faults = []
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: [page.close() for page in profile.pages[1:]])

        def open_page(server, session=None, *, token=True, **options):
            def check(request):
                if not request.url.startswith(server.url):
                    faults.append(request.url)

            fresh = options or profile.pages[1:]
            context = stack.enter_context(contextlib.closing(browser.new_context(**options))) if fresh else profile
            context.on("request", check)
            stack.callback(context.remove_listener, "request", check)
            page = context.new_page()
            everything = {"origin": server.url, "storageTypes": "all"}
            context.new_cdp_session(page).send("Storage.clearDataForOrigin", everything)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
            address = [f"token={server.token}"] * token + ([f"session={session.id}"] if session else [])
            page.goto(f"{server.url}/#{'&'.join(address)}")
            return page

        yield open_page
    assert not faults


@pytest.fixture
def page(visit, server):
    return visit(server)
