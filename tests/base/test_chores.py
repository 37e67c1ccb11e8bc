import asyncio
import threading

from midturn.base import chores, threads
from midturn.base.chores import Chore


async def test_chores_that_are_due_together_share_a_thread_and_fail_alone(clock):
    clock.rate = 0
    idents, outcomes = [], asyncio.Queue()

    def work():
        idents.append(threading.get_ident())

    def fail():
        raise OSError("full")

    for each in (work, fail, None, work):
        chores.do_within(5, Chore(lambda each=each: each, outcomes.put_nowait))
    clock.advance(5)
    assert [type(await outcomes.get()) for _ in range(4)] == [type(None), OSError, type(None), type(None)]
    assert idents == [idents[0]] * 2 and idents[0] != threading.get_ident()


def test_a_chore_that_is_not_yet_due_goes_with_its_loop():
    async def leave_one():
        chores.do_within(500, Chore(lambda: None, lambda _: None))
        return [key for key in chores._beats if key[0] is asyncio.get_running_loop()]

    [key] = asyncio.run(leave_one())
    assert key not in chores._beats


async def test_chores_hear_that_there_is_no_thread_for_them(clock, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    outcomes = asyncio.Queue()
    monkeypatch.setattr(threads.workers, "submit", refuse)
    chores.do_within(5, Chore(lambda: list, outcomes.put_nowait))
    clock.advance(5)
    assert isinstance(await outcomes.get(), RuntimeError)
    assert not threads.is_awaited_on(asyncio.get_running_loop())
