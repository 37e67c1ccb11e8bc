"""Finding a call that a model wrote into its text, where nothing runs it."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from midturn.base import patterns
from midturn.base.markdown import without_code
from midturn.core.types.model import is_json_object

Schemas = Mapping[str, dict[str, Any]]
"""The schema of each tool's arguments, by the tool's name."""

LONGEST_CALL = 200_000
NAME_WITHIN = 300
"""Characters from the start of a model's markup to the tool's name."""

_MARKUP = patterns.lazy(
    r"<(?:\w+:)?(?:tool_call|tool_use|function_call)s?>\s*(?:[<{\[]|[\w-]+ ?[<({\n])"  # Qwen, GLM, MiniMax, Claude
    r"|<(?:\w+:)?invoke name=|<function="  # Claude, Qwen Coder, Llama
    r"|<[|｜]\w*(?:tool|python_tag)[^\s>]*>(?! )"  # the special tokens of Kimi, Gemma, Llama and DeepSeek V3
    r"|\[TOOL_(?:CALLS|REQUEST)\](?! \w)|to=functions\."  # Mistral, LM Studio, gpt-oss
)
_DSML = patterns.lazy(r"^<[|｜]+DSML[|｜]|<[|｜]+DSML[|｜]+\s*invoke name=", re.M)
_TOOL_CODE = patterns.lazy(r"^```tool_code\n\s*(?:print\()?(?:\w+\.)?(\w+)\((?:(?!```).*\n)*```\Z", re.M)
"""Gemma's markup is itself a fence."""
_FINAL_FENCE = patterns.lazy(r"^```\w*\n((?:(?!```).*\n)*)```\Z", re.M)
_JSON_START = patterns.lazy(r"^[\[{]", re.M)
_NAME_FIELDS = ("name", "tool", "tool_name", "function")
_ARGUMENT_FIELDS = ("arguments", "parameters", "args", "input")
_TYPES = {"string": str, "integer": int, "number": (int, float), "boolean": bool, "array": list, "object": dict}


def is_call(text: str, schemas: Schemas, *, typed: bool) -> bool:
    """Tell whether a reply is a call: a model's own markup outside code, or a tool's name with fitting arguments.

    If a `typed` answer was asked for, JSON is that answer, whatever it looks like.
    """
    text = text.strip()
    if not schemas or _is_only_words(text) or (typed and is_json_object(text)):
        return False
    prose = without_code(text)
    tool_code = _TOOL_CODE.search(text)
    if _has_markup(prose, schemas) or (tool_code and tool_code[1] in schemas):
        return True
    if typed:
        return False
    fence = _FINAL_FENCE.match(text)
    if fence:
        return _spells_call(fence[1], schemas)
    start = _JSON_START.search(prose)
    return start is not None and _spells_call(text[start.start() :], schemas)


def ends_in_quoted_call(text: str, schemas: Schemas) -> bool:
    """Tell whether a reply ends in a block of code that holds a call. It may be an example, or be meant to run."""
    if _is_only_words(text):
        return False
    fence = _FINAL_FENCE.search(text.rstrip()[-LONGEST_CALL:])
    return fence is not None and _spells_call(fence[1], schemas)


def _is_only_words(text: str) -> bool:
    """Every form of a call has one of these signs. Looking for them spares most replies the patterns."""
    return not any(sign in text for sign in "<[{`=")


def _has_markup(prose: str, schemas: Schemas) -> bool:
    for mark in _MARKUP.finditer(prose):
        words = re.findall(r"[\w-]+", prose[mark.start() : mark.start() + NAME_WITHIN])
        if any(word in schemas for word in words):
            return True
    return _DSML.search(prose) is not None


def _spells_call(text: str, schemas: Schemas) -> bool:
    """Tell whether the text starts with a call that fits its tool, as JSON or as Llama's list of Python calls."""
    if len(text) > LONGEST_CALL:
        return False
    name, arguments = _json_call(text) or _json_call(text.partition("\n")[0]) or _python_call(text) or ("", {})
    return name in schemas and _fits(arguments, schemas[name])


def _json_call(text: str) -> tuple[str, dict[str, Any]] | None:
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    match value:
        case [dict(fields), *_] | dict(fields):
            name = next((fields[field] for field in _NAME_FIELDS if field in fields), None)
            arguments = next((fields[field] for field in _ARGUMENT_FIELDS if field in fields), None)
            if isinstance(name, str) and isinstance(arguments, dict):
                return name, arguments
    return None


def _python_call(text: str) -> tuple[str, dict[str, Any]] | None:
    if not re.match(r"\[\w+\(", text):
        return None
    try:
        match ast.parse(text, mode="eval").body:
            case ast.List(elts=[ast.Call(func=ast.Name(id=name), args=[], keywords=keywords), *_]):
                return name, {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    return None


def _fits(arguments: dict[str, Any], schema: dict[str, Any]) -> bool:
    """Tell whether the arguments have the names and the types that the schema asks for."""
    properties = schema.get("properties") or {}
    if not set(schema.get("required") or ()) <= set(arguments) <= set(properties):
        return False
    return all(_has_type(value, properties[name]) for name, value in arguments.items())


def _has_type(value: object, schema: object) -> bool:
    stated = schema.get("type") if isinstance(schema, dict) else None
    kind: Any = _TYPES.get(str(stated), object)
    return isinstance(value, kind)
