"""Connections, and what a model holds between `acquire` and `release`."""

import asyncio
import subprocess
import sys

import anyio
import psutil
import pytest

from midturn.base.errors import ModelError
from midturn.core.types.messages import Call, Prompt, Result, Step, text_in
from midturn.core.types.model import Draft
from midturn.models import Price, Provider, resolve
from midturn.models.wires import client
from midturn.models.wires.http import pool, rests
from support.model_requests import DONE, ask, held, request
from support.model_server import Drop, Finish, Gate, HttpError, ModelServer, Raw, Reply
from support.sessions import pass_time
from support.wire_writers import sse


def sockets_to(server):
    port = int(server.url.rpartition(":")[2])
    return [each for each in psutil.Process().net_connections() if each.raddr and each.raddr.port == port]


@pytest.mark.usefixtures("kept_connections")
async def test_models_share_one_connection_until_the_last_release(wire):
    """O1: no socket and no task is left."""
    tasks = asyncio.all_tasks()
    with ModelServer(["one", HttpError(500)]) as server:
        async with held(server.model(wire)) as first:
            async with held(server.model(wire, "other")) as second:
                await ask(first)
                with pytest.raises(ModelError):
                    await ask(second)
            await ask(first)
        assert [sent.connection for sent in server.requests] == [1, 1, 1]
        assert (sockets_to(server), asyncio.all_tasks()) == ([], tasks)


@pytest.mark.usefixtures("kept_connections")
async def test_a_crowd_of_streams_loses_nothing_and_leaves_few_connections(monkeypatch):
    monkeypatch.setattr(client, "MANY_STREAMS", 2)
    monkeypatch.setattr(pool, "MOST_IDLE", 3)
    gates = [Gate() for _ in range(8)]
    with ModelServer([Reply("one ", gate, "two ", "three") for gate in gates]) as server:
        async with held(server.model()) as model, asyncio.TaskGroup() as tasks:
            replies = [tasks.create_task(ask(model)) for _ in gates]
            for gate in gates:
                await gate.reached
            for gate in gates:
                gate.open()
            await asyncio.wait(replies)
            assert 0 < len(sockets_to(server)) <= 3
        assert {text_in(reply.result()[1].parts()) for reply in replies} == {"one two three"}
        assert sockets_to(server) == []


def test_in_a_crowd_a_stream_is_still_read_ten_times_a_second():
    ends = [rests.last_tick(1.001, streams) * rests.TICK for streams in (21, 100, 200, 5000)]
    assert ends == pytest.approx([1.025, 1.05, 1.1, 1.1])


@pytest.mark.usefixtures("kept_connections")
async def test_a_kept_connection_that_is_found_dead_is_replaced_once():
    with ModelServer(["one", Drop(), "two", Drop(), Drop()]) as server:
        async with held(server.model()) as model:
            await ask(model)
            assert text_in((await ask(model))[1].parts()) == "two"
            with pytest.raises(ModelError, match="broke"):
                await ask(model)
    assert [sent.connection for sent in server.requests] == [1, 1, 2, 2, 3]
    assert server.requests[1].raw == server.requests[2].raw


async def test_a_new_connection_that_is_dropped_is_a_failure():
    with ModelServer([Drop(), Drop()]) as server:
        async with held(server.model()) as model:
            for _ in range(2):
                with pytest.raises(ModelError, match="broke"):
                    await ask(model)
    assert len(server.requests) == 2


async def test_a_body_that_never_ends_does_not_hold_a_finished_reply(wire):
    with ModelServer([Reply("Hi.", Finish(), Gate())]) as server:
        async with held(server.model(wire)) as model:
            assert (await ask(model))[0] == "done"
            await server.requests[0].hung_up


async def test_keep_alive_comments_count_as_life(clock):
    gates = [Gate() for _ in range(4)]
    comments = [piece for gate in gates for piece in (Raw(b": keep-alive\n\n"), gate)]
    with ModelServer([[*comments, "Hi."]]) as server:
        asking = asyncio.create_task(ask(server.model(stall_timeout=600)))
        for gate in gates:
            await gate.reached
            await pass_time(clock, 250)
            assert not asking.done()
            gate.open()
        assert (await asking)[0] == "done"


async def test_a_flood_of_events_can_be_cancelled_in_the_middle_of_one_read():
    """S1: the rest of the program gets its turn, however much has been buffered."""
    draft = Draft(lambda *_: asyncio.get_running_loop().call_soon(scope.cancel))
    flood = sse({"choices": [{"delta": {"content": "x"}}]}) * 100_000
    with ModelServer([Raw(flood + DONE)]) as server:
        async with held(server.model()) as model:
            with anyio.CancelScope() as scope:
                await model.stream(request(), draft)
            await anyio.lowlevel.checkpoint()
            assert sockets_to(server) == []
    assert 0 < len(draft.so_far("text")) < 1200  # one read holds more than that


async def test_a_plain_asyncio_cancel_also_hangs_up(wire):
    gate = Gate()
    with ModelServer([Reply("Half", gate)]) as server:
        task = asyncio.create_task(ask(server.model(wire)))
        await gate.reached
        task.cancel()
        await server.requests[0].hung_up
        await asyncio.wait([task])
    assert task.cancelled()


async def test_two_hundred_streams_run_at_once():
    gate, replies = Gate(), []

    async def one(number):
        _, draft = await ask(model, [Prompt(str(number))], session_id=str(number))
        replies.append(text_in(draft.parts()) == str(number))

    with ModelServer(lambda sent: Reply(gate, sent.last_user_text)) as server:
        async with held(server.model()) as model, anyio.create_task_group() as group:
            for number in range(200):
                group.start_soon(one, number)
            await server.request(200)
            gate.open()
    assert replies == [True] * 200


async def test_large_requests_and_events_arrive_whole():
    text = "long é " * 400_000
    with ModelServer([text]) as server:
        _, draft = await ask(server.model("responses"), [Prompt(text), Prompt("end")])
    assert text_in(draft.parts()) == text
    assert server.requests[0].texts("user") == [text, "end"]


def test_a_model_serves_one_event_loop_after_another():
    async def session(model):
        async with held(model):
            return (await ask(model))[0]

    with ModelServer() as server:
        model = server.model()
        assert [asyncio.run(session(model)) for _ in range(2)] == ["done", "done"]


async def test_a_proxy_is_used_except_for_this_machine(monkeypatch):
    with ModelServer() as proxy, ModelServer() as local:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        provider = Provider(base_url="http://models.invalid/v1", context_window=9, price=Price(input=0, output=0))
        await ask(resolve("far:m", {"far": provider}, {}))
        await ask(local.model())
    assert [sent.path for sent in proxy.requests] == ["http://models.invalid/v1/chat/completions"]


def test_choosing_a_model_loads_no_heavy_library():
    code = """
import sys, midturn.models
for name in ("openai:m", "anthropic:m", "ollama:m"):
    midturn.models.resolve(name, environ={"OPENAI_API_KEY": "made-up", "ANTHROPIC_API_KEY": "made-up"})
print({"httpx2", "genai_prices", "openai", "anthropic"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def long_history(steps):
    return [
        Prompt("hello"),
        *(Step((Call(f"c{n}", "bash", "{}"),), (Result(f"c{n}", "ok", "ran"),)) for n in range(steps)),
    ]


def count_encoding(model):
    encoded = []
    encode_entry = model.encode_entry
    model.encode_entry = lambda entry, position: encoded.append(entry) or encode_entry(entry, position)
    return encoded


async def test_a_long_history_is_encoded_once(wire):
    history = long_history(3000)
    with ModelServer() as server:
        async with held(server.model(wire)) as model:
            encoded = count_encoding(model)
            await ask(model, history)
            encoded.clear()
            await ask(model, [*history, Prompt("why?")], purpose="question", shared=len(history))
            await ask(model, [*history, Prompt("a steer")])
            assert len(encoded) <= 6  # the new entries, and those that carry a cache marker
            await ask(model, [*history[:1500], Prompt("changed"), *history[1501:]])
        await ask(server.model(wire), [*history[:1500], Prompt("changed"), *history[1501:]])
    assert server.requests[3].raw == server.requests[4].raw


async def test_encoding_can_be_cancelled_and_goes_on_from_where_it_was():
    """S1: and a run of steers cannot keep a long history from being sent."""
    history = long_history(20_000)
    with ModelServer(strict=False) as server:
        async with held(server.model()) as model:
            encoded = count_encoding(model)
            with anyio.CancelScope() as scope:
                asyncio.get_running_loop().call_soon(scope.cancel)
                await ask(model, history)
            assert 0 < len(encoded) < len(history)
            await ask(model, history)
    assert len(encoded) == len(history)
    assert len(server.requests) == 1


async def test_no_more_histories_are_kept_than_there_are_sessions():
    with ModelServer() as server:
        async with held(server.model()) as model:
            encoded = count_encoding(model)
            for session in ("one", "two", "three", "one"):
                await ask(model, session_id=session)
        await ask(model, session_id="one")
    assert len(encoded) == 5
