"""What all three wires do alike."""

import itertools

import pytest

from midturn.core.types.messages import Call, Image, Prompt, Result, Step, Text, Thinking, Usage, calls_in, text_in
from midturn.core.types.model import Draft
from support.model_requests import ask, converse, held, request
from support.model_server import (
    KEY,
    WIRES,
    Finish,
    HalfCall,
    ModelServer,
    Reply,
    Think,
    Tokens,
    ToolCall,
    call,
)

PICTURE = Image("image/png", "UElDVFVSRQ==")
WORK = Reply(Think("Let me "), Think("see."), "Looking", " now.", call("bash", command="ls"), call("bash", command="é"))


async def test_a_reply_streams_thinking_text_and_calls(wire):
    deltas = []
    draft = Draft(lambda *delta: deltas.append(delta))
    with ModelServer([WORK]) as server:
        assert await server.model(wire).stream(request(), draft) == "done"
    assert deltas == [("thinking", "Let me "), ("thinking", "see."), ("text", "Looking"), ("text", " now.")]
    assert [type(part) for part in draft.parts()] == [Thinking, Text, Call, Call]
    assert [c.arguments for c in calls_in(draft.parts())] == ['{"command": "ls"}', '{"command": "\\u00e9"}']
    (sent,) = server.requests
    assert (sent.system, sent.tools, sent.transcript) == ("Be brief.", ["bash"], [("user", "hello")])
    assert KEY in sent.headers["x-api-key" if wire == "messages" else "authorization"]


async def test_usage_counts_the_whole_prompt_and_is_priced(wire):
    with ModelServer([Reply("ok", Tokens(1000, 50, cache_read=600, cache_write=100))]) as server:
        _, draft = await ask(server.model(wire))
    counts = {"input_tokens": 1000, "output_tokens": 50, "cache_read_tokens": 600, "cache_write_tokens": 100}
    assert draft.usage == Usage(**counts, cost=0.0011)


async def test_each_request_extends_the_one_before_and_returns_the_thinking(wire):
    """H4: also with a new model object, as after a resume."""
    with ModelServer([WORK, Reply(Think("Hm."), "Done."), WORK]) as server:
        history = [Prompt("hello")]
        async with held(server.model(wire)) as model:
            for _ in range(3):
                history = [*await converse(model, history), Prompt("a steer")]
        await ask(server.model(wire), history)
    assert all(later.extends(earlier) for earlier, later in itertools.pairwise(server.requests))
    assert server.requests[-1].texts("thinking") == ["Let me see.", "Hm.", "Let me see."]


async def test_each_prompt_is_a_message_of_its_own_after_the_results(wire):
    """M4: a steer is user content, never a part of a result."""
    with ModelServer([call("bash", command="ls")]) as server:
        model = server.model(wire)
        await ask(model, [*await converse(model, [Prompt("task")]), Prompt("first"), Prompt("second")])
    sent = server.requests[1]
    assert sent.transcript[-3:] == [("result", "ran"), ("user", "first"), ("user", "second")]
    assert len(sent.messages) == 5


@pytest.mark.parametrize(("first", "second"), list(itertools.product(WIRES, WIRES)))
async def test_a_history_is_valid_for_any_other_model(first, second):
    """H1: whichever provider wrote it."""
    odd = Reply(Think("secret"), ToolCall("bash", id="a|b:" + "x" * 90), ToolCall("no such.tool", id="v" * 46), "Late.")
    with ModelServer([odd, WORK, WORK]) as server:
        writer, other = server.model(first), server.model(second, name="other")
        history = await converse(other, await converse(writer, [Prompt("hello")]), signed_from=2)
        history = await converse(other, history, signed_from=2)
        await ask(writer, history, signed_from=4)
    assert server.requests[1].count("secret") == 0
    assert server.requests[1].results == ["ran", "ran"]
    assert server.requests[2].extends(server.requests[1])


@pytest.mark.parametrize("wire", ["messages", "responses"])
async def test_a_break_voids_only_the_signed_thinking_before_it(wire):
    """H4: the system prompt changes at the break, so the old signature would be refused."""
    with ModelServer([Reply(Think("old"), call("bash")), Reply(Think("new"), call("bash"))]) as server:
        async with held(server.model(wire)) as model:
            history = await converse(model, [Prompt("hello")])
            history = await converse(model, history, system="Changed.", signed_from=2)
            await ask(model, history, system="Changed.", signed_from=2)
    assert server.requests[2].texts("thinking") == ["new"]


async def test_nothing_blank_is_sent(wire):
    """H1: services refuse empty messages, blocks and results."""
    blank = Step((Text(" \n"), Call("a", "", "{}")), (Result("a", "error", ""),))
    with ModelServer() as server:
        model = server.model(wire)
        history = [Prompt(" "), Step((), (), model.name), Prompt("", (PICTURE,)), blank]
        await ask(model, history, system="", tools=())
    assert "(no output)" in server.requests[0].results[0]


async def test_a_failed_call_is_marked_as_failed(wire):
    failed = Step((Call("a", "bash", "{}"),), (Result("a", "error", "No such file."),))
    with ModelServer() as server:
        await ask(server.model(wire), [Prompt("hello"), failed])
    if wire == "messages":
        assert server.requests[0].messages[-1]["content"][0]["is_error"] is True
    else:
        assert server.requests[0].results == ["Error: No such file."]


@pytest.mark.parametrize("images", [True, False])
async def test_images_go_in_prompts_and_results_unless_the_model_takes_none(wire, images):
    calls = (Call("a", "bash", "{}"), Call("b", "bash", "{}"))
    seen = Step(calls, (Result("a", "ok", "a picture", (PICTURE,)), Result("b", "ok", "text")))
    with ModelServer() as server:
        await ask(server.model(wire, images=images), [Prompt("look", (PICTURE,)), seen])
    (sent,) = server.requests
    assert (sent.raw.count(PICTURE.data.encode()), sent.count("image is left out")) == ((2, 0) if images else (0, 2))


@pytest.mark.parametrize("cut", [HalfCall("bash", {"command": "rm -rf build"}), HalfCall("bash", "")])
async def test_a_call_cut_by_the_token_limit_is_dropped(wire, cut):
    with ModelServer([Reply("So:", call("bash", command="ls"), cut, Finish("length"))]) as server:
        finish, draft = await ask(server.model(wire))
    assert finish == "length"
    assert [c.arguments for c in calls_in(draft.parts())] == ['{"command": "ls"}']
    assert draft.writing == "bash"


async def test_a_reply_that_used_up_its_tokens_was_cut_whatever_the_server_says(wire):
    """vLLM and llama.cpp report it as complete, and vLLM may close the call's brackets."""
    with ModelServer([Reply("So:", call("bash", command="rm -rf /tmp"), Tokens(output=64))]) as server:
        finish, draft = await ask(server.model(wire, max_output_tokens=64))
    assert (finish, calls_in(draft.parts())) == ("length", [])


async def test_broken_arguments_are_reported_and_never_sent_back(wire):
    with ModelServer([Reply(ToolCall("bash", "{not json}"), ToolCall("bash", ""))]) as server:
        model = server.model(wire)
        history = await converse(model, [Prompt("hello")])
        await ask(model, history)
    assert [(c.arguments, c.malformed) for c in history[1].calls] == [("{}", "{not json}"), ("{}", None)]


async def test_missing_and_repeated_ids_are_replaced(wire):
    calls = [ToolCall("bash", {"n": n}, id=id) for n, id in enumerate(["same", "same", ""])]
    with ModelServer([calls]) as server:
        model = server.model(wire)
        history = await converse(model, [Prompt("hello")])
        await ask(model, history)
    assert [c.arguments for c in history[1].calls] == ['{"n": 0}', '{"n": 1}', '{"n": 2}']
    assert len({c.id for c in history[1].calls}) == 3


async def test_a_refusal_is_a_finish(wire):
    with ModelServer([Reply("I can", Finish("refusal"))]) as server:
        finish, draft = await ask(server.model(wire))
    assert (finish, text_in(draft.parts())) == ("refusal", "I can")


async def test_a_side_question_keeps_the_prefix_of_the_main_request(wire):
    """Q1: and the main request goes on as if there had been none."""
    with ModelServer([WORK]) as server:
        async with held(server.model(wire)) as model:
            history = await converse(model, [Prompt("hello")])
            await ask(model, history)
            await ask(model, [*history, Prompt("by the way")], purpose="question", shared=2)
            await ask(model, [*history, Prompt("next")])
    _, main, question, after = server.requests
    assert question.extends(main)
    assert "tool_choice" not in question.body
    assert after.extends(main)
    assert after.count("by the way") == 0


@pytest.mark.parametrize("wire", ["chat", "responses"])
async def test_openai_is_told_to_call_no_tool_for_a_side_question(wire):
    with ModelServer() as server:
        model = server.model(wire, dialect="openai")
        await ask(model)
        await ask(model, purpose="question")
    assert [sent.body.get("tool_choice") for sent in server.requests] == [None, "none"]
    assert [sent.body["prompt_cache_key"] for sent in server.requests] == ["one", "one"]


async def test_the_config_can_add_headers_and_fields(wire):
    with ModelServer() as server:
        await ask(server.model(wire, headers={"User-Agent": "mine"}, extra_body={"temperature": 0}))
    assert (server.requests[0].headers["user-agent"], server.requests[0].body["temperature"]) == ("mine", 0)
