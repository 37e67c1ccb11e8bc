"""However the bytes of a stream are split or damaged."""

import asyncio
import functools
import json
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from midturn.base.errors import ModelError
from midturn.core.types.messages import Call, Prompt, Text, Thinking
from midturn.core.types.model import Draft
from support.model_requests import ask, request, step_of
from support.model_server import End, ModelServer, Raw, Reply, Tokens
from support.wire_writers import WRITERS

TEXT = "Größe \u2028日本語 🙂\r\n\x85data: [DONE]"
quick = settings(
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 99) | st.sampled_from(["", "x", "error", "message", "{"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "id"]), inner),
    max_leaves=3,
)


@functools.cache
def whole_events(wire):
    out = WRITERS[wire]({"model": "m", "messages": [], "stream_options": {"include_usage": True}})
    events = [*out.start(), *out.add("thinking", "hm"), *out.add("text", TEXT)]
    for id in "ab":
        events += [*out.open("call", id, "bash"), *out.add("call", '{"command":'), *out.add("call", ' "é"}')]
    return [*events, *out.close(), *out.finish("done", Tokens())]


@pytest.fixture
def play(wire):
    """Serves pieces of a body, each as a chunk of its own, and gives the finish or the error, and the draft."""

    async def hold():
        model.acquire()

    async def attempt(pieces):
        server.script.append(Reply(*map(Raw, pieces), End()))
        draft = Draft()
        try:
            outcome = await model.stream(request(), draft)
        except ModelError as error:
            outcome = error
        # What was kept must be valid to send. The server did not sign it, so it goes as after a break.
        await ask(model, [Prompt("hello"), step_of(model, draft), Prompt("go on")], signed_from=2)
        assert not server.problems
        return outcome, draft

    with ModelServer() as server, asyncio.Runner() as runner:
        model = server.model(wire)
        runner.run(hold())
        yield lambda pieces: runner.run(attempt(pieces))
        runner.run(model.release())


@quick
@given(data=st.data(), newline=st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_any_split_of_the_bytes_gives_the_same_reply(wire, play, data, newline):
    body = b"".join(whole_events(wire)).replace(b"\n", newline)
    inside_characters = [index for index, byte in enumerate(body) if byte >= 0x80 or byte in b"\r\n"]
    cuts = data.draw(st.sets(st.integers(0, len(body)) | st.sampled_from(inside_characters), max_size=40))
    finish, draft = play([body[start:end] for start, end in pairwise([0, *sorted(cuts), len(body)])])
    _, whole = play(whole_events(wire))
    assert (finish, draft.parts(), draft.usage) == ("done", whole.parts(), whole.usage)
    assert [type(part) for part in draft.parts()] == [Thinking, Text, Call, Call]
    assert draft.parts()[1].text == TEXT


@quick
@given(data=st.data())
def test_a_stream_that_stops_anywhere_is_transient_and_keeps_no_broken_call(wire, play, data):
    """H1"""
    body = b"".join(whole_events(wire)[: -3 if wire == "chat" else -1])
    error, draft = play([body[: data.draw(st.integers(0, len(body)))]])
    assert error.kind == "transient"
    assert all(part.arguments == '{"command": "é"}' for part in draft.parts() if isinstance(part, Call))


@quick
@given(data=st.data(), junk=st.binary(max_size=8), lost=st.integers(0, 400))
def test_damaged_bytes_give_a_reply_or_a_clean_error(wire, play, data, junk, lost):
    body = b"".join(whole_events(wire))
    at = data.draw(st.integers(0, len(body)))
    outcome, _ = play([body[:at], junk, body[at + lost :]])
    assert outcome == "done" or isinstance(outcome, ModelError)


@quick
@given(data=st.data())
def test_events_of_the_wrong_shape_or_order_give_a_reply_or_a_clean_error(wire, play, data):
    def damaged(value):
        if not value or not isinstance(value, dict | list) or data.draw(st.integers(0, 4)) == 4:
            return data.draw(json_values)
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = damaged(value[key])
        return value

    events = list(whole_events(wire))
    places = st.integers(0, len(events) - 2)
    at = data.draw(places)
    events[at] = b"data: %b\n\n" % json.dumps(damaged(json.loads(events[at].partition(b"data: ")[2]))).encode()
    events.insert(data.draw(places), events.pop(data.draw(places)))
    outcome, _ = play(events)
    assert outcome in ("done", "length") or isinstance(outcome, ModelError)
