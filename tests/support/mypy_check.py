import subprocess
import sys
from pathlib import Path


def assert_passes_mypy(program):
    """From the project's root, where it is strict and has its cache. Callers share a worker, so that is filled once."""
    command = [sys.executable, "-m", "mypy", program]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
