"""How events are gathered into writes."""

import asyncio
import json

from midturn.base.errors import NotFound
from midturn.base.pace import Traffic
from midturn.core.types.events import TextDelta, Warned
from midturn.surfaces.web import stream
from support.sessions import settle


def texts(batch):
    return [json.loads(line[6:])["text"] for line in batch.splitlines() if line.startswith(b"data: ")]


async def respond(events, send):
    await stream.event_stream(events)({"type": "http", "method": "GET"}, asyncio.Event().wait, send)


async def test_events_that_are_ready_share_a_write_and_the_last_ones_outlast_the_session():
    more = asyncio.Event()
    writes = []

    async def events():
        yield Warned(text="a")
        yield TextDelta(text="b")
        await more.wait()
        yield Warned(text="c")
        raise NotFound("It was deleted.")

    async def send(message):
        if body := message.get("body"):
            writes.append(texts(body))
            more.set()

    await respond(events(), send)
    assert writes == [["a", "b"], ["c"]]


async def test_little_is_gathered_for_a_reader_that_lags():
    sent = [f"{number:1000}" for number in range(500)]
    writes = []

    async def events():
        for text in sent:
            yield TextDelta(text=text)

    async def send(message):
        writes.append(message.get("body", b""))

    await respond(events(), send)
    assert max(map(len, writes)) < stream.BATCH_BYTES + 2000
    assert [text for body in writes for text in texts(body)] == sent


async def test_a_lone_piece_of_a_reply_never_overtakes_what_waits_to_be_written(clock):
    written = asyncio.Queue()
    may_write = asyncio.Event()
    given = asyncio.Queue()

    async def events():
        while event := await given.get():
            yield event
            given.task_done()

    async def send(message):
        if body := message.get("body"):
            if b"slow" in body:
                written.put_nowait("held")
                await may_write.wait()
            written.put_nowait(texts(body))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(respond(events(), send))
        given.put_nowait(Warned(text="slow"))
        assert await written.get() == "held"
        clock.advance(1)
        given.put_nowait(TextDelta(text="behind"))
        await given.join()
        may_write.set()
        assert [await written.get(), await written.get()] == [["slow"], ["behind"]]
        clock.advance(1)
        given.put_nowait(TextDelta(text="alone"))
        assert await written.get() == ["alone"]
        given.put_nowait(None)


async def test_in_a_rush_a_viewer_waits(clock):
    clock.rate = 0
    writes = []

    async def events():
        for text in "abc":
            yield TextDelta(text=text)

    async def send(message):
        if body := message.get("body"):
            writes.append(texts(body))

    Traffic.here().note_rush()
    responding = asyncio.create_task(respond(events(), send))
    await settle()
    assert not writes
    clock.rate = 1
    await responding
    assert [text for write in writes for text in write] == ["a", "b", "c"]
