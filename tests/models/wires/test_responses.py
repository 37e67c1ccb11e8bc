"""What is particular to OpenAI's responses wire."""

from midturn.core.types.messages import Call, Prompt, Text, Thinking
from support.model_requests import ask, converse, events
from support.model_server import ModelServer, Reply, Think, call

COMPLETED = {"type": "response.completed", "response": {"status": "completed"}}


def item(stage, type, **fields):
    return {"type": f"response.output_item.{stage}", "item": {"type": type, **fields}}


def add(kind, text):
    return {"type": f"response.{kind}.delta", "delta": text}


async def sent_back(reply, **fields):
    with ModelServer([reply]) as server:
        model = server.model("responses")
        await ask(model, await converse(model, [Prompt("hello")]), **fields)
    return server.requests[1]


async def test_items_go_back_in_order_with_their_ids_and_nothing_is_stored():
    sent = await sent_back(Reply(Think("a"), "Hi.", Think("b"), call("bash")), effort="high")
    assert [each["id"].split("_")[0] for each in sent.messages[1:-1]] == ["rs", "msg", "rs", "fc"]
    assert (sent.body["store"], sent.body["reasoning"]) == (False, {"effort": "high", "summary": "auto"})


async def test_ids_are_left_out_with_the_reasoning_that_they_need():
    sent = await sent_back(Reply(Think("a"), "Hi.", call("bash")), signed_from=2)
    assert [each["type"] for each in sent.messages[1:]] == ["message", "function_call", "function_call_output"]
    assert not any("id" in each for each in sent.messages)


async def test_reasoning_that_came_without_its_content_is_not_sent_back_but_the_phase_is():
    message = item("done", "message", id="msg_1", phase="commentary", content=[{"type": "output_text", "text": "Hi."}])
    sent = await sent_back(events(item("done", "reasoning", id="rs_1", summary=[]), message, COMPLETED))
    assert sent.messages[1] == {"type": "message", "role": "assistant", "content": "Hi.", "phase": "commentary"}


async def test_llamacpp_may_finish_its_items_late_and_give_calls_no_id():
    reply = events(
        *(item("added", "reasoning", id="rs_1"), add("reasoning_text", "hm")),
        *(item("added", "message", id="msg_1"), add("output_text", "Hi.")),
        *(item("added", "function_call", call_id="a", name="one"), add("function_call_arguments", "{}")),
        *(item("added", "function_call", call_id="b", name="two"), add("function_call_arguments", "{}")),
        item("done", "reasoning", id="rs_1", encrypted_content=""),
        item("done", "message", id="msg_1", content=[{"type": "output_text", "text": "Hi."}]),
        item("done", "function_call", call_id="a", name="one", arguments="{}"),
        item("done", "function_call", call_id="b", name="two", arguments="{}"),
        COMPLETED,
    )
    with ModelServer([reply]) as server:
        _, draft = await ask(server.model("responses"))
    assert draft.parts() == (Thinking("hm"), Text("Hi."), Call("a", "one", "{}"), Call("b", "two", "{}"))
