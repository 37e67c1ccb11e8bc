"""Tools: functions that the model may call."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, overload

import msgspec

from midturn.core.base import threads
from midturn.core.base.errors import SetupError, ToolError
from midturn.core.types.model import ToolSpec
from midturn.core.work.context import ToolContext

OnSteer = Literal["detach", "interrupt", "finish"]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n?|\n)*)", re.M)


@dataclass(frozen=True)
class Preview:
    """What a call would do, for whoever must approve it."""

    detail: str
    format: Literal["text", "command", "diff"] = "text"


class Tool:
    """Made by `@tool`. Subclass it for a tool whose schema does not come from a function."""

    def __init__(
        self, name: str, *, on_steer: OnSteer = "detach", read_only: bool = False, parallel: bool | None = None
    ) -> None:
        if not _NAME.fullmatch(name):
            raise SetupError(f"{name!r} cannot name a tool. Use up to 64 letters, digits, '_' and '-'.")
        if on_steer not in typing.get_args(OnSteer):
            raise SetupError(f"on_steer must be 'detach', 'interrupt' or 'finish', not {on_steer!r}.")
        self.name = name
        self.on_steer = on_steer
        self.read_only = read_only
        self.parallel = read_only if parallel is None else parallel
        self.preview: Callable[[ToolContext], Awaitable[Preview]] | None = None
        """It may raise `ToolError` for a call that is bound to fail, which spares the user the question."""

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @cached_property
    def spec(self) -> ToolSpec:
        raise NotImplementedError

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Check what the model sent and fill in defaults, or raise `ToolError`."""
        return arguments

    async def run(self, context: ToolContext) -> object:
        """Return text, an `Image`, a list of those, or anything that JSON can hold."""
        raise NotImplementedError


class Toolbox(Protocol):
    """Tools that arrive or change while the session runs, as an MCP server's do."""

    async def tools(self) -> list[Tool]:
        """Asked before each step. It may wait a bounded time for a catalogue that is on its way."""


class FunctionTool(Tool):
    def __init__(self, function: Callable[..., Any], name: str | None = None, **traits: Any) -> None:
        super().__init__(name or function.__name__, **traits)
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @cached_property
    def spec(self) -> ToolSpec:
        description, described = _read_docstring(inspect.getdoc(self.function) or "")
        schema = _object_schema(self._arguments)
        for name, text in described.items():
            if name in schema["properties"]:
                schema["properties"][name].setdefault("description", text)
        # Through JSON, so that it equals the copy in a reopened journal.
        return ToolSpec(self.name, description or self.name, msgspec.json.decode(msgspec.json.encode(schema)))

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(msgspec.convert(arguments, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            takes = ", ".join(f.name + ("" if f.required else "?") for f in msgspec.structs.fields(self._arguments))
            raise ToolError(f"Bad arguments: {error}. Call it again as {self.name}({takes}).") from None

    async def run(self, context: ToolContext) -> object:
        wanted = {name: context for name, hint in self._hints.items() if hint is ToolContext}
        return await threads.call(self.function, **context.arguments, **wanted)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return typing.get_type_hints(self.function, include_extras=True)

    @cached_property
    def _arguments(self) -> type[msgspec.Struct]:
        fields: list[Any] = [
            (name, self._hints.get(name, Any), msgspec.NODEFAULT if given.default is given.empty else given.default)
            for name, given in inspect.signature(self.function).parameters.items()
            if self._hints.get(name) is not ToolContext and given.kind not in (given.VAR_POSITIONAL, given.VAR_KEYWORD)
        ]
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


@overload
def tool(function: Callable[..., Any], /) -> FunctionTool: ...
@overload
def tool(
    *, name: str | None = None, on_steer: OnSteer = "detach", read_only: bool = False, parallel: bool | None = None
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a tool of a sync or async function. Its type hints and docstring become the schema.

    `on_steer` says what a steer does to a running call. A `read_only` tool changes nothing, so it is allowed in
    plan mode and, unless `parallel` says otherwise, runs side by side with others like it.
    """
    return FunctionTool(function, **options) if function else lambda function: FunctionTool(function, **options)


def _read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The description, and what an `Args:` section says of each argument."""
    section = _ARGS_SECTION.search(docstring)
    if not section:
        return docstring.strip(), {}
    entries = re.findall(r"^(\w+)(?: \(.*?\))?: *(.*(?:\n[ \t]+.*)*)", inspect.cleandoc("\n" + section[1]), re.M)
    return docstring.replace(section[0], "").strip(), {name: " ".join(text.split()) for name, text in entries}


def _object_schema(arguments: type[msgspec.Struct]) -> dict[str, Any]:
    """Services want the object itself at the top, where msgspec puts a reference to it."""
    (top,), definitions = msgspec.json.schema_components([arguments])
    schema: dict[str, Any] = definitions.pop(top["$ref"].rpartition("/")[2])
    del schema["title"]
    for name, field in schema["properties"].items():
        # "X or null, null by default" only says that it is optional, and several services reject the union.
        kinds = [kind for kind in field.get("anyOf", ()) if kind != {"type": "null"}]
        if len(kinds) == 1 and field.get("default", ...) is None:
            schema["properties"][name] = kinds[0] | {k: v for k, v in field.items() if k not in ("anyOf", "default")}
    return schema | {"$defs": definitions} if definitions else schema
