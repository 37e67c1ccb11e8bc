"""two nodes on one PostgreSQL with fsync on: steers through each, DBOS beside them, load, takeover and appends"""

import contextlib
import importlib.util
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

from benchmarks.report import p99, show
from benchmarks.rig import ms_since, rig
from midturn.core.journal import codec
from midturn.core.types.events import Created, Queued
from midturn.core.types.messages import Message
from support.model_server import Endless
from support.postgres import Postgres, why_not
from support.served import Served

STEERS = 100
STORED = 2_000
STREAMING = 200
APPEND_SECONDS = 5


def main():
    if reason := why_not():
        return print(f"  {reason}")
    with Postgres(fsync=True) as postgres:
        serving(postgres, postgres.new_store())
        appending(postgres, postgres.new_store())
        dbos(postgres.url())


def serving(postgres, url):
    with rig(lambda _: Endless(every=0.05), "checkpoints = false") as place, contextlib.ExitStack() as stack:
        env, model = place.env | {"MIDTURN_STORE": url}, place.server
        owner, other = (stack.enter_context(Served("--yes", env=env, cwd=place.folder)) for _ in range(2))

        def ms_to_request(node, id, text):
            number, sent = len(model.requests) + 1, time.monotonic()
            node.session(id).send(text)
            request = model.wait_for_request(number)
            assert request.last_user_text.endswith(text), "a steer was lost"
            time.sleep(0.01)
            return ms_since(sent, request.arrived)

        lone = owner.session().id
        pairs = [[ms_to_request(node, lone, f"steer {n}") for node in (owner, other)] for n in range(STEERS + 1)][1:]
        near, far = (median(times) for times in zip(*pairs, strict=True))
        show("steer to request through the owner, median", near, "ms")
        show("steer to request through another node, median", far, "ms", 3 * near)
        owner.session(lone).post("/stop")
        alone = postgres.connections(url) // 2
        show("connections of a node with one session", alone, "")

        with store_at(url) as store, ThreadPoolExecutor(50) as threads:
            list(threads.map(lambda n: session_in(store, f"stored-{n}").close(), range(STORED)))
        ids = [owner.session().id for _ in range(STREAMING)]
        for id in ids:
            ms_to_request(owner, id, "go")
        times = [ms_to_request(other, id, f"steer {id}") for id in ids]
        show("with 2,000 stored and 200 streaming: connections", postgres.connections(url) // 2, "", alone)
        show("  steer through another node, median", median(times), "ms")
        show("  steer through another node, 99th percentile", p99(times), "ms")

        number, killed = len(model.requests), time.monotonic()
        owner.popen.kill()
        first, last = (model.wait_for_request(number + n, timeout=60).arrived - killed for n in (1, STREAMING))
        show("  kill -9 of their node, until the first goes on", first, "s")
        show("  and until all 200 do", last, "s")


def appending(postgres, url):
    """One process, each of whose sessions appends a record of 1 KB as soon as its last is stored."""

    def append_for_a_while(log):
        seq = 2
        while time.monotonic() < deadline:
            log.append(message(seq := seq + 1))
        return seq - 2

    def cpu_seconds():
        server = psutil.Process(postgres.server.pid)
        return sum(sum(process.cpu_times()[:4]) for process in [server, *server.children()])

    with store_at(url) as store, ThreadPoolExecutor(STREAMING) as threads:
        logs = list(threads.map(lambda n: session_in(store, f"s{n}"), range(STREAMING)))
        before, deadline = cpu_seconds(), time.monotonic() + APPEND_SECONDS
        appends = sum(threads.map(append_for_a_while, logs))
        used = cpu_seconds() - before
    show("appends a second, by 200 sessions of one process", appends // APPEND_SECONDS, "")
    show("the database's processor time for an append", used / appends * 1000, "ms")


def dbos(url):
    if not importlib.util.find_spec("dbos"):
        return print("  For DBOS beside these: .venv/bin/pip install dbos")
    from dbos import DBOS, DBOSClient

    received = queue.Queue()
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.workflow()
    def listen():
        for _ in range(STEERS + 1):
            DBOS.recv("steer", timeout_seconds=30)
            received.put(time.monotonic())

    DBOS.launch()
    client, workflow, times = DBOSClient(system_database_url=url), DBOS.start_workflow(listen), []
    for n in range(STEERS + 1):
        time.sleep(0.02)  # until it waits again
        sent = time.monotonic()
        client.send(workflow.workflow_id, f"steer {n}", "steer")
        times.append(ms_since(sent, received.get(timeout=30)))
    workflow.get_result()
    client.destroy()
    DBOS.destroy()
    show("DBOS, from a client's send to a workflow's recv, median", median(times[1:]), "ms")


def store_at(url):
    from midturn.postgres import PostgresStore

    return contextlib.closing(PostgresStore(url))


def session_in(store, id):
    log = store.open(id, create=True)
    log.append(codec.encode(Created(seq=1, at=time.time(), id=id, folder="/")) + message(2))
    return log


def message(seq):
    return codec.encode(Queued(seq=seq, at=time.time(), message=Message(id=str(seq), text="word " * 180)))
