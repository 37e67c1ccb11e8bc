import contextlib

import pytest

from support.model_server import ModelServer
from support.processes import Program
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
