"""Where a model's price and context window come from."""

import os
import sys

import msgspec
import psutil
import pytest

from midturn.core.types.messages import Usage
from midturn.models import Price
from midturn.models.facts import Facts, Rate, cache_file
from midturn.models.facts_child import facts
from support.model_requests import ask, held, until
from support.model_server import MODEL, Gate, ModelServer, Reply, Tokens

UNKNOWN = {"price": None, "context_window": None}


def cache(home, name=MODEL, content=None):
    path = cache_file(home / "cache", "127.0.0.1", name)
    if content is not None:
        path.parent.mkdir(parents=True)
        path.write_bytes(content if isinstance(content, bytes) else msgspec.json.encode(content))
    return path


def lookups():
    return [child for child in psutil.Process().children() if "facts_child.py" in " ".join(child.cmdline())]


async def test_a_known_model_is_looked_up_once_and_priced(home):
    """A damaged cache is replaced."""
    path = cache(home, "claude-haiku-4-5", b'{"rat')
    with ModelServer(lambda _: Reply("Hi.", Tokens(1000, 100, cache_read=500))) as server:
        async with held(server.model("messages", "claude-haiku-4-5", **UNKNOWN)) as model:
            await until(lambda: model.context_window)
        written = path.stat().st_mtime_ns
        async with held(server.model("messages", "claude-haiku-4-5", **UNKNOWN)) as model:
            _, draft = await ask(model)
            assert lookups() == []
    assert (model.context_window, path.stat().st_mtime_ns) == (200_000, written)
    assert draft.usage.cost == pytest.approx((500 * 1 + 500 * 0.1 + 100 * 5) / 1e6)


async def test_an_old_answer_is_used_while_it_is_renewed_and_an_unknown_model_is_remembered(home):
    path = cache(home, content=Facts(1234))
    os.utime(path, (0, 0))
    with ModelServer() as server:
        async with held(server.model(**UNKNOWN)) as model:
            await until(lambda: model.context_window == 1234)
            await until(lambda: model.context_window is None)
            assert (await ask(model))[1].usage.cost is None
    assert msgspec.json.decode(path.read_bytes(), type=Facts) == Facts()


async def test_the_look_up_holds_no_key_and_ends_with_the_last_release(monkeypatch):
    """A2, O1"""
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    with ModelServer() as server:
        async with held(server.model(**UNKNOWN)):
            await until(lookups)
            (child,) = lookups()
            assert "made-up-key" not in child.environ().values()
            child.suspend()
    assert not child.is_running()


async def test_a_look_up_that_cannot_run_costs_only_the_price(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with ModelServer() as server:
        finish, draft = await ask(server.model(**UNKNOWN))
    assert (finish, draft.usage.cost) == ("done", None)


async def test_the_config_beats_the_catalog(home):
    cache(home, content=Facts(1234, (Rate(Price(input=9, output=9), 0, frozenset(range(24))),)))
    with ModelServer() as server:
        async with held(server.model(context_window=None)) as priced, held(server.model(price=None)) as sized:
            await until(lambda: priced.context_window)
            costs = [(await ask(model))[1].usage.cost for model in (priced, sized)]
    assert (costs, sized.context_window) == ([120e-6, 990e-6], 200_000)


def test_prices_follow_the_length_of_the_prompt_and_the_hour():
    tiered = msgspec.convert(facts("https://api.anthropic.com", "claude-sonnet-4-5"), Facts)
    assert [tiered.price(Usage(input_tokens=n), 0).input for n in (0, 200_000, 200_001)] == [3, 3, 6]
    timed = msgspec.convert(facts("https://api.deepseek.com", "deepseek-v4-flash"), Facts)
    assert timed.price(Usage(), 2).input > timed.price(Usage(), 12).input


@pytest.mark.parametrize(
    ("wire", "dialect", "listings"),
    [
        ("chat", "lmstudio", {"/api/v0/models": {"data": [{"max_context_length": 9, "loaded_context_length": 77}]}}),
        ("chat", None, {"/v1/models": {"data": [{"id": "a", "max_model_len": 1}, {"id": MODEL, "max_model_len": 77}]}}),
        ("chat", "openrouter", {"/v1/models": {"data": [{"id": MODEL, "context_length": 77}]}}),
        ("messages", None, {"/v1/models": {"data": [{"id": MODEL, "max_input_tokens": 77}]}}),
        ("chat", "gemini", {f"/v1/models/{MODEL}": {"inputTokenLimit": 77}}),
        ("chat", "ollama", {"/api/ps": {"models": [{"name": f"{MODEL}:latest", "context_length": 77}, {}]}}),
        (
            "responses",
            None,
            {
                "/v1/models": {"data": [{"id": "a.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 1}}]},
                "/props": {"default_generation_settings": {"n_ctx": 77}},
            },
        ),
    ],
)
async def test_a_local_server_knows_its_own_window_best(home, wire, dialect, listings):
    cache(home, content=Facts(1234))
    with ModelServer(listings=listings) as server:
        async with held(server.model(wire, dialect=dialect, **UNKNOWN)) as model:
            await ask(model)
            await until(lambda: model.context_window == 77)


async def test_a_listing_that_hangs_delays_nothing():
    gate = Gate()
    with ModelServer(listings={"/v1/models": gate}) as server:
        async with held(server.model(dialect="llamacpp", **UNKNOWN)) as model:
            await ask(model)
            await gate.reached
            await ask(model)
            assert lookups() == []
    assert (server.lookups, model.context_window) == (["/v1/models"], None)
