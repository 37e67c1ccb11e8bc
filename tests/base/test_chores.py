import asyncio
import threading

from midturn.base import chores
from midturn.base.chores import Chore


async def test_chores_that_are_due_together_share_a_thread_and_fail_alone(clock):
    clock.rate = 0
    threads, outcomes = [], asyncio.Queue()

    def work():
        threads.append(threading.get_ident())

    def fail():
        raise OSError("full")

    for each in (work, fail, None, work):
        chores.do_within(5, Chore(lambda each=each: each, outcomes.put_nowait))
    clock.advance(5)
    assert [type(await outcomes.get()) for _ in range(4)] == [type(None), OSError, type(None), type(None)]
    assert threads == [threads[0]] * 2 and threads[0] != threading.get_ident()


def test_a_chore_that_is_not_yet_due_goes_with_its_loop():
    async def leave_one():
        chores.do_within(500, Chore(lambda: None, lambda _: None))
        return [key for key in chores._beats if key[0] == id(asyncio.get_running_loop())]

    [key] = asyncio.run(leave_one())
    assert key not in chores._beats
