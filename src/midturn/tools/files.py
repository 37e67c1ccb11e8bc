"""read_file, write_file and edit_file."""

from __future__ import annotations

import binascii
import contextlib
import io
import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO, NamedTuple

from msgspec import Meta

from midturn.core.base.errors import ToolError
from midturn.core.base.secrets import MASK
from midturn.core.base.threads import in_thread, in_thread_to_the_end
from midturn.core.types.function import tool
from midturn.core.types.images import image_type
from midturn.core.types.messages import Image
from midturn.core.types.tool import Preview, Tool, ToolContext
from midturn.tools import disk, splice

DEFAULT_LINES = 2_000
MAX_LINE_CHARACTERS = 2_000
MAX_CHARACTERS = 50_000
MAX_IMAGE_BYTES = 3_750_000  # 5 MB as base64, the least that any service takes
BLOCK_BYTES = 64 * 1024


class _Seen:
    """Hashes of files' content, as this session's model last knew it and as a user was shown it for approval."""

    def __init__(self) -> None:
        self.by_model: dict[Path, int] = {}
        self.by_user: dict[str | None, tuple[Path, int]] = {}


class _Change(NamedTuple):
    path: Path
    old: bytes | None
    new: bytes
    diff: str
    report: str


_Transform = Callable[[ToolContext, bytes | None], tuple[bytes, str]]


@tool(on_steer="interrupt", read_only=True)
async def read_file(
    context: ToolContext,
    path: str,
    offset: Annotated[int, Meta(ge=0)] = 1,
    limit: Annotated[int, Meta(ge=1)] = DEFAULT_LINES,
) -> str | Image:
    """Read a text file, with each line's number and a tab before it, or look at a PNG, JPEG, GIF or WebP image.

    Args:
        offset: The first line, counted from 1.
        limit: How many lines.
    """
    with _explained("read", path):
        real, known, result = await in_thread(_read, context, path, max(offset, 1), limit)
    if known is not None:
        context.local(_Seen).by_model[real] = known
    return result


@tool(on_steer="finish")
async def write_file(context: ToolContext, path: str, content: str) -> str:
    """Create a file and its folders, or replace all its content. To change a part of a file, use edit_file."""
    return await _make(_written, context)


@tool(on_steer="finish")
async def edit_file(
    context: ToolContext, path: str, old_string: str, new_string: str, replace_all: bool = False
) -> str:
    """Replace text in a file.

    Args:
        old_string: The exact text, without line numbers. It must occur once, unless replace_all is set.
    """
    return await _make(_edited, context)


def locate(folder: Path, path: str) -> Path:
    """What a tool's `path` argument names, with `~` and every link resolved. This blocks."""
    if "\0" in path:
        raise ToolError("A path cannot hold a NUL character.")
    return Path(os.path.realpath(folder / os.path.expanduser(path)))


@contextlib.contextmanager
def _explained(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = " List its files with glob." if isinstance(error, IsADirectoryError) and verb == "read" else ""
        raise ToolError(f"Cannot {verb} {path}: {error.strerror or error}.{advice}") from None


def _read(context: ToolContext, path: str, offset: int, limit: int) -> tuple[Path, int | None, str | Image]:
    real = locate(context.folder, path)
    with disk.open_regular(real) as file:
        data = file.read(disk.MAX_BYTES + 1)
        known = hash(data) if len(data) <= disk.MAX_BYTES else None
        if media_type := image_type(data):
            if len(data) > MAX_IMAGE_BYTES:
                raise ToolError(f"{path} is an image over the limit of {MAX_IMAGE_BYTES:,} bytes. Make a smaller copy.")
            return real, known, Image(media_type, binascii.b2a_base64(data, newline=False).decode())
        if b"\0" in data[:BLOCK_BYTES]:
            raise ToolError(f"{path} is binary or UTF-16. Look at it with a command, such as file, xxd or iconv.")
        source = file if known is None else io.BytesIO(data)
        source.seek(len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0)
        total = None if known is None else data.count(b"\n") + (not data.endswith(b"\n"))
        return real, known, _numbered(source, offset, limit, total, context.mask)


def _numbered(source: BinaryIO, offset: int, limit: int, total: int | None, mask: Callable[[str], str]) -> str:
    out: list[str] = []
    room, number = MAX_CHARACTERS, 0
    for number, line in enumerate(_line_starts(source), 1):
        if number < offset:
            continue
        text = mask(splice.shown(line.removesuffix(b"\n").removesuffix(b"\r")))  # before a cut can split a key
        if len(text) > MAX_LINE_CHARACTERS:
            text = f"{text[:MAX_LINE_CHARACTERS]}[The rest of this line is left out.]"
        text = f"{number}\t{text}"
        if len(out) == limit or (room := room - len(text) - 1) < 0:
            of = f" of {total}" if total else ""
            out.append(f"[Lines {offset} to {number - 1}{of}. Go on with offset={number}.]")
            break
        out.append(text)
    if number and not out:
        raise ToolError(f"The file ends at line {number}, before offset {offset}.")
    return "\n".join(out) or "(an empty file)"


def _line_starts(source: BinaryIO) -> Iterator[bytes]:
    """Each line, or as much of it as could ever be shown."""
    while line := source.readline(BLOCK_BYTES):
        yield line
        while line and not line.endswith(b"\n"):
            line = source.readline(BLOCK_BYTES)


def _written(context: ToolContext, old: bytes | None) -> tuple[bytes, str]:
    path, content = context.arguments["path"], context.arguments["content"]
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Give the path of a file.")
    new = splice.rewritten(old or b"", content)
    if len(new) > disk.MAX_BYTES:
        raise ToolError(f"The content is larger than the limit of {disk.MAX_BYTES >> 20} MB.")
    if old and MASK in content and any(key.encode() in old for key in context.secrets):
        raise ToolError(f"This would replace a key in {path} by the words {MASK}. Change the rest with edit_file.")
    kept = "" if new == content.encode() else " Its CRLF line ends or BOM were kept."
    return new, f"{'Created' if old is None else 'Wrote'} {path} ({len(new):,} bytes).{kept}"


def _edited(context: ToolContext, old: bytes | None) -> tuple[bytes, str]:
    path, before, after = (context.arguments[name] for name in ("path", "old_string", "new_string"))
    if old is None:
        raise ToolError(f"There is no file {path}. Create it with write_file.")
    if not before:
        raise ToolError("old_string is empty. Give text that is in the file, or use write_file.")
    if before == after:
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")
    new, count = splice.edited(old, before, after, context.arguments["replace_all"], disk.MAX_BYTES)
    return new, f"Edited {path}" + (f" in {count} places." if count > 1 else ".")


async def _plan(transform: _Transform, context: ToolContext) -> _Change:
    name, seen = context.arguments["path"], context.local(_Seen)
    approved = seen.by_user.pop(context.call_id, None)

    def plan() -> _Change:
        path = locate(context.folder, name)
        old = disk.content(path)
        if old is not None and seen.by_model.get(path, hash(old)) != hash(old):
            raise ToolError(f"{name} has changed since you read it. Read it again, then make your change.")
        if approved and approved != (path, hash(old)):
            raise ToolError(f"{name} changed while this call waited for approval. Read it, then make your change.")
        new, report = transform(context, old)
        return _Change(path, old, new, splice.diff(name, old, new), report)

    with _explained("write", name):
        return await in_thread(plan)


async def _preview(transform: _Transform, context: ToolContext) -> Preview:
    change = await _plan(transform, context)
    context.local(_Seen).by_user[context.call_id] = change.path, hash(change.old)
    return Preview(change.diff, "diff")


async def _make(transform: _Transform, context: ToolContext) -> str:
    context.if_cut(lambda: "Nothing was written.")
    change = await _plan(transform, context)

    def write() -> None:
        context.if_cut(lambda: "The write had begun.")
        disk.replace(change.path, change.old, change.new)

    with _explained("write", context.arguments["path"]):
        await in_thread_to_the_end(write)
    context.local(_Seen).by_model[change.path] = hash(change.new)
    context.show_diff(change.diff)
    return change.report


write_file.preview = partial(_preview, _written)
edit_file.preview = partial(_preview, _edited)

TOOLS: list[Tool] = [read_file, write_file, edit_file]
