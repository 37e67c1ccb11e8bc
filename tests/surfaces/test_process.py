import asyncio
import gc

from midturn.base.pace import Traffic
from midturn.surfaces import process
from support.sessions import settle


async def test_garbage_is_collected_once_a_rush_is_over_and_not_in_it(clock):
    clock.rate = 0
    collected = asyncio.Event()

    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            collected.set()

    collecting = asyncio.create_task(process.collect_only_when_free())
    await settle()
    clock.advance(process.COLLECT_SECONDS)
    Traffic.here().note_rush()
    for _ in range(2 * gc.get_threshold()[0]):
        Cycle()
    await settle()
    assert not collected.is_set()

    clock.rate = 1
    await collected.wait()
    collecting.cancel()
    await asyncio.wait([collecting])
    assert gc.isenabled()
