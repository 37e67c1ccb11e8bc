"""Request bodies fit the types of the services' own packages, with no field that those do not know."""

import types
import typing
from collections.abc import Iterable, Sequence

import pytest
from typing_extensions import get_type_hints, is_typeddict

from midturn.core.types.messages import Call, Image, Prompt, Result, Step, Text
from support.model_requests import ask, converse
from support.model_server import ModelServer, Reply, Think, call

pytestmark = pytest.mark.xdist_group("sdks")  # they take seconds to import


def official_type(wire):
    if wire == "messages":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    elif wire == "chat":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params
    else:
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params
    return Params


def fits(value, kind):
    """The packages mark required keys in annotations that are strings, and a validator would skip their iterables."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, Iterable, Sequence):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    if is_typeddict(kind):
        hints = get_type_hints(kind, include_extras=True)
        required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}
        if not (isinstance(value, dict) and required <= value.keys() <= hints.keys()):
            return False
        return all(fits(each, hints[name]) for name, each in value.items())
    return isinstance(value, origin or kind)


@pytest.mark.parametrize("effort", [None, "high"])
async def test_a_request_with_everything_in_it_fits(wire, effort):
    picture = Image("image/png", "AAAA")
    foreign = Step((Text("Hi."), Call("a", "bash", "{}")), (Result("a", "error", "No.", (picture,)),), "x:y")
    thinking = [] if wire == "chat" else [Think("hm")]  # OpenAI sends none on that wire
    with ModelServer([Reply(*thinking, "Looking.", call("bash", command="ls"))]) as server:
        model = server.model(wire, dialect="openai", max_output_tokens=4096)
        history = await converse(model, [Prompt("look", (picture,)), foreign], effort=effort)
        await ask(model, [*history, Prompt("why?")], effort=effort, purpose="question", shared=3)
    body = server.requests[1].body
    assert fits(body, official_type(wire))
    server.requests[1].messages[-1]["unknown"] = 1
    assert not fits(body, official_type(wire))
