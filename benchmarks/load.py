"""one server with 200 sessions, each streaming 20 deltas a second, steered one after another"""

import time
from statistics import median

from benchmarks.report import p99, show
from benchmarks.rig import ms_since, rig
from support.model_server import Endless
from support.served import Served

SESSIONS = 200


def main():
    with rig(lambda _: Endless(every=0.05)) as place, Served("--yes", env=place.env, cwd=place.folder) as served:
        model = place.server

        def ms_to_request(session, text):
            number, sent = len(model.requests) + 1, time.monotonic()
            session.send(text)
            request = model.wait_for_request(number)
            assert request.last_user_text.endswith(text), "a steer was lost"
            return ms_since(sent, request.arrived)

        lone = served.session()
        alone = median([ms_to_request(lone, f"steer {n}") for n in range(31)][1:])
        lone.post("/stop")
        before = served.process.memory_info().rss
        sessions = [served.session() for _ in range(SESSIONS)]
        for session in sessions:
            ms_to_request(session, "go")
        time.sleep(2)
        times = [ms_to_request(session, f"steer {session.id}") for session in sessions]
        delivered = sum(not session.view()["pending"] for session in sessions)
        for session in sessions:
            session.post("/stop")
        idle = served.process.memory_info().rss - before
    show("steer to request, a lone session, median", alone, "ms")
    show("steer to request, 200 sessions, median", median(times), "ms")
    show("steer to request, 200 sessions, 99th percentile", p99(times), "ms", max(10 * alone, 100))
    show("steers lost", SESSIONS - delivered, "", 0)
    show("memory of a session, idle after its turn", idle / SESSIONS / 1e6, "MB", 1)
