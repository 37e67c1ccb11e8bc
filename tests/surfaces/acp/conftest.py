import contextlib
import functools
import shutil

import pytest

from support.editor import Editor
from support.model_server import ModelServer


@pytest.fixture(scope="package")
def editors(tmp_path_factory):
    """Agents that last for all these tests, by their arguments, since importing the SDK takes each a second."""
    home = tmp_path_factory.mktemp("acp")
    with ModelServer() as server, contextlib.ExitStack() as stack:

        @functools.cache
        def editors(*args):
            return stack.enter_context(Editor(*args, env=server.env(home=prepared(home)), cwd=home))

        editors.server = server
        yield editors


def prepared(home):
    if not shutil.which("git"):  # or the notice that checkpoints are off would be among what the editor is told
        (home / "config.toml").write_text("checkpoints = false")
    return home


@pytest.fixture
def server(editors):
    yield editors.server
    editors.server.start_over()


@pytest.fixture
def join(editors, server, tmp_path):
    """Opens a session in an agent that has served other tests. One that needs the process or its home uses `start`."""
    joined = []

    def join(*args):
        joined.append(editor := editors(*args))
        editor.cwd = str(tmp_path)
        return editor.open()

    yield join
    for editor in joined:
        editor.start_over()
        assert "Traceback" not in editor.stderr, editor.stderr


@pytest.fixture
def start(server, home, tmp_path):
    """Starts `midturn acp` with those arguments. Whatever a test does, the agent has no reason to complain."""
    prepared(home)
    with contextlib.ExitStack() as stack:
        started = []

        def start(*args, env=None):
            env = server.env(home=home) if env is None else env
            started.append(stack.enter_context(Editor(*args, env=env, cwd=tmp_path)))
            return started[-1]

        yield start
        assert not any("Traceback" in editor.stderr for editor in started), [editor.stderr for editor in started]
