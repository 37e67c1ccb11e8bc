"""Starts that a script or a service manager may give it."""

import os
import subprocess

import pytest

from support.model_server import call
from support.processes import MIDTURN


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ('mkdir gone; cd gone; rmdir ../gone; "$0" -p go', 2, "folder has been deleted"),
        ('"$0" -p go >&-', 2, "Standard output is closed"),
        ('"$0" -p go <&- 2>&-', 0, "ALL-DONE"),
    ],
)
def test_a_missing_folder_or_stream_is_no_traceback(server, home, tmp_path, script, status, words):
    env = os.environ | server.env(home=home)
    done = subprocess.run(["bash", "-c", script, MIDTURN], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status and words in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_an_ascii_locale_runs_and_prints_accents(run, server):
    server.script += [call("bash", command="echo café"), "Voilà"]
    done = run("-p", "--yes", "go", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert server.requests[1].results == ["café"] and done.stdout.startswith("Voil")
