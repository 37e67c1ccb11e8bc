"""What becomes of a tool's value, its exception and its sender's context."""

import asyncio
import contextvars
import json
import logging

from midturn import tool
from midturn.testing import Gate, ScriptedModel, call
from support.sessions import results


async def result_of(start, value):
    session = await start(ScriptedModel(call("give")), tool(name="give")(lambda: value))
    await session.run("go")
    return results(session)[0].text


async def test_a_long_list_is_cut_between_its_items(start):
    rows = [{"id": n, "name": f"row {n}"} for n in range(5000)]
    shown, note = (await result_of(start, rows)).split("\n")
    assert 0 < len(kept := json.loads(shown)) < 5000 and kept == rows[: len(kept)] and "of 5,000 items" in note


async def test_other_long_json_is_said_not_to_be_whole(start):
    assert "no longer valid" in await result_of(start, {"rows": list(range(50_000))})


async def test_an_unexpected_exception_is_logged_with_its_traceback_and_no_key(start, caplog):
    """A2"""

    async def lookup():
        raise KeyError("made-up-secret")

    model = ScriptedModel(call("lookup"))
    model.secrets = ("made-up-secret",)
    with caplog.at_level(logging.ERROR, "midturn"):
        await (await start(model, lookup)).run("go")
    assert "in lookup" in caplog.text and "made-up-secret" not in caplog.text


async def test_a_call_sees_the_context_of_the_latest_sender_only(start):
    user, seen, gate = contextvars.ContextVar("user", default=None), [], Gate()

    async def whoami():
        seen.append(user.get())

    async def send_as(name, when):
        user.set(name)
        await session.send(name, when)

    model = ScriptedModel([gate, call("whoami")], call("whoami"), "Done.", call("whoami"))
    session = await start(model, whoami)
    await asyncio.create_task(send_as("ada", "now"))
    await gate.reached()
    await asyncio.create_task(send_as("cy", "turn"))
    await asyncio.create_task(send_as("bo", "step"))
    gate.open()
    await session.wait()
    assert seen == ["ada", "bo", "cy"]


async def test_runs_that_overlap_each_get_their_own_result(start):
    session = await start(ScriptedModel(lambda request: f"to {request.history[-1].text[-1]}"))
    assert [result.text for result in await asyncio.gather(*map(session.run, "abc"))] == ["to a", "to b", "to c"]


async def test_a_run_that_never_had_its_turn_gets_no_text_of_another(start):
    gate = Gate()
    session = await start(ScriptedModel(["For the first only.", gate]))
    first, second = asyncio.create_task(session.run("a")), asyncio.create_task(session.run("b"))
    await gate.reached()
    await session.stop()
    assert ((await first).text, (await second).text) == ("For the first only.", "")
