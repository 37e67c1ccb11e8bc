"""A journal of format 1 opens whole in every release. `format-1.jsonl` is never edited."""

import json
from pathlib import Path

import msgspec

from midturn import Agent, MemoryStore, Step
from midturn.core.journal import codec
from midturn.testing import ScriptedModel
from support.sessions import outcomes

JOURNAL = Path(__file__).with_name("format-1.jsonl").read_bytes()


def holds(new, old):
    """Whether `new` has all that `old` has. Later releases may add fields."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    return all(map(holds, new, old)) and len(new) == len(old) if isinstance(old, list) else new == old


def test_every_field_of_every_kind_of_record_is_read():
    records, damaged = codec.decode(JOURNAL)
    assert not damaged and len({type(record) for record in records}) == 25
    assert holds(json.loads(msgspec.json.encode(records)), [json.loads(line) for line in JOURNAL.splitlines()])


async def test_it_folds_to_the_same_session():
    store, model = MemoryStore(), ScriptedModel()
    store.journals["old"] = bytearray(JOURNAL)
    async with Agent(model, store=store).session("old") as session:
        assert [message.text for message in session.messages()] == [
            *["The first task.", "The second task.", "A steer."],
            *["Later, edited.", "To be undone.", "The last task."],
        ]
        assert [(message.text, message.parked) for message in session.pending()] == [("Still pending.", True)]
        assert outcomes(session) == ["ok", "detached", "unknown"]
        assert [(job.title, job.outcome) for job in session.jobs()] == [("", "interrupted")]
        assert [question.answer for question in session.questions()] == ["A side answer."]
        assert (session.view().usage.tokens, session.view().usage.cost) == (220, 0.02)
        assert next(entry for entry in session.history() if isinstance(entry, Step)).parts[0].data

        await session.resume()
        assert (await session.wait()).reason == "done"
    assert model.requests[0].system == "Be brief."
    assert all(text in model.text() for text in ("A hook's context.", "A summary.", "wrote 文件", "Half a reply"))


async def test_its_history_is_word_for_word_what_its_own_release_sent():
    """H4"""
    store = MemoryStore()
    store.journals["old"] = bytearray(JOURNAL)
    sent = json.loads(Path(__file__).with_name("format-1-history.json").read_text())
    async with Agent(ScriptedModel(), store=store).session("old") as session:
        assert holds(json.loads(msgspec.json.encode(session.history())), sent)
