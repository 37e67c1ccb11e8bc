import asyncio
import threading

from midturn.base.threads import in_thread, workers


def busy_threads():
    return threading.active_count() - workers.idle


async def until_busy(count):
    async with asyncio.timeout(30):
        while busy_threads() > count:
            await asyncio.sleep(0)


async def run_a_crowd():
    crowd = threading.Barrier(50)
    async with asyncio.timeout(30):
        return await asyncio.gather(*(in_thread(crowd.wait) for _ in range(50)))


async def test_work_that_blocks_holds_up_no_other_and_every_thread_comes_free():
    before = busy_threads()
    assert sorted(await run_a_crowd()) == list(range(50))
    await until_busy(before)
    assert await in_thread(threading.current_thread) in threading.enumerate()


async def test_a_trickle_of_work_does_not_keep_a_crowds_threads_from_ending():
    before = busy_threads()
    await run_a_crowd()
    used = set()
    for _ in range(50):
        await until_busy(before)
        used.add(await in_thread(threading.current_thread))
    assert len(used) < 10
