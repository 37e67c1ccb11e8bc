import asyncio
import gc
import weakref

import pytest

from midturn.base import pace
from midturn.base.pace import Traffic


@pytest.fixture
def turns(clock):
    """Let the loop turn until `done`, each turn taking that long. Returns the seconds that have passed."""
    clock.rate = 0

    async def run(seconds, done):
        began = clock.now()
        for _ in range(5000):
            if done():
                return clock.now() - began
            clock.advance(seconds)
            await asyncio.sleep(0)
        raise AssertionError("it never came about")

    return run


def waiting(seconds=0, count=1):
    gone = []
    for number in range(count):
        Traffic.here().call_after_giving_way(seconds, lambda number=number: gone.append(number))
    return gone


async def test_a_free_loop_costs_only_the_rest_that_was_asked_for(turns):
    gone = waiting()
    assert await turns(0, lambda: gone) == 0
    gone = waiting(0.3)
    assert await turns(0.001, lambda: gone) == pytest.approx(0.3, abs=0.003)


async def test_it_rests_until_the_loop_is_free(turns, clock):
    gone, until = waiting(), clock.now() + 0.5
    await turns(0.02, lambda: clock.now() > until)
    assert not gone
    assert await turns(0.001, lambda: gone) < 0.02


async def test_a_loop_that_is_never_free_starves_nobody(turns):
    gone = waiting(count=100)
    assert pace.LONGEST_WAIT <= await turns(0.02, lambda: len(gone) == 100) <= pace.LONGEST_WAIT + 0.15


async def test_those_that_gave_way_go_on_in_order_and_a_few_at_a_time(turns):
    Traffic.here().note_rush()
    gone = waiting(count=100)
    await turns(0.001, lambda: gone)
    assert len(gone) == pace.LET_GO_AT_ONCE
    await turns(0, lambda: len(gone) == 100)
    assert gone == list(range(100))


async def test_a_rush_lasts_while_turns_are_long_and_outlasts_a_lull(turns, clock):
    traffic = Traffic.here()
    traffic.note_rush()
    for seconds, lasting in ((0.02, 0.3), (0.001, pace.RUSH_SECONDS / 2), (0.02, 0.3)):
        until = clock.now() + lasting
        await turns(seconds, lambda until=until: clock.now() > until)
        assert traffic.has_rush
    assert await turns(0.001, lambda: not traffic.has_rush) < 2 * pace.RUSH_SECONDS


async def test_a_long_turn_alone_is_no_rush(turns):
    gone = waiting()
    await turns(0.1, lambda: gone or Traffic.here().has_rush)
    assert gone


async def test_an_endless_crowd_leaves_half_of_the_time_to_others(turns, clock):
    traffic, until, rushes = Traffic.here(), clock.now() + 4 * pace.LONGEST_WAIT, []

    def crowd():
        traffic.note_rush()
        rushes.append(traffic.has_rush)
        return clock.now() > until

    await turns(0.002, crowd)
    assert sum(rushes) / len(rushes) == pytest.approx(0.5, abs=0.02)


def test_a_loop_that_closes_on_a_waiter_is_not_kept():
    async def leave_one():
        Traffic.here().note_rush()
        waiter = asyncio.create_task(Traffic.here().give_way())
        await asyncio.sleep(0)
        return weakref.ref(waiter.get_loop())

    loop = asyncio.run(leave_one())
    gc.collect()
    gc.collect()  # the table lets go of the loop only once its `Traffic` has been collected
    assert loop() is None
