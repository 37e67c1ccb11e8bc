"""examples/support_service.py, as a real process that is killed and deployed again."""

import contextlib
import os
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

from support.model_server import Gate, Reply, call
from support.mypy_check import assert_passes_mypy

EXAMPLE = Path(__file__).parents[2] / "examples/support_service.py"


@contextlib.contextmanager
def deployed(server, home, folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "support_service:app", "--app-dir", EXAMPLE.parent]
        command += ["--fd", str(listener.fileno()), "--log-level", "warning"]
        env, url = os.environ | server.env(home=home), f"http://127.0.0.1:{listener.getsockname()[1]}"
        with subprocess.Popen(command, cwd=folder, env=env, pass_fds=[listener.fileno()]) as process:
            try:
                with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
                    yield lambda user, method, path, **body: client.request(
                        method, path, headers={"authorization": f"Bearer {user}"}, json=body or None
                    )
            finally:
                process.kill()


def eventually(look):
    deadline = time.monotonic() + 30
    while not (found := look()):
        assert time.monotonic() < deadline
    return found


def test_a_steered_refund_waits_across_a_restart_and_is_paid_once(server, home, tmp_path):
    server.script += [
        Reply("Refunding order 1", Gate()),
        call("refund", order=2, cents=-5),
        call("refund", order=2, cents=700),
        "Refunded.",
        '{"outcome": "done"}',
        '{"outcome": "refunded", "note": "700 cents"}',
    ]
    with deployed(server, home, tmp_path) as ask:
        ask("ada", "POST", "/tickets/7/messages", text="refund order 1").raise_for_status()
        server.wait_for_request(1)
        ask("ada", "POST", "/tickets/7/messages", text="sorry, order 2").raise_for_status()
        eventually(lambda: ask("sam", "GET", "/tickets").json() == {"acme-7": "approval"})
        assert server.requests[1].count("sorry, order 2") and "greater than 0" in server.requests[2].results[0]

    with deployed(server, home, tmp_path) as ask:
        approval = ask("sam", "GET", "/tickets/7/approval").json()
        assert approval["question"] == "Refund 700 cents of order 2?" and ask("zoe", "GET", "/tickets").json() == {}
        answers = [
            ask(user, "POST", f"/tickets/7/approval/{approval['id']}", yes=True)
            for user in ("nobody", "ada", "zoe", "sam", "sam")
        ]
        assert [answer.status_code for answer in answers] == [401, 403, 404, 200, 404]
        assert ask("sam", "POST", "/tickets/7/summary").json() == {"outcome": "refunded", "note": "700 cents"}
    with contextlib.closing(sqlite3.connect(tmp_path / "orders.db")) as database:
        assert database.execute("select tenant, id, refunded from orders where refunded").fetchall() == [
            ("acme", 2, 700)
        ]


@pytest.mark.xdist_group("mypy")
def test_it_is_short_typed_and_uses_only_public_names():
    text = EXAMPLE.read_text()
    assert text.count("\n") < 150 and "from midturn." not in text and "._" not in text
    assert_passes_mypy(EXAMPLE)
