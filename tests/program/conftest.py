import contextlib

import pytest

from support.processes import Program, run_midturn


@pytest.fixture
def run(server, home, tmp_path):
    """Runs `midturn` to its end, which must come with no traceback."""

    def run(*args, env=None, cwd=tmp_path, **options):
        done = run_midturn(*args, env=server.env(home=home) | (env or {}), cwd=cwd, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def launch(server, home, tmp_path):
    with contextlib.ExitStack() as stack:

        def launch(*args, env=None, cwd=tmp_path):
            return stack.enter_context(Program(*args, env=server.env(home=home) | (env or {}), cwd=cwd))

        yield launch


@pytest.fixture
def live(launch):
    """Starts a session that takes JSON commands, and gives its program with an `id`."""

    def live(*args, **options):
        program = launch("--json", "--yes", *args, **options)
        program.id = program.event("snapshot")["view"]["id"]
        return program

    return live
