"""undo's checkpoints: a step in an empty folder, and a turn's first write in a repository of 50,000 files"""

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
        path = folder / f"package{number // 2500}/module{number // 50}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# file {number}\n" + "value = 1\n" * 100)
    commit = "git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm all"
    subprocess.run(f"git init -q && git add -A && {commit}", shell=True, cwd=folder, check=True)


def turn(place, requests):
    """In a new program. The times from Enter to the first request, and from each request to the next."""
    first = len(place.server.requests) + 1
    with terminal_in(place) as terminal:
        time.sleep(0.5)  # typing
        times = [terminal.submit("go")]
        times += (place.server.wait_for_request(first + later, timeout=120).arrived for later in range(requests))
        terminal.wait_for("ALL-DONE")
        assert "Checkpoints are off" not in terminal.text
        terminal.exit()
    return [ms_since(*pair) for pair in pairwise(times)]


def on_and_off(place, requests):
    """The medians of the time to the first request and of a step, with checkpoints and without."""
    config = place.home / "config.toml"
    with_them, times = config.read_text(), {True: [], False: []}
    for on in [False, True] * ROUNDS:
        config.write_text(with_them if on else f"checkpoints = false\n{with_them}")
        request, *steps = turn(place, requests)
        times[on].append((request, median(steps)))
    return [[median(column) for column in zip(*times[on], strict=True)] for on in (True, False)]


def git_status(folder):
    began = time.monotonic()
    subprocess.run(["git", "status"], cwd=folder, check=True, capture_output=True)
    return ms_since(began)


def steps(label, line, at_most=None):
    def script(request):
        return call("bash", command=line.format(len(request.results))) if len(request.results) < STEPS else None

    with rig(script) as place:
        (_, on), (_, off) = on_and_off(place, STEPS + 1)
    show(f"a step that {label}, checkpoints off", off, "ms")
    show("on against off", on / off, "x", at_most)


def main():
    steps("changes no file", "echo {}", 1.2)
    steps("changes a file", "echo {} > stamp")
    write = call("bash", command="date > stamp")
    with rig(lambda request: None if request.results else write) as place:
        fill(place.folder)
        _, first_ever = turn(place, 2)
        (request_on, command_on), (request_off, command_off) = on_and_off(place, 2)
        status = median(git_status(place.folder) for _ in range(ROUNDS))
        write = call("write_file", path="written", content="text")
        (_, tool_on), (_, tool_off) = on_and_off(place, 2)
    show("Enter to the first request, checkpoints off", request_off, "ms")
    show("on against off", request_on / request_off, "x", 1.2)
    show("a file tool waits", tool_on - tool_off, "ms")
    show("against git status", (tool_on - tool_off) / status, "x", 0.25)
    show("a command waits, the first time in this folder", first_ever - command_off, "ms")
    show("a command waits, later", command_on - command_off, "ms")
    show("against git status", (command_on - command_off) / status, "x", 1.5)
