import contextlib
import shutil

import pytest

from support.editor import Editor


@pytest.fixture
def start(server, home, tmp_path):
    """Starts `midturn acp` with those arguments. Whatever a test does, the agent has no reason to complain."""
    if not shutil.which("git"):  # or the notice that checkpoints are off would be among what the editor is told
        (home / "config.toml").write_text("checkpoints = false")
    with contextlib.ExitStack() as stack:
        editors = []

        def start(*args, env=None):
            env = server.env(home=home) if env is None else env
            editors.append(stack.enter_context(Editor(*args, env=env, cwd=tmp_path)))
            return editors[-1]

        yield start
        assert not any("Traceback" in editor.stderr for editor in editors), [editor.stderr for editor in editors]
