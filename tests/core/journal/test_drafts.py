"""The text of a streaming reply, kept beside the journal for the owner that comes after a crash."""

import asyncio
import shutil
import threading

import pytest

from midturn import Agent, Conflict, FileStore, Model
from midturn.core.journal.drafts import SAVE_SECONDS
from midturn.core.types.messages import text_in
from midturn.events import Replied
from midturn.testing import Gate, ScriptedModel
from support import replies
from support.processes import PATIENCE, Program
from support.sessions import pass_time, records


def wait_until_saved(draft, text):
    pause = threading.Event()
    for _ in range(PATIENCE * 100):
        if draft.is_file() and f'{text}"\n'.encode() in draft.read_bytes():
            return
        pause.wait(0.01)
    raise AssertionError(f"{text!r} was never saved")


class Crash:
    """The files of the session "s", and copies of them as a crash would leave them."""

    def __init__(self, folder):
        self.store = FileStore(folder / "live")
        self.draft = self.store.folder / "s.draft"
        self.left = FileStore(folder / "left")
        self.left_draft = self.left.folder / "s.draft"

    async def saved(self, text):
        await asyncio.to_thread(wait_until_saved, self.draft, text)

    def now(self):
        shutil.copytree(
            self.store.folder, self.left.folder, ignore=shutil.ignore_patterns("*.sock"), dirs_exist_ok=True
        )

    async def replies_on_reopening(self):
        async with Agent(ScriptedModel(), store=self.left).session("s") as session:
            return [(text_in(reply.parts), reply.cut) for reply in records(session, Replied)]


@pytest.fixture
def crash(tmp_path):
    return Crash(tmp_path)


@pytest.fixture
async def halfway(crash):
    """A session whose reply has been saved in two pieces, and is held at `.gate`. `crash` has its files."""
    first, second = Gate(), Gate()
    model = ScriptedModel(["één ", first, "twee ", second, "drie"])
    async with Agent(model, store=crash.store).session("s", create=True) as session:
        await session.send("count")
        await crash.saved("één ")
        first.open()
        await crash.saved("twee ")
        crash.now()
        session.gate = second
        yield session


def test_kill_9_keeps_the_reply_that_was_streaming(server, home, tmp_path):
    """O3"""
    first = replies.Gate()
    server.script = [["HALF-", first, "SAID", replies.Gate(), "never"]]
    with Program("--json", env=server.env(home=home), cwd=tmp_path) as program:
        id = program.event("snapshot")["view"]["id"]
        draft = home / f"sessions/{id}.draft"
        program.write({"type": "send", "text": "speak"})
        wait_until_saved(draft, "HALF-")
        first.open()
        wait_until_saved(draft, "SAID")
    assert (program.popen.returncode, draft.stat().st_mode & 0o777) == (-9, 0o600)

    for _ in range(2):
        with Program("--json", "-c", id, env=server.env(home=home), cwd=tmp_path) as program:
            program.write({"type": "send", "text": "carry on"})
            assert program.wait() == 0
        assert (server.requests[-1].count("HALF-SAID"), server.requests[-1].count("HALF-")) == (1, 1)
        assert not draft.exists()


async def test_a_draft_cut_at_any_byte_gives_its_whole_lines(crash, halfway):
    """O3"""
    data = crash.draft.read_bytes()
    for size in range(len(data) + 1):
        crash.now()
        crash.left_draft.write_bytes(data[:size])
        text = "".join(["één ", "twee "][: max(data[: size + 1].count(b"\n") - 1, 0)])
        assert await crash.replies_on_reopening() == ([(text, "error")] if text else [])


async def test_a_second_crash_does_not_add_the_reply_again(crash, halfway):
    """O3"""
    await crash.replies_on_reopening()
    shutil.copy(crash.draft, crash.left_draft)
    assert await crash.replies_on_reopening() == [("één twee ", "error")]


@pytest.mark.parametrize("damaged", [False, True])
async def test_the_draft_of_a_reply_that_has_ended_is_ignored(crash, halfway, damaged):
    """O3"""
    halfway.gate.open()
    await halfway.wait()
    crash.now()
    if damaged:
        journal = crash.left.journal("s")
        journal.write_bytes(journal.read_bytes().replace(b'"replied"', b"\0"))
    assert await crash.replies_on_reopening() == ([] if damaged else [("één twee drie", None)])


async def test_the_draft_of_a_message_that_was_never_stored_is_ignored(crash, halfway):
    journal = crash.left.journal("s")
    journal.write_bytes(journal.read_bytes().partition(b'{"type":"delivered"')[0])
    assert await crash.replies_on_reopening() == []


async def test_a_refused_opening_leaves_the_draft_and_deleting_does_not(crash, halfway):
    with pytest.raises(Conflict):
        async with Agent(ScriptedModel(), store=crash.left).session("s", metadata={"tenant": "another"}):
            pass
    assert crash.left_draft.exists()
    crash.left.delete("s")
    assert not list(crash.left.folder.iterdir())


async def test_text_that_turns_out_to_be_thinking_is_not_kept(crash):
    class Rethinking(Model):
        name = "rethinking"

        async def stream(self, request, draft):
            draft.write("a thought")
            await crash.saved("a thought")
            draft.rethink("a thought", {}, "the ")
            draft.write("answer")
            await Gate().hold()

    async with Agent(Rethinking(), store=crash.store).session("s", create=True) as session:
        await session.send("think")
        await crash.saved("answer")
        crash.now()
    assert await crash.replies_on_reopening() == [("the answer", "error")]


async def test_a_draft_that_is_lost_is_written_anew(crash):
    gate = Gate()
    model = ScriptedModel(["one ", gate, "two ", Gate()])
    async with Agent(model, store=crash.store).session("s", create=True) as session:
        await session.send("count")
        await crash.saved("one ")
        crash.draft.unlink()
        gate.open()
        await crash.saved("one two ")
        crash.now()
    assert await crash.replies_on_reopening() == [("one two ", "error")]


async def test_a_draft_that_cannot_be_written_or_read_does_no_harm(crash, clock):
    crash.draft.mkdir(parents=True)
    gate = Gate()
    async with Agent(ScriptedModel(["one ", gate, "two"]), store=crash.store).session("s", create=True) as session:
        await session.send("count")
        await gate.reached()
        await pass_time(clock, SAVE_SECONDS)
        gate.open()
        assert (await session.wait()).text == "one two"
    crash.now()
    assert await crash.replies_on_reopening() == [("one two", None)]


async def test_a_short_reply_writes_nothing(crash, clock):
    clock.rate = 0
    clock.autojump = True
    async with Agent(ScriptedModel("short"), store=crash.store).session("s", create=True) as session:
        await session.run("speak")
        await asyncio.sleep(SAVE_SECONDS * 4)
        assert not crash.draft.exists()


async def test_the_reply_after_a_steer_is_saved_as_soon_as_any_other(crash, clock):
    """O3"""
    first, second = Gate(), Gate()
    model = ScriptedModel(["cut ", first], ["anew ", second])
    async with Agent(model, store=crash.store).session("s", create=True) as session:
        await session.rename("all is stored")
        clock.rate = 0
        await session.send("go")
        await first.reached()
        await session.steer("otherwise")
        await second.reached()
        clock.advance(SAVE_SECONDS)
        await crash.saved("anew ")
        clock.rate = 1
