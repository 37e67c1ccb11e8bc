"""Which model the flags, the environment and the config choose, and which key goes where."""

import tomllib

import msgspec
import pytest

from midturn.core.base.errors import SetupError
from midturn.models import (
    DEFAULT_MODELS,
    PRESETS,
    Price,
    Provider,
    from_environment,
    key_variables,
    known_keys,
    missing_model_advice,
    resolve,
)

OPENAI = {"OPENAI_API_KEY": "openai-made-up", "OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}
ANTHROPIC = {"ANTHROPIC_API_KEY": "anthropic-made-up"}


def target(model):
    return model.url(), model.endpoint.settings.api_key


@pytest.mark.parametrize(
    ("environ", "name"),
    [
        ({}, None),
        ({"MODEL": "a"}, None),
        (OPENAI, None),
        (OPENAI | {"MODEL": " "}, None),
        (OPENAI | {"MODEL": "qwen3:8b"}, "chat:qwen3:8b"),
        ({"OPENAI_BASE_URL": "http://localhost:1/v1", "MODEL": "a"}, "chat:a"),
        (ANTHROPIC, f"anthropic:{DEFAULT_MODELS['anthropic']}"),
        (ANTHROPIC | {"MODEL": "a", "MODEL_ID": "b"}, "anthropic:b"),
        (OPENAI | ANTHROPIC | {"MODEL": "a"}, "chat:a"),
        (OPENAI | ANTHROPIC | {"MODEL_ID": "b"}, "anthropic:b"),
        (OPENAI | ANTHROPIC | {"MODEL": "a", "MODEL_ID": "b"}, "chat:a"),
        (OPENAI | ANTHROPIC, None),
    ],
)
def test_the_environment_chooses_a_model(environ, name):
    model = from_environment(environ)
    assert (model and model.name) == name
    if model:
        assert target(resolve(model.name, environ=environ)) == target(model)


@pytest.mark.parametrize("name", ["other", "qwen3:8b"])
def test_a_bare_name_goes_to_the_provider_that_the_environment_chooses(name):
    assert resolve(name, environ=OPENAI | {"MODEL": "a"}).name == f"chat:{name}"
    assert resolve(name, environ=ANTHROPIC).name == f"anthropic:{name}"


@pytest.mark.parametrize(
    ("environ", "words"),
    [({}, "Set ANTHROPIC_API_KEY"), (OPENAI, "Set MODEL"), ({"GEMINI_API_KEY": "k"}, "--model gemini:gemini-")],
)
def test_the_advice_says_what_is_missing(environ, words):
    assert words in missing_model_advice(environ)


@pytest.mark.parametrize(
    ("provider", "url", "key"),
    [
        ("openai", "http://127.0.0.1:1/v1/responses", "openai-made-up"),
        ("anthropic", "https://api.anthropic.com/v1/messages", "anthropic-made-up"),
        ("deepseek", "https://api.deepseek.com/chat/completions", "d"),
        ("openrouter", "https://openrouter.ai/api/v1/chat/completions", "o"),
        ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions", "g"),
        ("ollama", "http://127.0.0.1:11434/v1/chat/completions", None),
        ("llamacpp", "http://127.0.0.1:8080/v1/chat/completions", None),
    ],
)
def test_each_preset_has_its_own_address_and_key(provider, url, key):
    """A2: never another provider's."""
    environ = OPENAI | ANTHROPIC | {"DEEPSEEK_API_KEY": "d\n", "OPENROUTER_API_KEY": "o", "GEMINI_API_KEY": "g"}
    assert target(resolve(f"{provider}:{DEFAULT_MODELS[provider]}", environ=environ)) == (url, key)
    assert DEFAULT_MODELS.keys() == PRESETS.keys()


@pytest.mark.parametrize(
    ("table", "environ", "host", "key"),
    [
        ({"api_key": "saved"}, {}, "api.openai.com", "saved"),
        ({"api_key": "saved"}, {"OPENAI_API_KEY": "exported"}, "api.openai.com", "exported"),
        ({"api_key": "saved"}, {"OPENAI_BASE_URL": "http://b"}, "b", None),
        ({"api_key": "saved"}, {"OPENAI_BASE_URL": "https://api.openai.com/v1/"}, "api.openai.com", "saved"),
        ({"api_key": "saved", "base_url": "http://a"}, {"OPENAI_API_KEY": "exported"}, "a", "saved"),
        ({"base_url": "http://a"}, {"OPENAI_API_KEY": "exported"}, "a", "exported"),
        ({"base_url": "http://a"}, {"OPENAI_API_KEY": "exported", "OPENAI_BASE_URL": "http://b"}, "b", "exported"),
    ],
)
def test_the_environment_beats_the_config_but_a_key_stays_with_its_address(table, environ, host, key):
    endpoint = resolve("openai:m", {"openai": Provider(**table)}, environ).endpoint
    assert (endpoint.host, endpoint.settings.api_key) == (host, key)


def test_a_provider_of_the_config_borrows_no_key():
    table = 'base_url = "https://a.example/v1/?version=2"\nprice = { input = 1, output = 2.5 }'
    provider = msgspec.convert(tomllib.loads(table), Provider)
    assert provider.price == Price(input=1, output=2.5)
    model = resolve("mine:m", {"mine": provider}, OPENAI)
    assert target(model) == ("https://a.example/v1/chat/completions?version=2", None)


def test_a_well_known_host_brings_its_dialect():
    environ = {"ANTHROPIC_BASE_URL": "https://api.deepseek.com/anthropic", **ANTHROPIC}
    assert from_environment(environ).endpoint.dialect == "deepseek"


@pytest.mark.parametrize(
    ("spec", "table", "environ", "words"),
    [
        ("gpt", {}, {}, "'gpt' names no provider"),
        ("", {}, OPENAI, "names no provider"),
        ("antropic:m", {}, {}, "no provider 'antropic'. Write PROVIDER:NAME with one of anthropic, "),
        ("deepseek", {}, {}, "deepseek:deepseek-v4-flash"),
        ("deepseek:m", {}, OPENAI, "Set DEEPSEEK_API_KEY"),
        ("mine:m", {}, {}, "Set base_url under [providers.mine]"),
        ("mine:m", {"base_url": "http://a", "api_key_env": "MY_KEY"}, {}, "Set MY_KEY"),
        ("openai:m", {}, {"OPENAI_BASE_URL": "localhost:8080"}, "OPENAI_BASE_URL is not an address"),
        ("openai:m", {}, {"OPENAI_BASE_URL": "http://a:port"}, "OPENAI_BASE_URL is not an address"),
        ("openai:m", {}, {"OPENAI_BASE_URL": "http://me:hidden@a"}, "holds a password"),
        ("openai:m", {}, {"OPENAI_API_KEY": "“hidden”"}, "Copy the key again"),
        ("mine:m", {"base_url": "http://a", "headers": {"api-key": "hidden\n"}}, {}, "one line of ASCII"),
    ],
)
def test_a_wrong_set_up_says_what_to_set(spec, table, environ, words):
    with pytest.raises(SetupError) as raised:
        resolve(spec, {"mine": Provider(**table)}, environ)
    assert words in str(raised.value)
    assert "hidden" not in str(raised.value)


def test_every_key_is_known_so_that_it_can_be_hidden():
    """A2: placeholders that would match ordinary words are left out."""
    providers = {
        "a": Provider(api_key_env="MY_KEY", api_key="none"),
        "b": Provider(base_url="http://b", api_key="saved-made-up", headers={"Authorization": "Bearer header-made-up"}),
    }
    assert key_variables(providers) >= {"MY_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"}
    found = known_keys(providers, OPENAI | {"MY_KEY": "mine-made-up"})
    assert found == {"openai-made-up", "mine-made-up", "saved-made-up", "header-made-up"}
    assert set(resolve("b:m", providers, {}).secrets) == {"saved-made-up", "header-made-up"}
