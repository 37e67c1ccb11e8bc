"""a 60 s wait on a 120 s command, while a background subagent ends"""

import time
from statistics import median

from benchmarks.report import show
from benchmarks.rig import ms_since, rig
from support.model_server import Gate, Reply, call
from support.processes import Program


def once(seconds):
    child = Gate()

    def script(request):
        if request.texts("user")[0] == "dig":
            return Reply(child, "Gold.")
        if not request.results:
            return [
                call("bash", command="sleep 120", background=True),
                call("sub_agent", prompt="dig", background=True),
            ]
        return call("job_output", job_id=1, wait=True, timeout=60) if len(request.results) == 2 else None

    with rig(script) as place, Program("-p", "go", "--yes", env=place.env, cwd=place.folder):
        child.wait()
        time.sleep(seconds)
        ended = time.monotonic()
        child.open()
        request = place.server.wait_for_request(lambda request: len(request.results) == 3)
    assert request.results[2].startswith("TOOL_INTERRUPTED_BY_STEERING") and "still running" in request.results[2]
    return ms_since(ended, request.arrived)


def main():
    show("the subagent's last word to the parent's next request", median(once(5) for _ in range(3)), "ms", 50)
