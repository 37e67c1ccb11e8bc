"""A `[providers]` table of the first release sends the same key to the same address, whatever presets came since."""

import pytest

from midturn import MemoryStore, coding_agent
from midturn.models import PRESETS, Provider, key_variables, resolve

FIRST = {"openai", "anthropic", "deepseek", "openrouter", "gemini", "ollama", "llamacpp"}
LATER = sorted({*PRESETS} - FIRST)
EVERY_KEY = {name: f"from-{name}" for name in key_variables()} | {"ANTHROPIC_CUSTOM_HEADERS": "X-Gateway-Key: other"}


def sent(provider, model="gpt-6", **table):
    found = resolve(
        f"{provider}:{model}", {provider: Provider(**table)}, EVERY_KEY | {"MINE": "m", "AT": "http://a/v1"}
    )
    usual = ("content-type", "user-agent", "anthropic-version")
    return found.url(), {name: value for name, value in found._headers.items() if name not in usual}


@pytest.mark.parametrize(
    ("table", "headers"),
    [
        ({}, {}),
        ({"api_key": "saved"}, {"authorization": "Bearer saved"}),
        ({"api_key": "saved", "dialect": "openai"}, {"authorization": "Bearer saved"}),
        ({"api_key_env": "MINE"}, {"authorization": "Bearer m"}),
        ({"base_url": None, "base_url_env": "AT"}, {}),
        ({"headers": {"api-key": "own"}}, {"api-key": "own"}),
    ],
)
def test_a_table_under_the_name_of_a_later_preset_is_still_its_own(table, headers):
    for name in LATER:
        assert sent(name, **{"base_url": "http://a/v1"} | table) == ("http://a/v1/chat/completions", headers), name


@pytest.mark.parametrize("key", [{"api_key": "saved"}, {"headers": {"Authorization": "Bearer saved"}}])
def test_its_key_holds_at_the_presets_own_address_too(key):
    assert sent("groq", base_url=PRESETS["groq"].base_url, **key)[1] == {"authorization": "Bearer saved"}


@pytest.mark.parametrize("table", [{"base_url": "http://a"}, {"base_url_env": "AT"}, {"api_key": "saved"}])
def test_a_token_for_claude_codes_gateway_replaces_no_key_of_a_table(table):
    assert sent("anthropic", "claude", **table)[1] == {"x-api-key": "from-ANTHROPIC_API_KEY"}


async def test_the_configs_model_runs_whatever_is_wrong_with_variables_that_it_does_not_use(
    server, home, tmp_path, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "Bearer with a space")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "another-made-up")
    table = f'base_url = "{server.base_url()}"\ncontext_window = 9000\nprice = {{ input = 0, output = 0 }}'
    (home / "config.toml").write_text(f'model = "azure:gpt-6"\n[providers.azure]\n{table}')
    assert (await coding_agent(tmp_path, store=MemoryStore()).run("hello")).reason == "done"
    [request] = server.requests
    assert request.wire == "chat" and not request.headers.keys() & {"authorization", "api-key"}
