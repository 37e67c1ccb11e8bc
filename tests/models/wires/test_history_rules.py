"""The test server refuses what the services refuse. Every other test of a valid history leans on that."""

import pytest

from midturn.core.types.messages import Prompt
from support.history_rules import problems_in
from support.model_requests import ask, converse
from support.model_server import ModelServer, Reply, Think, call

HELLO = {"role": "user", "content": "hello"}


@pytest.mark.parametrize(
    ("wire", "damage", "words"),
    [
        ("chat", lambda body, items: items.pop(3), "no tool message"),
        ("chat", lambda body, items: items.insert(3, HELLO), "no tool message"),
        ("chat", lambda body, items: items.append({"role": "assistant", "content": "x"}), "must not end"),
        ("chat", lambda body, items: items[2]["tool_calls"][0]["function"].update(arguments="{"), "not a JSON"),
        ("chat", lambda body, items: items[1].update(content=" "), "empty"),
        ("messages", lambda body, items: items.pop(2), "tool_use ids"),
        ("messages", lambda body, items: items[1]["content"].reverse(), "cannot be thinking"),
        ("messages", lambda body, items: items[1]["content"][0].update(thinking="other"), "Invalid `signature`"),
        ("messages", lambda body, items: items[0].update(content="edited"), "different conversation"),
        ("messages", lambda body, items: body.update(system="edited"), "different conversation"),
        ("messages", lambda body, items: body.pop("tools"), "different conversation"),
        ("messages", lambda body, items: items[1]["content"][2].update(id="a|b"), "invalid id"),
        ("responses", lambda body, items: items.pop(4), "no tool output"),
        ("responses", lambda body, items: items.pop(1), "required 'reasoning' item"),
        ("responses", lambda body, items: items.insert(2, HELLO), "required following item"),
        ("responses", lambda body, items: items[1].pop("encrypted_content"), "could not be verified"),
    ],
)
async def test_a_damaged_history_is_refused(wire, damage, words):
    with ModelServer([Reply(Think("hm"), "Looking.", call("bash"))]) as server:
        model = server.model(wire)
        await ask(model, [*await converse(model, [Prompt("hello")]), Prompt("more")])
    body = server.requests[1].body
    damage(body, body.get("messages") or body["input"])
    assert words in " ".join(problems_in(wire, body))


async def test_a_refusal_fails_the_test_even_if_the_client_hides_it():
    with pytest.raises(AssertionError, match="must not end"), ModelServer() as server:
        model = server.model()
        with pytest.raises(Exception, match="HTTP 400"):
            await ask(model, (await converse(model, [Prompt("hello")]))[:-1])
