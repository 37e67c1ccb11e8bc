"""The order in which commands begin when many come at once."""

import asyncio
import random

import pytest

from midturn import Agent, MemoryStore
from midturn.base.pace import Traffic
from midturn.protocol.commands import Stop
from midturn.protocol.dispatcher import Dispatcher
from midturn.protocol.handlers import HANDLERS
from midturn.protocol.queueing import SESSIONS_PER_TURN, Line
from midturn.testing import Gate, ScriptedModel

CROWD = 10 * SESSIONS_PER_TURN


class Commands:
    def __init__(self):
        self.line = Line()
        self.begun = []

    def give(self, session, label=None, *, urgent=False):
        async def run():
            await self.line.wait(str(session), urgent=urgent)
            self.begun.append(session if label is None else label)

        return asyncio.create_task(run())


async def test_a_few_commands_wait_for_nothing_and_a_short_line_is_no_rush():
    commands = Commands()
    for _ in range(5):
        tasks = [commands.give(session) for session in range(SESSIONS_PER_TURN)]
        await asyncio.sleep(0)
        assert all(task.done() for task in tasks)
        await asyncio.sleep(0)
    for task in [commands.give(session) for session in range(3 * SESSIONS_PER_TURN)]:
        await task
        assert not Traffic.here().has_rush


async def test_a_crowd_begins_in_order_and_a_few_in_each_turn():
    commands = Commands()
    everyone = asyncio.gather(*map(commands.give, range(CROWD)))
    had_rush = False
    while not everyone.done():
        had_rush = had_rush or Traffic.here().has_rush
        before = len(commands.begun)
        await asyncio.sleep(0)
        assert len(commands.begun) - before <= SESSIONS_PER_TURN
    assert commands.begun == list(range(CROWD)) and had_rush


async def test_a_stop_passes_other_sessions_and_takes_its_own_message_along():
    commands = Commands()
    crowd = [commands.give(session) for session in range(CROWD)]
    await commands.give(CROWD - 1, "stop", urgent=True)
    assert commands.begun.index(CROWD - 1) < commands.begun.index("stop") < CROWD / 2
    await asyncio.gather(*crowd)


@pytest.mark.parametrize("seed", range(20))
async def test_one_sessions_commands_keep_their_order_whoever_leaves_the_line(seed):
    dice = random.Random(seed)
    commands = Commands()
    tasks = []
    for number in range(400):
        session = dice.randrange(30)
        tasks.append(commands.give(session, (session, number), urgent=dice.random() < 0.2))
        if dice.random() < 0.1:
            dice.choice(tasks).cancel()
        if dice.random() < 0.05:
            await asyncio.sleep(0)
    await asyncio.wait(tasks)
    assert sorted(commands.begun, key=lambda each: each[0]) == sorted(commands.begun)
    assert len(commands.begun) == sum(not task.cancelled() for task in tasks)


def busy_pool(store):
    return Agent(ScriptedModel(*(Gate() for _ in range(CROWD))), store=store).pool(drain_seconds=0)


@pytest.mark.parametrize("ending", ["stop", "close", "stop by another route"])
async def test_in_a_crowd_what_follows_a_message_still_ends_its_turn(ending):
    """S2"""
    async with busy_pool(MemoryStore()) as pool:
        sessions = [await pool.session() for _ in range(CROWD)]
        last = sessions[-1]
        other_route = Dispatcher(pool._node.local(last.id).session, HANDLERS)
        end = other_route.execute(Stop()) if "route" in ending else getattr(last, ending)()
        await asyncio.gather(*(session.send("go") for session in sessions), end)
        assert (await last.view()).status == "idle"
        assert (await sessions[-2].view()).status == "working"


async def test_a_pool_that_is_left_takes_the_messages_that_stand_in_line():
    store = MemoryStore()
    async with busy_pool(store) as pool:
        sessions = [await pool.session() for _ in range(CROWD)]
        sending = asyncio.gather(*(session.send("precious") for session in sessions))
        await asyncio.sleep(0)
    await sending
    assert all(b"precious" in store.read(session.id) for session in sessions)
