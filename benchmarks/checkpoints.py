"""undo's checkpoints: a step in an empty folder, and a turn's first write in a repository of 50,000 files"""

import contextlib
import os
import subprocess
import time
from itertools import pairwise
from statistics import median

from benchmarks.report import show
from benchmarks.rig import ms_since, rig, terminal_in
from support.model_server import call

STEPS = 40
ROUNDS = 7
FILES = 50_000


def fill(folder):
    for number in range(FILES):
        module = f"{folder}/package{number // 2500}/module{number // 50}"
        if number % 50 == 0:
            os.makedirs(module)
        with open(f"{module}/file{number}.py", "w") as file:
            file.write(f"# file {number}\n" + "value = 1\n" * 100)
    # The threshold makes one pack, as a clone has, and not a file for each object.
    git = "git -c user.name=a -c user.email=a@example.com -c gc.auto=0 -c core.bigFileThreshold=1"
    subprocess.run(f"git init -q && {git} add -A && {git} commit -qm all", shell=True, cwd=folder, check=True)


def turn(place, calls, *, on=True, typing=1.5):
    """In a new program, whose model makes these calls at once. The time from Enter to a request, then each step's."""
    place.calls[:] = calls
    config, first = place.home / "config.toml", len(place.server.requests) + 1
    config.write_text(f"checkpoints = {str(on).lower()}\n{place.config}")
    with terminal_in(place) as terminal:
        time.sleep(typing)
        times = [terminal.submit("go")]
        times += (place.server.wait_for_request(first + later, timeout=120).arrived for later in range(len(calls) + 1))
        terminal.wait_for("ALL-DONE")
        assert "Checkpoints are off" not in terminal.text
        terminal.exit()
    return [ms_since(*pair) for pair in pairwise(times)]


@contextlib.contextmanager
def scripted():
    calls = []
    with rig(lambda _: calls.pop(0) if calls else None) as place:
        place.calls, place.config = calls, (place.home / "config.toml").read_text()
        yield place


def medians(rounds):
    return [median(column) for column in zip(*rounds, strict=True)]


def git_status(folder):
    began = time.monotonic()
    subprocess.run(["git", "status"], cwd=folder, check=True, capture_output=True)
    return ms_since(began)


def empty_folder():
    def steps(on):
        (place.folder / "stamp").unlink(missing_ok=True)
        lines = [line.format(number) for line in ("echo {}", "echo {} > stamp") for number in range(STEPS)]
        _, *times = turn(place, [call("bash", command=line) for line in lines], on=on, typing=0)
        return median(times[:STEPS]), median(times[STEPS:])

    with scripted() as place:
        same_off, changed_off, same_on, changed_on = medians([*steps(False), *steps(True)] for _ in range(ROUNDS))
    show("a step that changes no file, checkpoints off", same_off, "ms")
    show("on against off", same_on / same_off, "x", 1.2)
    show("a step that changes a file, checkpoints off", changed_off, "ms")
    show("on against off", changed_on / changed_off, "x")


def large_repository():
    commands = [call("bash", command=f"echo {number} > stamp") for number in range(2)]
    write = [call("write_file", path="written", content="text")]

    def waits():
        (place.folder / "written").unlink(missing_ok=True)
        _, tool_off = turn(place, write, on=False)
        (place.folder / "written").unlink()
        _, tool_on = turn(place, write)
        request_off, first_off, next_off = turn(place, commands, on=False)
        request_on, first_on, next_on = turn(place, commands)
        status = git_status(place.folder)
        return request_off, request_on, status, tool_on - tool_off, first_on - first_off, next_on - next_off

    with scripted() as place:
        fill(place.folder)
        _, ever = turn(place, commands[:1])
        git_status(place.folder)  # its first run reads the files that are as young as the index
        request_off, request_on, status, tool, first, later = medians(waits() for _ in range(ROUNDS))
    show("Enter to the first request, checkpoints off", request_off, "ms")
    show("on against off", request_on / request_off, "x", 1.2)
    show("git status", status, "ms")
    show("the first command ever in this folder takes", ever, "ms")
    for label, wait, at_most in [
        ("a file tool waits", tool, 0.25),
        ("a new program's first command waits", first, 1.5),
        ("its next command waits", later, 1.5),
    ]:
        show(label, wait, "ms")
        show("against git status", wait / status, "x", at_most)


def main():
    empty_folder()
    large_repository()
