import asyncio
import json
import signal

import anyio
import httpx2
import pytest

from midturn import Agent, MemoryStore
from midturn.base.pace import Traffic
from midturn.surfaces.web.apps import served
from midturn.surfaces.web.server import Server, bind
from midturn.testing import Gate as ReplyGate
from midturn.testing import ScriptedModel
from support.model_requests import until
from support.model_server import Gate, Reply, call
from support.processes import ShellGate, survivors
from support.served import refusal


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_shutdown_refuses_changes_then_ends_the_work_then_the_streams(model, serve, home, tmp_path, number):
    """O1, S3, S6: the command outlasts TERM. Hooks keep the server at its second stage for as long as it allows."""
    running, ending = ShellGate(tmp_path, "running"), ShellGate(tmp_path, "ending")
    (home / "config.toml").write_text(f'[[hooks]]\nevent = "session_end"\ncommand = {json.dumps(ending.hold)}\n')
    command = f"trap '' TERM; {running.hold}"
    model.script += [call("bash", command=command), Reply("Nearly ", Gate())]
    server = serve("--yes")
    session, idle = server.session(), server.session()
    with session.events() as events, idle.events() as quiet:
        session.send("go")
        shell = running.wait()
        session.send("for later", when="turn")
        session.post("/questions", text="how far?")
        events.until("answer_delta")

        server.popen.send_signal(number)
        ending.wait()
        assert refusal(server.http.post(f"{idle.path}/messages", json={"text": "late"}))[:2] == (503, "closed")
        assert refusal(server.http.post("/sessions"))[:2] == (503, "closed")
        ending.open(), ending.open()
        last = {event["type"]: event for event in events}
        assert [event["type"] for event in quiet] == ["created"]
    assert last["call_ended"]["result"]["outcome"] == "interrupted"
    assert last["question_ended"]["question"]["state"] == "cancelled"
    assert last["turn_ended"]["reason"] == "stopped"
    assert (server.wait(), server.stderr) == (128 + number, "")
    assert not survivors([shell], 0.01)
    assert [(m["text"], m["parked"]) for m in serve().session(session.id).view()["pending"]] == [("for later", True)]


def test_no_client_holds_up_shutdown(model, server, session, elsewhere):
    """O1, O2: not a stuck reader, half a request, or a stream of a stored or relayed session, which lives on."""
    model.script += [Reply(*["x" * 500_000] * 7)]
    stored = server.session()
    stored.post("/close")
    session.send("say a lot")
    session.send("that is all", when="turn")
    model.wait_for_request(2)
    with (
        server.raw(f"GET /api{session.path}/events") as stuck,
        server.raw(f"POST /api{session.path}/messages", "content-length: 100"),
        stored.events(),
        server.session(elsewhere.id).events() as relayed,
    ):
        assert stuck.recv(12) == b"HTTP/1.1 200"
        relayed.until("created")
        server.popen.terminate()
        assert (server.wait(), server.stderr) == (143, "")
    elsewhere.write({"type": "send", "text": "still there?"})
    assert elsewhere.event("turn_ended")["reason"] == "done"


async def test_what_gives_way_in_a_rush_is_written_before_the_connections_are_cut(clock, tmp_path):
    """O1: a message that has taken effect gets its receipt, and a viewer its last events."""
    model = ScriptedModel(["one ", ReplyGate()])
    told_to_exit = asyncio.Event()

    async def keep_up_a_rush():
        while True:
            Traffic.here().note_rush()
            await asyncio.sleep(0.001)

    async with Agent(model, store=MemoryStore()).pool() as pool, anyio.create_task_group() as tasks:
        session = await pool.session()
        with bind("127.0.0.1", 0) as listener:
            server = Server(served(pool._node, tmp_path, {}), pool._node, told_to_exit.wait)
            serving = asyncio.create_task(server.serve([listener]))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api/sessions/{session.id}"
            async with (
                httpx2.AsyncClient(trust_env=False, verify=False) as http,
                http.stream("GET", f"{url}/events") as events,
            ):
                clock.rate = 0.05
                tasks.start_soon(keep_up_a_rush)
                receipt = asyncio.create_task(http.post(f"{url}/messages", json={"text": "count"}))
                await until(lambda: model.requests)
                assert not receipt.done()

                told_to_exit.set()
                assert (await receipt).json()["text"] == "count"
                assert b'"turn_ended"' in await events.aread()
            await serving
        tasks.cancel_scope.cancel()
