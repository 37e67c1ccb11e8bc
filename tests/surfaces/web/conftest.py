import contextlib
import os
import shutil

import pytest

from support.model_server import ModelServer
from support.processes import PATIENCE, Program
from support.served import Served


@pytest.fixture
def model():
    """Tests extend its `script`, or replace it."""
    with ModelServer() as model:
        yield model


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path.resolve() / "project").mkdir()
    return path


@pytest.fixture
def serve(model, folder, home):
    """Starts servers, and fails if one has printed a traceback."""
    servers = []
    with contextlib.ExitStack() as stack:

        def start(*args, env=None, port=0):
            env = model.env(home=home) | (env or {})
            servers.append(stack.enter_context(Served(*args, env=env, cwd=folder, port=port)))
            return servers[-1]

        yield start
    for server in servers:
        assert "Traceback" not in server.stderr, server.stderr


@pytest.fixture
def server(serve):
    return serve("--yes")


@pytest.fixture
def session(server):
    return server.session()


@pytest.fixture
def elsewhere(model, folder, home):
    """A session that is live in another process, with its `id`."""
    with Program("--json", env=model.env(home=home), cwd=folder) as program:
        program.write({"type": "look"})
        program.id = program.event("receipt")["id"]
        yield program


# Playwright keeps an event loop running in this thread, so it must be gone before another module's async tests.
@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not path:
        notice = "no browser on PATH, so the page is not tested: install chromium"
        pytest.fail(notice) if os.environ.get("MIDTURN_REQUIRE_BROWSER") else pytest.skip(notice)
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright, contextlib.closing(playwright.chromium.launch(executable_path=path)) as it:
        yield it


@pytest.fixture
def visit(browser, serve):
    """Opens the page, and fails on an uncaught error, a breach of its policy or a request to anywhere else."""
    faults = []
    with contextlib.ExitStack() as stack:

        def open_page(server, session=None, *, token=True, **options):
            context = stack.enter_context(contextlib.closing(browser.new_context(**options)))
            context.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
            page = context.new_page()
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
