"""The servers that speak chat completions, each in its own way."""

import pytest

from midturn.core.types.messages import Call, Prompt, Result, Step, Text, Thinking, Usage, calls_in
from support.history_rules import GEMINI_PLACEHOLDER, thought_signature
from support.model_requests import DONE, ask, converse, delta, events
from support.model_server import ModelServer, Reply, Think, call

FOREIGN = Step((Thinking("theirs", {"signature": "s"}), Call("a", "bash", "{}")), (Result("a", "ok", "ran"),), "x:y")


def calling(index=None, id=None, name=None, arguments=None):
    return delta(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


async def read(*chunks, **settings):
    with ModelServer([events(*chunks)]) as server:
        return await ask(server.model(**settings))


def replies(request):
    return [message for message in request.messages if message["role"] == "assistant"]


async def sent_back(*chunks, dialect=None, **fields):
    with ModelServer([events(*chunks, DONE)]) as server:
        model = server.model(dialect=dialect)
        await ask(model, await converse(model, [Prompt("hello")]), **fields)
    return replies(server.requests[1])[0]


async def test_deepseek_gets_reasoning_on_every_message_even_after_a_break():
    """H1: on foreign and made-up messages too."""
    with ModelServer([Reply(Think("mine"), call("bash")), "Plain."], dialect="deepseek") as server:
        model = server.model()
        history = await converse(model, await converse(model, [Prompt("hello"), FOREIGN]))
        await ask(model, [*history, Step((Text("Cut"),)), Prompt("on")], signed_from=len(history))
    assert [reply["reasoning_content"] for reply in replies(server.requests[2])] == ["", "mine", "", ""]


async def test_an_unknown_server_that_sends_reasoning_content_gets_it_from_then_on():
    with ModelServer([Reply(Think("mine"), call("bash")), "Plain."], dialect="deepseek") as server:
        model = server.model(dialect=None)
        await ask(model, await converse(model, await converse(model, [Prompt("hello")])))
    assert [reply["reasoning_content"] for reply in replies(server.requests[2])] == ["mine", ""]


async def test_a_server_that_sends_no_reasoning_is_sent_no_such_field():
    assert await sent_back(delta(content="Hi.")) == {"role": "assistant", "content": "Hi."}


async def test_ollama_and_vllm_get_reasoning_back_in_their_own_field():
    reply = await sent_back(delta(reasoning="h"), delta(reasoning="m", content=""), delta(content="Hi."))
    assert reply == {"role": "assistant", "content": "Hi.", "reasoning": "hm"}


async def test_mistral_sends_and_gets_its_reasoning_as_a_part_of_the_content():
    def thought(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    chunks = delta(content=[thought("h")]), delta(content=[thought("m"), {"type": "text", "text": "H"}])
    reply = await sent_back(*chunks, delta(content="i."), dialect="mistral")
    assert reply["content"] == [thought("hm"), {"type": "text", "text": "Hi."}]


@pytest.mark.parametrize(
    "fields",
    [{"reasoning_text": "hm"}, {"thinking": "hm"}, {"reasoning_details": [{"type": "reasoning.text", "text": "hm"}]}],
)
async def test_reasoning_shows_whichever_field_it_comes_in(fields):
    _, draft = await read(delta(**fields), delta("stop", content="Hi."))
    assert (draft.so_far("thinking"), draft.so_far("text")) == ("hm", "Hi.")


@pytest.mark.parametrize(
    ("reason", "finish"),
    [("sensitive", "refusal"), ("content_filter: SAFETY", "refusal"), ("model_context_window_exceeded", "length")],
)
async def test_a_services_own_finish_reason_is_understood(reason, finish):
    assert (await read(delta(reason, content="Half")))[0] == finish


async def test_the_same_reasoning_in_two_fields_is_taken_once():
    _, draft = await read(delta(reasoning="hm", reasoning_content="hm"), delta("stop", content="Hi."))
    assert draft.so_far("thinking") == "hm"


async def test_gemini_gets_its_signatures_back_and_a_placeholder_for_other_calls():
    """H1: it sends no index, says `stop` despite calls, and signs only the first, in a delta of its own."""
    with ModelServer([Reply(call("bash", command="a"), call("bash", command="b"))], dialect="gemini") as server:
        model = server.model()
        history = await converse(model, [Prompt("hello"), FOREIGN])
        await ask(model, history)
        await ask(model, history, signed_from=3)

    def signatures(request):
        calls = [each for reply in replies(request) for each in reply["tool_calls"]]
        return [each.get("extra_content", {}).get("google", {}).get("thought_signature") for each in calls]

    assert signatures(server.requests[1]) == [GEMINI_PLACEHOLDER, thought_signature("bash"), None]
    assert signatures(server.requests[2]) == [GEMINI_PLACEHOLDER, GEMINI_PLACEHOLDER, None]


def detail(**fields):
    fragment = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, **fields}
    return delta(reasoning=fields.get("text"), reasoning_details=[fragment])


@pytest.mark.parametrize("answer", [delta(content="Hi."), calling(0, "a", "bash", "{}")])
async def test_openrouter_gets_its_reasoning_details_back_whole_even_if_they_came_last(answer):
    encrypted = {"type": "reasoning.encrypted", "data": "xyz", "index": 0}
    chunks = [b": OPENROUTER PROCESSING\n\n", detail(text="h"), detail(text="m"), answer, detail(signature="sig")]
    reply = await sent_back(*chunks, delta(reasoning_details=[encrypted]), dialect="openrouter")
    whole = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, "text": "hm", "signature": "sig"}
    assert reply["reasoning_details"] == [whole, encrypted]
    assert "reasoning" not in reply


@pytest.mark.parametrize(("signature", "signed_from"), [("sig", 2), (None, 0)])
async def test_openrouter_gets_no_void_or_unsigned_thinking_of_claude(signature, signed_from):
    chunks = detail(text="hm", signature=signature), delta(content="Hi.")
    reply = await sent_back(*chunks, dialect="openrouter", signed_from=signed_from)
    assert reply == {"role": "assistant", "content": "Hi."}


async def test_claude_on_openrouter_has_its_prompt_marked_for_caching():
    with ModelServer([call("bash")]) as server:
        model = server.model(name="anthropic/claude-sonnet-5.5", dialect="openrouter")
        await ask(model, await converse(model, [Prompt("hello")]))
        await ask(server.model(name="openai/gpt", dialect="openrouter"))
    first, second, other = server.requests
    assert "cache_control" in second.messages[-1]["content"][0]
    assert second.extends(first)
    assert b"cache_control" not in other.raw


@pytest.mark.parametrize(
    "chunks",
    [
        pytest.param([calling(0, "a", "one", '{"n":1}'), calling(0, "b", "two", '{"n":2}')], id="always index 0"),
        pytest.param([calling(None, "", "one", '{"n":1}'), calling(None, "", "two", '{"n":2}')], id="no index or id"),
        pytest.param([calling(0, "a", "one", {"n": 1}), calling(1, "b", "two", {"n": 2})], id="objects"),
        pytest.param(
            [
                *(calling(0, "a", "one", '{"n"'), calling(1, "b", "two", '{"n"')),
                *(calling(0, arguments=":1}"), delta(content="\n"), calling(1, "b", "two", ":2}")),
            ],
            id="interleaved",
        ),
    ],
)
async def test_calls_are_told_apart(chunks):
    _, draft = await read(*chunks, DONE)
    assert [(c.name, c.arguments) for c in calls_in(draft.parts())] == [("one", '{"n":1}'), ("two", '{"n":2}')]


@pytest.mark.parametrize("ending", [[DONE], [delta("stop")], [delta("tool_calls"), {"choices": None}, DONE]])
async def test_a_finish_reason_or_the_done_marker_is_enough(ending):
    finish, draft = await read(b": keep-alive\n\n\n", delta(content="Hi."), *ending)
    assert (finish, draft.parts()) == ("done", (Text("Hi."),))


@pytest.mark.parametrize(
    "chunk",
    [
        {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 5, "prompt_cache_hit_tokens": 4}},
        {"choices": [{"usage": {"prompt_tokens": 9, "completion_tokens": 5, "prompt_cache_hit_tokens": 4}}]},
        {"usage": {"prompt_tokens": 9, "total_tokens": 14, "prompt_tokens_details": {"cached_tokens": 4}}},
    ],
)
async def test_usage_is_found_wherever_the_server_puts_it(chunk):
    _, draft = await read(chunk, DONE)
    assert draft.usage == Usage(input_tokens=9, output_tokens=5, cache_read_tokens=4, cost=19e-6)


async def test_the_cost_that_a_service_states_is_used():
    _, draft = await read({"usage": {"prompt_tokens": 9, "cost": 0.25}}, DONE, price=None, dialect="llamacpp")
    assert draft.usage.cost == 0.25


@pytest.mark.parametrize(
    ("dialect", "effort", "fields"),
    [
        ("openai", "high", {"reasoning_effort": "high", "max_completion_tokens": 99, "prompt_cache_key": "one"}),
        ("openrouter", "high", {"reasoning": {"effort": "high"}, "max_tokens": 99}),
        ("deepseek", "none", {"thinking": {"type": "disabled"}, "max_tokens": 99}),
        ("dashscope", "none", {"enable_thinking": False, "max_tokens": 99}),
        ("ollama", "low", {"reasoning_effort": "low", "max_tokens": 99}),
        (None, None, {"max_tokens": 99}),
    ],
)
async def test_each_server_is_sent_only_the_fields_that_it_knows(dialect, effort, fields):
    with ModelServer() as server:
        await ask(server.model(dialect=dialect, max_output_tokens=99), effort=effort)
    usual = ("model", "stream", "stream_options", "tools", "messages")
    assert {name: value for name, value in server.requests[0].body.items() if name not in usual} == fields
