import asyncio
import json

import pytest

from midturn import Hooks, Limits, ModelError, Steering
from midturn.events import ApprovalAsked, Replied, Retrying, StatusChanged, TurnStarted
from midturn.testing import Gate, ScriptedModel, call, next_event
from support.sessions import (
    Disk,
    crashed,
    held,
    instant,
    outcomes,
    pass_time,
    records,
    results,
    settle,
    swallow_cancellation,
    until,
)


async def test_a_steer_cuts_the_stream_and_its_calls_do_not_run(start):
    """T1, H3"""
    gate, quick = Gate(), instant()
    model = ScriptedModel(["So far. ", call("quick"), gate, "never"])
    session = await start(model, quick)
    await session.send("go")
    await gate.reached()

    await session.steer("change of plan")
    assert (await session.wait()).reason == "done"

    assert gate.cancelled and quick.runs == 0
    assert records(session, Replied)[0].cut == "steer"
    assert outcomes(session) == ["not_started"]
    assert "So far. " in model.text() and "Your reply was interrupted" in model.text()
    assert len(records(session, TurnStarted)) == 1


async def test_a_steer_costs_two_writes_and_its_request_waits_for_both(start, clock):
    disk, first, second = Disk(), Gate(), Gate()
    session = await start(ScriptedModel(["So far. ", first], [second]), store=disk)
    await session.send("go")
    await first.reached()
    await session.rename("all is stored")
    disk.writes.clear()
    clock.rate = 0

    await session.steer("change of plan")
    await second.reached()
    clock.rate = 1
    kinds = [[json.loads(line)["type"] for line in write.splitlines()] for write in disk.writes]
    assert kinds == [["queued"], ["replied", "delivered"]]


async def test_a_turns_first_checkpoint_costs_a_steer_no_write_of_its_own(start, clock, tmp_path):
    disk, first, second = Disk(), Gate(), Gate()
    model = ScriptedModel(["So far. ", first], [second])
    session = await start(model, store=disk, folder=tmp_path, checkpoints=True)
    await session.send("go")
    await first.reached()
    await session.diff()  # it waits for that checkpoint
    await session.rename("all is stored")
    disk.writes.clear()
    clock.rate = 0

    await session.steer("change of plan")
    await second.reached()
    clock.rate = 1
    kinds = [[json.loads(line)["type"] for line in write.splitlines()] for write in disk.writes]
    assert kinds == [["queued"], ["replied", "checkpointed", "delivered"]]


async def test_a_steer_ends_the_wait_for_a_retry(start):
    """T1"""
    model = ScriptedModel(ModelError("Busy.", "transient", retry_after=100))
    session = await start(model)
    events = session.events()
    await session.send("go")
    await next_event(events, Retrying)
    await session.steer("STEER")
    assert (await asyncio.wait_for(session.wait(), 10)).reason == "done"
    assert "STEER" in model.text(1)


async def test_a_steer_withdraws_an_approval_and_a_follow_up_does_not_touch_it(start):
    """T1, T5, A1"""

    async def ask(context):
        return "refused" if await context.approve() == "no" else None

    quick = instant()
    session = await start(ScriptedModel(call("quick")), quick, hooks=Hooks(before_call=ask))
    events = session.events()
    await session.send("go")
    await next_event(events, ApprovalAsked)

    await session.follow_up("y")
    await session.send("yes", source="system")
    await settle()
    assert session.view().approval
    await session.steer("y")
    await session.wait()

    assert (quick.runs, outcomes(session)) == (0, ["not_started"])


async def test_a_detached_call_runs_on_and_its_result_comes_later(start):
    """T2"""
    slow, later = held(output="PARTIAL", result="FINAL"), instant("later")
    model = ScriptedModel([call("slow"), call("later")])
    session = await start(model, slow, later)
    await session.send("go")
    await slow.gate.reached()

    await session.steer("meanwhile")
    await session.wait()

    assert outcomes(session) == ["detached", "not_started"]
    told = results(session)[0].text
    assert all(words in told for words in ("job 1", "PARTIAL", "earlier instructions"))
    assert "job_kill" not in told, "this agent has no such tool"
    slow.gate.open()
    await session.wait(jobs=True)
    assert model.text().endswith("has ended: ok]\nFINAL")
    assert (slow.runs, later.runs, slow.gate.cancelled) == (1, 0, False)


async def test_an_interrupt_call_is_cancelled(start):
    """T2"""
    wait = held("wait", output="KNOWN", on_steer="interrupt")
    session = await start(ScriptedModel(call("wait")), wait)
    await session.send("go")
    await wait.gate.reached()
    await session.steer("enough")
    await session.wait()

    (result,) = results(session)
    assert wait.gate.cancelled and result.outcome == "interrupted"
    assert result.text.startswith("TOOL_INTERRUPTED_BY_STEERING") and "KNOWN" in result.text


async def test_a_steer_waits_for_a_finish_call(start):
    """T2"""
    write = held("write", on_steer="finish")
    model = ScriptedModel(call("write"))
    session = await start(model, write)
    await session.send("go")
    await write.gate.reached()
    await session.steer("hurry")
    await settle()
    assert len(model.requests) == 1
    write.gate.open()
    await session.wait()
    assert outcomes(session) == ["ok"]


async def test_a_young_call_is_left_alone_and_keeps_its_result(start, clock):
    """T3"""
    clock.rate = 0
    slow = held()
    session = await start(ScriptedModel(call("slow")), slow, steering=Steering())
    await session.send("go")
    await slow.gate.reached()
    await session.steer("hurry")
    await pass_time(clock, 0.249)
    slow.gate.open()
    await session.wait()
    assert outcomes(session) == ["ok"]


async def test_a_young_call_is_moved_aside_when_it_comes_of_age(start, clock):
    """T3, T4"""
    clock.rate = 0
    slow = held()
    session = await start(ScriptedModel(call("slow")), slow, steering=Steering())
    await session.send("go")
    await slow.gate.reached()
    await session.steer("hurry")
    await pass_time(clock, 0.249)
    assert not session.jobs()
    await pass_time(clock, 0.002)
    assert outcomes(session) == ["detached"]


@pytest.mark.usefixtures("unhurried")
async def test_a_call_that_finishes_in_spite_of_cancellation_keeps_its_result(start):
    """T3, H2"""
    gate = Gate()

    async def commit() -> str:
        await swallow_cancellation(gate)
        return "committed"

    session = await start(ScriptedModel(call("commit")), commit, steering=Steering(min_elapsed_ms=0, interrupt="*"))
    await session.send("go")
    await gate.reached()
    await session.steer("hurry")
    await settle()
    assert gate.cancelled
    gate.open()
    await session.wait()
    assert [(result.outcome, result.text) for result in results(session)] == [("ok", "committed")]


@pytest.mark.parametrize(
    ("settings", "outcome"),
    [
        ({}, "detached"),
        ({"exclude": ("slow",)}, "ok"),
        ({"exclude": ("other",)}, "detached"),
        ({"interrupt": ("slow",)}, "interrupted"),
        ({"interrupt": "*"}, "interrupted"),
        ({"interrupt": ("*",), "exclude": ("slow",)}, "ok"),
        ({"sources": ("job-finished",)}, "ok"),
    ],
)
async def test_steering_settings(start, settings, outcome):
    """T4"""
    slow = held()
    session = await start(ScriptedModel(call("slow")), slow, steering=Steering(min_elapsed_ms=0, **settings))
    await session.send("go")
    await slow.gate.reached()
    await session.steer("hurry")
    await settle()
    slow.gate.open()
    await session.wait(jobs=True)
    assert outcomes(session) == [outcome]


async def test_the_view_says_what_enter_sends(start):
    """T4"""
    assert (await start(ScriptedModel())).view().steer_when == "now"
    assert (await start(ScriptedModel(), steering=Steering(when="step"))).view().steer_when == "step"


@pytest.mark.parametrize(("sources", "outcome"), [(Steering().sources, "ok"), (("system",), "interrupted")])
async def test_system_messages_interrupt_only_if_listed(start, sources, outcome):
    """T4, T5"""
    wait = held("wait", on_steer="interrupt")
    session = await start(ScriptedModel(call("wait")), wait, steering=Steering(min_elapsed_ms=0, sources=sources))
    await session.send("go")
    await wait.gate.reached()
    await session.send("from the host", source="system")
    await settle()
    wait.gate.open()
    await session.wait()
    assert outcomes(session) == [outcome]


async def test_two_sessions_do_not_touch_each_other(start):
    """T5"""
    waits = [held("wait", on_steer="interrupt") for _ in range(2)]
    model = ScriptedModel(call("wait"), call("wait"))
    sessions = [await start(model, wait) for wait in waits]
    for session, wait in zip(sessions, waits, strict=True):
        await session.send("go")
        await wait.gate.reached()

    await sessions[0].steer("only this one")
    await sessions[0].wait()
    await sessions[0].close()

    assert [wait.gate.cancelled for wait in waits] == [True, False]


async def test_background_moves_the_running_call_and_the_next_one_runs(start):
    slow, later = held(), instant("later")
    session = await start(ScriptedModel([call("slow"), call("later")]), slow, later)
    await session.send("go")
    await slow.gate.reached()
    assert [job.kind for job in await session.background()] == ["background"]
    await session.wait()
    assert outcomes(session) == ["detached", "ok"]
    assert await session.kill(1) and slow.gate.cancelled
    assert not await session.kill(1)


async def test_pause_lets_the_step_finish_and_holds(start):
    """T6"""
    slow = held()
    model = ScriptedModel(call("slow"))
    session = await start(model, slow)
    assert not await session.pause()
    events = session.events()
    await session.send("go")
    await slow.gate.reached()

    assert await session.pause()
    assert session.view().status == "pausing"
    slow.gate.open()
    await next_event(events, StatusChanged, lambda event: event.what == "paused")
    await session.steer("while paused")
    await settle()
    assert (outcomes(session), len(model.requests)) == (["ok"], 1)

    assert await session.resume()
    assert (await session.wait()).reason == "done"
    assert "while paused" in model.text()
    assert not await session.resume()


async def test_a_pause_during_the_last_reply_holds_the_follow_up(start):
    """T6"""
    gate = Gate()
    model = ScriptedModel(["answer", gate])
    session = await start(model)
    await session.send("go")
    await gate.reached()
    await session.follow_up("next")
    await session.pause()
    gate.open()
    await until(session, lambda: session.view().status == "paused")
    assert len(model.requests) == 1
    await session.resume()
    await session.wait()
    assert len(model.requests) == 2


@pytest.mark.parametrize("ending", ["stop", "error", "limit", "crash"])
async def test_resume_goes_on_with_no_new_prompt(start, store, ending):
    """T6"""
    gate = Gate()
    second = ModelError("Broken.") if ending == "error" else ["Half", gate]
    model = ScriptedModel(call("quick"), *([] if ending == "limit" else [second]), "the rest")
    session = await start(model, instant(), limits=Limits(max_steps=1 if ending == "limit" else 9))
    await session.send("go")
    if ending in ("stop", "crash"):
        await gate.reached()
    if ending == "crash":
        session = await start(model, instant(), id=session.id, store=crashed(store, session.id))
    elif ending == "stop":
        await session.stop()
    await session.wait()

    assert session.view().can_resume
    assert await session.resume()

    assert (await session.wait()).text == "the rest"
    assert [message.text for message in session.messages()] == ["go"]
