"""From `PROVIDER:NAME`, the config and the environment to a model."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from types import MappingProxyType
from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from midturn.core.base.errors import SetupError
from midturn.core.types.model import Model
from midturn.models.providers import DEFAULT_MODELS, PRESETS, Endpoint, Provider

Providers = Mapping[str, Provider]
Environ = Mapping[str, str]

SHORTEST_SECRET = 8
"""Local servers are given keys such as "none". Masking those would only mangle ordinary text."""

_NONE: Providers = MappingProxyType({})
_BUILT_IN = PRESETS | {"chat": replace(PRESETS["openai"], wire="chat")}  # `chat` is what OPENAI_* and MODEL choose
_MODEL_VARIABLES = {"chat": "MODEL", "anthropic": "MODEL_ID"}


def resolve(spec: str, providers: Providers = _NONE, environ: Environ | None = None) -> Model:
    """The model `PROVIDER:NAME`, or just `NAME` at the provider that the environment chooses."""
    environ = os.environ if environ is None else environ
    known = sorted({*_BUILT_IN, *providers})
    provider, _, name = spec.strip().partition(":")
    if provider in known:
        if not name:
            example = DEFAULT_MODELS.get(provider, "NAME")
            raise SetupError(f"'{spec}' names no model. Write it as {provider}:{example}.")
        return _build(provider, name, providers, environ)
    if provider and (chosen := _chosen_by(environ)):
        return _build(chosen, spec.strip(), providers, environ)
    problem = f"There is no provider '{provider}'" if name else f"'{spec}' names no provider"
    raise SetupError(
        f"{problem}. Write PROVIDER:NAME with one of {', '.join(known)}, or add a [providers.NAME] table to the config."
    )


def from_environment(environ: Environ | None = None, providers: Providers = _NONE) -> Model | None:
    """The model that the `OPENAI_*` or `ANTHROPIC_*` variables choose, if they choose one."""
    environ = os.environ if environ is None else environ
    provider = _chosen_by(environ)
    if provider is None:
        return None
    name = _get(environ, _MODEL_VARIABLES[provider]) or DEFAULT_MODELS.get(provider)
    return _build(provider, name, providers, environ) if name else None


def missing_model_advice(environ: Environ | None = None) -> str:
    """What to set when neither a flag, the environment nor the config names a model."""
    environ = os.environ if environ is None else environ
    if _chosen_by(environ) == "chat":
        variable = "OPENAI_BASE_URL" if _get(environ, "OPENAI_BASE_URL") else "OPENAI_API_KEY"
        other = " (or MODEL_ID, to use Anthropic)" if _is_set_up("anthropic", environ) else ""
        return f"{variable} is set, but no model is named. Set MODEL to the model's name{other}, or pass --model NAME."
    for name, preset in PRESETS.items():
        if _get(environ, preset.api_key_env):
            return f"{preset.api_key_env} is set, but no model is named. Pass --model {name}:{DEFAULT_MODELS[name]}."
    return (
        "No model is set. Set ANTHROPIC_API_KEY; or OPENAI_API_KEY and MODEL, with OPENAI_BASE_URL for any "
        f"compatible server; or pass --model PROVIDER:NAME with one of {', '.join(PRESETS)}."
    )


def key_variables(providers: Providers = _NONE) -> set[str]:
    """The names of the variables that may hold a model service's key."""
    return {each.api_key_env for each in [*_BUILT_IN.values(), *providers.values()] if each.api_key_env}


def known_keys(providers: Providers = _NONE, environ: Environ | None = None) -> set[str]:
    """Every model service's key that the config or the environment holds, in use or not."""
    environ = os.environ if environ is None else environ
    keys = {_get(environ, name) for name in key_variables(providers)}
    return {key for key in keys.union(*(each.secrets for each in providers.values())) if len(key) >= SHORTEST_SECRET}


def _get(environ: Environ, name: str | None) -> str:
    return environ.get(name, "").strip() if name else ""


def _is_set_up(provider: str, environ: Environ) -> bool:
    preset = _BUILT_IN[provider]
    return bool(_get(environ, preset.api_key_env) or _get(environ, preset.base_url_env))


def _chosen_by(environ: Environ) -> str | None:
    """Of the providers that have a key or an address, the first that names a model, else the first."""
    ready = [provider for provider in _MODEL_VARIABLES if _is_set_up(provider, environ)]
    naming = [provider for provider in ready if _get(environ, _MODEL_VARIABLES[provider])]
    return next(iter(naming or ready), None)


def _build(provider: str, name: str, providers: Providers, environ: Environ) -> Model:
    endpoint = _endpoint(provider, name, providers.get(provider, Provider()), environ)
    _check(endpoint)
    model: Model
    if endpoint.settings.wire == "messages":
        from midturn.models.wires.messages import MessagesModel

        model = MessagesModel(endpoint)
    elif endpoint.settings.wire == "responses":
        from midturn.models.wires.responses import ResponsesModel

        model = ResponsesModel(endpoint)
    else:
        from midturn.models.wires.chat import ChatModel

        model = ChatModel(endpoint)
    model.secrets = tuple(key for key in endpoint.settings.secrets if len(key) >= SHORTEST_SECRET)
    return model


def _endpoint(provider: str, name: str, table: Provider, environ: Environ) -> Endpoint:
    preset = _BUILT_IN.get(provider, Provider())
    settings = replace(preset, **{field: value for field, value in asdict(table).items() if value is not None})
    in_table = f"under [providers.{provider}] in the config"
    url, address_source = settings.base_url, f"base_url {in_table}"
    key, key_source = _get(environ, settings.api_key_env), settings.api_key_env or f"api_key {in_table}"

    # The environment beats the config, but a key stays with the address for which it was given.
    saved_key = (settings.api_key or "").strip()
    if (other_url := _get(environ, settings.base_url_env)) and other_url.rstrip("/") != (url or "").rstrip("/"):
        url, address_source = other_url, str(settings.base_url_env)
    elif saved_key and (not key or (url != preset.base_url and not table.api_key_env)):
        key, key_source = saved_key, f"api_key {in_table}"

    if not url:
        raise SetupError(f"The provider '{provider}' has no address. Set {address_source}.")
    if not key and settings.api_key_env and (table.api_key_env or url == preset.base_url):
        raise SetupError(f"The provider '{provider}' needs a key. Set {key_source}, or api_key {in_table}.")
    return Endpoint(
        provider=provider,
        model=name,
        base_url=url,
        settings=replace(settings, api_key=key or None),
        key_source=key_source,
        address_source=address_source,
    )


def _check(endpoint: Endpoint) -> None:
    """Refuse now what the HTTP library would refuse later, in words that might quote a key."""
    try:
        url = urlsplit(endpoint.base_url)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", endpoint.base_url):
        raise SetupError(f"{endpoint.address_source} is not an address. Write it like http://127.0.0.1:8080/v1.")
    if url.username or url.password:
        raise SetupError(f"{endpoint.address_source} holds a password. Give it as {endpoint.key_source} instead.")
    if not re.fullmatch(r"[!-~]*", endpoint.settings.api_key or ""):
        raise SetupError(f"{endpoint.key_source} holds a space or a character that no key has. Copy the key again.")
    for name, value in (endpoint.settings.headers or {}).items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
            raise SetupError(f"The header {name!r} under [providers.{endpoint.provider}] must be one line of ASCII.")
