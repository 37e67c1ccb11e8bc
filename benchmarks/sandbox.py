"""the same commands in auto mode's sandbox and outside it, in a git repository, turn about"""

import contextlib
import os
import subprocess
import time
from collections import defaultdict
from statistics import median

from benchmarks.report import show
from benchmarks.rig import ms_since, rig
from support.model_server import call
from support.processes import Program, ShellGate

ROUNDS = 25
STEPS = 20


class Side:
    def __init__(self, stack, flag):
        self.script = []
        self.place = place = stack.enter_context(rig(lambda _: self.script.pop(0) if self.script else "Done."))
        subprocess.run("git init -q && touch a && git add a", shell=True, cwd=place.folder, check=True)
        os.mkdir(user := place.home.with_name("user"))
        self.gate, self.requests = ShellGate(place.folder), place.server.requests
        self.program = stack.enter_context(
            Program("--json", flag, env=place.env | {"HOME": str(user)}, cwd=place.folder)
        )
        self.times = defaultdict(list)
        self.send("go", call("bash", command='echo "${MIDTURN_SANDBOX:-0}"'))
        assert self.program.event("call_ended")["result"]["text"] == str(int(flag == "--auto")), self.program.stderr
        self.program.event("turn_ended")

    def send(self, text, *replies):
        self.script[:] = replies
        sent = time.monotonic()
        self.program.write({"type": "send", "text": text})
        return sent

    def steps(self):
        first = len(self.requests)
        self.send("go", *(call("bash", command="echo hello") for _ in range(STEPS)))
        self.program.event("turn_ended")
        times = [request.arrived for request in self.requests[first:]]
        self.times["step"] += map(ms_since, times, times[1:])

    def hold(self):
        self.send("go", call("bash", command=self.gate.hold))
        self.gate.number()
        time.sleep(0.3)  # or a steer would wait for so young a call

    def stop(self):
        self.hold()
        sent = time.monotonic()
        self.program.write({"type": "stop"})
        self.program.event("turn_ended")
        self.times["stop"].append(ms_since(sent))

    def steer(self):
        self.hold()
        number, sent = len(self.requests) + 1, self.send("another way")
        self.times["steer"].append(ms_since(sent, self.place.server.wait_for_request(number).began))
        self.program.event("turn_ended")
        self.program.write({"type": "stop"})
        self.program.event("job_ended")


def main():
    with contextlib.ExitStack() as stack:
        outside, inside = sides = Side(stack, "--yes"), Side(stack, "--auto")
        for _ in range(ROUNDS):
            for measure in (Side.steps, Side.stop, Side.steer):
                for side in sides:
                    measure(side)
    for name, label in (("step", "a step"), ("stop", "stop to the turn's end"), ("steer", "steer to first byte")):
        there, here = median(outside.times[name]), median(inside.times[name])
        show(f"{label}, outside", there, "ms")
        show(f"{label}, in the sandbox", here, "ms")
        show(f"{name}: in the sandbox against outside", here / there, "x", 1.3)
