"""Every action at every scheduling point, or in the short run at every third."""

import asyncio
import contextlib
import dataclasses
import os
import re

import pytest
from proof.kills import working_in
from proof.turns import TURNS, agent_for, sampled, with_a_point_for_each_event

from midturn import Agent, Steering
from midturn.coding.tools.jobs import job_input
from midturn.coding.tools.processes.supervisor import Supervisor
from midturn.coding.tools.shell import bash_tool
from midturn.events import CallEnded, JobEnded, OutputDelta
from midturn.testing import ScriptedModel, call, sweep
from support.model_server import WIRES, ModelServer

ACTIONS = ["steer", "follow_up", "stop", "question", "close", "hand_over"]


@pytest.fixture
def stride(long):
    return 1 if long else 3


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("wire", "turn", "action"), sampled(WIRES, TURNS, ACTIONS))
async def test_every_cut_point(wire, turn, action, monkeypatch, stride):
    """S1, M2, H1, H2, O1, N3: the server also fails the test if a request breaks its wire's rules."""
    with_a_point_for_each_event(monkeypatch)
    script, task = TURNS[turn]
    with ModelServer(script) as server:
        runs = await sweep(lambda: agent_for(server, wire), task, actions=[action], stride=stride)
    print(runs, "runs")
    assert runs * stride > 50


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "action", ["stop", *(pytest.param(each, marks=pytest.mark.long) for each in ("steer", "close"))]
)
@pytest.mark.usefixtures("unhurried")
async def test_every_cut_point_of_a_real_command(action, tmp_path, stride):
    """S3, H2"""

    def make_agent():
        supervisor, model = Supervisor(), ScriptedModel(call("bash", command="echo begun; (setsid sleep 30 &)"))
        agent = Agent(model, tools=[bash_tool(supervisor)], steering=Steering(min_elapsed_ms=0), folder=tmp_path)
        agent._setup = dataclasses.replace(agent._setup, resources=[supervisor.attach])
        return agent

    assert await sweep(make_agent, "go", actions=[action], stride=stride) * stride > 15
    assert not list(working_in(tmp_path))  # one that has escaped is no longer a child, so the sweep does not count it


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "action", ["stop", *(pytest.param(each, marks=pytest.mark.long) for each in ("steer", "close", "hand_over"))]
)
@pytest.mark.usefixtures("unhurried")
async def test_every_cut_point_of_a_command_with_a_terminal(action, tmp_path, long):
    """P1, S3: what a viewer was shown is in the journal."""
    line = "echo be${x}gun; (setsid sleep 30 &); read word; echo got $word; read"

    def make_agent():
        supervisor = Supervisor()
        model = ScriptedModel(call("bash", command=line, tty=True), call("job_input", job_id=1, text="it\n"))
        tools = [bash_tool(supervisor), job_input]
        agent = Agent(model, tools=tools, steering=Steering(min_elapsed_ms=0), folder=tmp_path)
        agent._setup = dataclasses.replace(agent._setup, resources=[supervisor.attach])
        return agent

    async def drive(session):
        events = session.events()
        await session.send("go")
        await session.wait(jobs=True)
        await session.close() if session.closed else await session.stop()
        stored = "".join(str(each) for each in session.transcript() if isinstance(each, CallEnded | JobEnded))
        last = session.view().seq
        shown = ""
        async for event in events:
            shown += event.text if isinstance(event, OutputDelta) else ""
            if event.seq >= last:
                break
        assert all(text in stored for text in ("begun", "got it") if text in shown)

    stride = 1 if long else 7
    assert await sweep(make_agent, drive, actions=[action], stride=stride) * stride > 30
    assert not list(working_in(tmp_path))


async def test_the_sweep_names_the_point_at_which_an_action_of_yours_fails():
    async def expect_no_message(session):
        assert not session.messages()

    with pytest.raises(AssertionError) as failure:
        await sweep(lambda: Agent(ScriptedModel()), "go", actions=[expect_no_message])
    assert re.fullmatch(r"With expect_no_message at point \d+\.", failure.value.__notes__[0])
    for wrong, words in (({"actions": ["stopp"]}, "not 'stopp'"), ({"stride": 0}, "not 0")):
        with pytest.raises(ValueError, match=words):
            await sweep(lambda: Agent(ScriptedModel()), "go", **wrong)


async def test_the_sweep_finds_what_a_careless_tool_leaves(clock):
    clock.autojump = True
    kept, released = [], asyncio.Event()

    async def leaky():
        kept.append(os.open(os.devnull, os.O_RDONLY))
        await asyncio.sleep(0)
        os.close(kept.pop())

    async def deaf():
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            while True:
                clock.advance(0.1)  # it is cancelled over and over, so the loop is never idle enough to jump
                with contextlib.suppress(asyncio.CancelledError):
                    return await released.wait()

    for careless, words in ((leaky, "1 more files are left"), (deaf, "deaf did not end when it was cancelled")):
        with pytest.raises(AssertionError, match=rf"With a stop at point \d+: {words}"):
            await sweep(lambda: Agent(ScriptedModel(call(careless.__name__)), tools=[careless]), "go")  # noqa: B023
    released.set()
    os.close(kept.pop())
