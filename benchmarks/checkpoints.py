"""the terminal in a repository of 50,000 files, with a model that calls a command at once"""

import subprocess
import time
from statistics import median

from benchmarks.report import show
from benchmarks.rig import ms_since, rig, terminal_in
from support.model_server import call


def fill(folder):
    for number in range(50_000):
        path = folder / f"package{number // 2500}/module{number // 50}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# file {number}\n" + "value = 1\n" * 100)
    subprocess.run("git init -q && git add -A", shell=True, cwd=folder, check=True)


def turn(place):
    """The times from Enter to the first request, and from there to the request that has the command's result."""
    number = len(place.server.requests) + 1
    with terminal_in(place) as terminal:
        time.sleep(0.5)  # typing
        sent = terminal.submit("go")
        first, second = (place.server.wait_for_request(number + later, timeout=120) for later in (0, 1))
        terminal.wait_for("ALL-DONE")
        assert "Checkpoints are off" not in terminal.text
        terminal.exit()
    return ms_since(sent, first.arrived), ms_since(first.arrived, second.arrived)


def main():
    with rig(lambda request: None if request.results else call("bash", command="date > stamp")) as place:
        fill(place.folder)
        config = place.home / "config.toml"
        with_them = config.read_text()
        first_ever = turn(place)
        times = {True: [], False: []}
        for on in [True, False] * 7:
            config.write_text(with_them if on else f"checkpoints = false\n{with_them}")
            times[on].append(turn(place))
    (request_on, write_on), (request_off, write_off) = (
        map(median, zip(*times[on], strict=True)) for on in (True, False)
    )
    show("Enter to the first request, checkpoints off", request_off, "ms")
    show("Enter to the first request, checkpoints on", request_on, "ms")
    show("on against off", request_on / request_off, "x", 1.2)
    show("the first write waits, the first time in this folder", first_ever[1] - write_off, "ms")
    show("the first write waits, later", write_on - write_off, "ms")
