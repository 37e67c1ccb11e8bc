"""What a service's refusal means: its kind, which tells the loop what could help, and a message for the user."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from midturn.core.base.errors import ModelError
from midturn.models.providers import Endpoint

LONGEST_QUOTE = 300

_OVERFLOW = (
    r"context[_ ]length[_ ]exceeded|prompt is too long|maximum context length|maximum model length"
    r"|exceeds? (the )?(available )?context|input token count.*exceeds|reduce the length|no user query"
)
_SIGNATURE = (
    r"signature.*thinking|thought.signature|different conversation|thinking.*cannot be modified"
    r"|encrypted.content|without its required|item with id 'rs_"
)
_QUOTA = r"insufficient[_ ](quota|balance|credits)|credit balance|billing_(error|hard_limit|not_active)"
_KEY = r"api[_ -]?key.{0,12}(not valid|invalid|expired)|(invalid|incorrect|valid).{0,3}api[_ -]?key"
_NO_MODEL = r"model_not_found|model.{0,80}(not found|not exist)|(invalid|unknown|not a valid) model"
_NO_IMAGES = r"image.{0,40}(not supported|unsupported)|(not support|unknown variant).{0,20}image"
_UNPARSED_CALL = r"failed to parse tool call arguments"

_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class Reported(Exception):
    """An error that a service sent inside a stream, after answering 200."""

    def __init__(self, error: Any) -> None:
        self.error = error


def from_response(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str) -> ModelError:
    """The failure that an answer other than an event stream stands for."""
    try:
        error = msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError):
        error = "" if body.lstrip().startswith("<") else body  # a page of HTML is not worth quoting
    if 300 <= status < 400:
        return ModelError(
            f"{endpoint.address} redirects elsewhere, and midturn sends a key to no other address. "
            f"Set {endpoint.address_source} to the final address."
        )
    if status >= 400:
        return _classify(endpoint, status, headers, *_unwrap(error))
    if isinstance(error, dict) and error.get("error"):
        return from_stream(endpoint, error)
    return ModelError(f"{endpoint.address} did not answer with an event stream. Check {endpoint.address_source}.")


def from_stream(endpoint: Endpoint, error: Any) -> ModelError:
    message, labels = _unwrap(error)
    statuses = (int(label) if re.fullmatch("[45][0-9][0-9]", label) else _STATUS_OF_TYPE.get(label) for label in labels)
    return _classify(endpoint, next(filter(None, statuses), None), {}, message, labels)


def quote(endpoint: Endpoint, text: str) -> str:
    """Someone else's words as one short line, with no key and no control character."""
    for secret in endpoint.settings.secrets:
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)" if len(secret) < 8 else re.escape(secret), "[key]", text)
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split()).rstrip(".")
    return line if len(line) <= LONGEST_QUOTE else f"{line[:LONGEST_QUOTE]}…"


def _unwrap(error: Any) -> tuple[str, list[str]]:
    """The message and the codes of an error, however its service nests them."""
    match error:
        case [inner, *_] | {"error": dict(inner) | str(inner)}:
            return _unwrap(inner)
        case dict():
            message = str(error.get("message") or error.get("detail") or "")
            if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
                message += f": {metadata['raw']}"  # OpenRouter keeps the upstream's own words here
            return message, [str(error[field]) for field in ("code", "type", "status") if error.get(field)]
        case _:
            return str(error or ""), []


def _classify(
    endpoint: Endpoint, status: int | None, headers: Mapping[str, str], message: str, labels: list[str]
) -> ModelError:
    def says(pattern: str) -> bool:
        return bool(re.search(pattern, " ".join([*labels, message[:4000]]), re.IGNORECASE))

    who = endpoint.address
    said = ": ".join(filter(None, [f"HTTP {status}" if status else "", quote(endpoint, message)])) or "no reason given"
    retry = headers.get("x-should-retry")

    if status == 401 or (status in (400, 403) and says(_KEY)):  # not quoted, as services echo a part of the key
        problem = "refused the key" if endpoint.settings.api_key else "needs a key"
        return ModelError(f"{who} {problem} (HTTP {status}). Set {endpoint.key_source} to a valid key.")
    if status == 402 or says(_QUOTA):
        return ModelError(f"The account at {who} is out of credit or quota ({said}). Add credit, or change the model.")
    if status == 413 or (status != 429 and says(_OVERFLOW)):
        advice = "Compact it, or start a new session."
        return ModelError(f"The conversation is too long for {endpoint.name} ({said}). {advice}", "overflow")
    if status in (400, 404, None) and says(_SIGNATURE):
        return ModelError(f"{who} refused the model's earlier reasoning ({said}). Start a new session.", "signature")
    if says(_NO_IMAGES):
        advice = f"Set images = false under [providers.{endpoint.provider}] in the config."
        return ModelError(f"{endpoint.name} takes no images ({said}). {advice}")
    if status == 404 or (status in (400, 422, None) and says(_NO_MODEL)):
        advice = f"Check the model's name, and {endpoint.address_source}."
        return ModelError(f"{who} does not serve the model '{endpoint.model}' ({said}). {advice}")
    if status == 403:
        return ModelError(f"{who} denied access ({said}). Check that {endpoint.key_source} may use '{endpoint.model}'.")

    passing = status is None or status in (408, 409, 429) or (status >= 500 and status != 501)
    # llama.cpp answers 500 to a history that it will never accept.
    if retry == "true" or (passing and retry != "false" and not says(_UNPARSED_CALL)):
        problem = "is limiting requests" if status == 429 else "failed"
        return ModelError(f"{who} {problem} ({said}). Try again shortly.", "transient", _retry_after(headers))
    return ModelError(f"{who} refused the request ({said}). Check the model's settings, or try another model.")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = headers.get(name, "")
        try:
            seconds = float(value) * unit
        except ValueError:
            seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(value)) else math.nan
        if math.isfinite(seconds):
            return max(seconds, 0)
    return None
