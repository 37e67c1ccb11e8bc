import asyncio
import threading

from midturn.base.threads import in_thread, workers


async def test_work_that_blocks_holds_up_no_other_and_every_thread_comes_free():
    crowd, busy_before = threading.Barrier(50), threading.active_count() - workers.idle
    async with asyncio.timeout(30):
        assert sorted(await asyncio.gather(*(in_thread(crowd.wait) for _ in range(50)))) == list(range(50))
        while threading.active_count() - workers.idle > busy_before:
            await asyncio.sleep(0)
    assert await in_thread(threading.current_thread) in threading.enumerate()
