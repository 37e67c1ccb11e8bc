"""Making a tool of a function."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Callable
from functools import cached_property
from typing import Any, overload

import msgspec

from midturn.core.base import threads
from midturn.core.base.errors import ToolError
from midturn.core.types.model import ToolSpec
from midturn.core.types.tool import OnSteer, Tool, ToolContext

_ARGS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n?|\n)*)", re.M)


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
