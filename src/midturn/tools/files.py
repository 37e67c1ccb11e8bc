"""read_file, write_file and edit_file."""

from __future__ import annotations

import binascii
import contextlib
import io
import os
import sys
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
from midturn.tools.editing import diffs, disk, losses, names, near, splice, syntax

DEFAULT_LINES = 2_000
MAX_CHARACTERS = 50_000
MAX_IMAGE_BYTES = 3_750_000  # 5 MB as base64, the least that any service takes
MAX_QUOTED_CHARACTERS = 4_000
BLOCK_BYTES = 64 * 1024

_ALL = sys.maxsize


class _Known(NamedTuple):
    """A file as the model last knew it."""

    hash: int
    lines_read: int
    """How many it has seen whole, from the top."""


class _Seen:
    """Files as this session's model last knew them, and hashes of what a user was shown for approval."""

    def __init__(self) -> None:
        self.by_model: dict[Path, _Known] = {}
        self.by_user: dict[str | None, tuple[Path, int]] = {}


class _File(NamedTuple):
    path: Path
    old: bytes | None
    stale: bool
    """It has changed since the model read it."""
    lines_read: int
    quotable: bool
    """It is inside the folder. Any other may be one that the model could not read without asking."""


class _Change(NamedTuple):
    file: _File
    new: bytes
    diff: str
    report: str


_Transform = Callable[[ToolContext, _File], tuple[bytes, str]]


@tool(on_steer="interrupt", read_only=True)
async def read_file(
    context: ToolContext,
    path: str,
    offset: Annotated[int, Meta(ge=0)] = 1,
    limit: Annotated[int, Meta(ge=1)] = DEFAULT_LINES,
) -> str | Image:
    """Read a text file, with each line's number and a tab before it, look at an image, or list a folder.

    Args:
        offset: The first line, counted from 1.
        limit: How many lines.
    """
    seen, offset = context.local(_Seen).by_model, max(offset, 1)
    with _explained("read", path):
        real, now, result = await in_thread(_read, context, path, offset, limit)
    if now:
        before = seen[real].lines_read if real in seen and seen[real].hash == now.hash else 0
        seen[real] = _Known(now.hash, max(before, now.lines_read) if offset <= before + 1 else before)
    return result


@tool(on_steer="finish")
async def write_file(context: ToolContext, path: str, content: str) -> str:
    """Create a file and its folders, or replace all its content. To change a part of a file, use edit_file.

    Args:
        path: The file's name, relative to the working folder.
    """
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
    real = Path(os.path.realpath(folder / os.path.expanduser(path)))
    return real if os.path.lexists(real) else Path(os.path.realpath(names.as_on_disk(real)))


@contextlib.contextmanager
def _explained(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"Cannot {verb} {path}: {error.strerror or error}.") from None


def _missing(context: ToolContext, path: Path, otherwise: str) -> ToolError:
    meant = names.suggestions(path, context.folder)
    advice = f"Did you mean {' or '.join(meant)}?" if meant else otherwise
    return ToolError(f"There is no file {context.arguments['path']}. {advice}")


def _read(context: ToolContext, path: str, offset: int, limit: int) -> tuple[Path, _Known | None, str | Image]:
    real = locate(context.folder, path)
    if real.is_dir():
        return real, None, f"{path} is a folder, with:\n{names.listing(real) or '(nothing)'}"
    if not real.exists():
        raise _missing(context, real, f"Paths start from {names.printable(str(context.folder))}.")
    with disk.open_regular(real) as file:
        data = file.read(disk.MAX_BYTES + 1)
        if media_type := image_type(data):
            if len(data) > MAX_IMAGE_BYTES:
                raise ToolError(f"{path} is an image over the limit of {MAX_IMAGE_BYTES:,} bytes. Make a smaller copy.")
            return real, _Known(hash(data), _ALL), Image(media_type, binascii.b2a_base64(data, newline=False).decode())
        if b"\0" in data[:BLOCK_BYTES]:
            raise ToolError(f"{path} is binary or UTF-16. Look at it with a command, such as file, xxd or iconv.")
        whole = len(data) <= disk.MAX_BYTES
        source = io.BytesIO(data) if whole else file
        source.seek(len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0)
        text, lines_read = _numbered(source, offset, limit, diffs.line_count(data) if whole else None, context.mask)
        return real, _Known(hash(data), lines_read) if whole else None, text


def _numbered(
    source: BinaryIO, offset: int, limit: int, total: int | None, mask: Callable[[str], str]
) -> tuple[str, int]:
    """The lines, and the number of the last one before anything is left out."""
    out: list[str] = []
    room, number, whole_to = MAX_CHARACTERS, 0, _ALL
    for number, line in enumerate(_line_starts(source), 1):
        if number < offset:
            continue
        text = mask(diffs.shown(line.removesuffix(b"\n").removesuffix(b"\r")))  # before a cut can split a key
        if len(text) > losses.MAX_LINE_CHARACTERS:
            text, whole_to = text[: losses.MAX_LINE_CHARACTERS] + losses.LINE_CUT, min(whole_to, number - 1)
        text = f"{number}\t{text}"
        if len(out) == limit or (room := room - len(text) - 1) < 0:
            of = f" of {total}" if total else ""
            out.append(f"[Lines {offset} to {number - 1}{of}. Go on with offset={number}.]")
            whole_to = min(whole_to, number - 1)
            break
        out.append(text)
    if number and not out:
        raise ToolError(f"The file ends at line {number}, before offset {offset}.")
    return "\n".join(out) or "(an empty file)", whole_to


def _line_starts(source: BinaryIO) -> Iterator[bytes]:
    """Each line, or as much of it as could ever be shown."""
    while line := source.readline(BLOCK_BYTES):
        yield line
        while line and not line.endswith(b"\n"):
            line = source.readline(BLOCK_BYTES)


def _written(context: ToolContext, file: _File) -> tuple[bytes, str]:
    path, content, old = context.arguments["path"], context.arguments["content"], file.old
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Give the path of a file.")
    if file.stale:
        raise _stale(path)
    new = splice.rewritten(old or b"", content)
    if len(new) > disk.MAX_BYTES:
        raise ToolError(f"The content is larger than the limit of {disk.MAX_BYTES >> 20} MB.")
    if not old:
        return new, f"{'Created' if old is None else 'Wrote'} {path} ({len(new):,} bytes)."
    if MASK in content and any(key.encode() in old for key in context.secrets):
        raise ToolError(f"This would replace a key in {path} by the words {MASK}. Change the rest with edit_file.")
    report = f"Wrote {path} ({len(new):,} bytes). Its lines: {diffs.line_count(new):,}, from {diffs.line_count(old):,}."
    if splice.is_utf8(new) and not splice.is_utf8(old):
        report += " It was not UTF-8, and now it is."
    if gone := losses.unread_and_gone(old, new, file.lines_read):
        report += "\nWarning: this removed content that you had not read. Put it back if it is still wanted."
        report += f"\n{_quoted(context, gone)}" if file.quotable and b"\0" not in old else ""
    return new, report


def _edited(context: ToolContext, file: _File) -> tuple[bytes, str]:
    path, before, after = (context.arguments[name] for name in ("path", "old_string", "new_string"))
    if file.old is None:
        raise _missing(context, file.path, "Create it with write_file.")
    if not before:
        raise ToolError("old_string is empty. Give text that is in the file, or use write_file.")
    if before == after:
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")
    if file.stale and context.arguments["replace_all"]:
        raise _stale(path)
    remark = " The rest has changed since you read it." if file.stale else ""
    try:
        new, count = splice.edited(file.old, before, after, context.arguments["replace_all"], disk.MAX_BYTES)
    except splice.NotThere:
        new, count = splice.edited(file.old, *_as_meant(context, file, file.old), False, disk.MAX_BYTES)
        remark += " Its whitespace or quotes were not as in old_string, and were kept."
    first, last = diffs.changed_lines(file.old, new)
    where = f"line {first}" if first == last else f"lines {first} to {last}"
    return new, f"Edited {path}" + (f" in {count} places, {where}." if count > 1 else f" at {where}.") + remark


def _as_meant(context: ToolContext, file: _File, data: bytes) -> tuple[str, str]:
    """An edit whose text is not in the file is mended, or refused with what is there."""
    old, new = (context.arguments[name].replace("\r\n", "\n") for name in ("old_string", "new_string"))
    advice = "Read the file again, and copy the text exactly, without the line numbers."
    if b"\0" in data:
        advice = "The file is binary or UTF-16, so its text cannot be matched. Convert it first, with iconv."
    elif len(data) + len(old) <= near.MAX_BYTES:
        text = diffs.shown(data.removeprefix(BOM_UTF8)).replace("\r\n", "\n")
        if mended := near.mended(text, old, new):
            return mended
        if file.quotable and (span := near.closest(text, old)):
            lines = text.removesuffix("\n").split("\n")[span.start : span.stop]
            numbered = [f"{number}\t{line}" for number, line in enumerate(lines, span.start + 1)]
            advice = f"Copy it exactly, without the line numbers. The closest text is:\n{_quoted(context, numbered)}"
    raise ToolError(f"old_string is not in the file. {advice}")


def _stale(name: str) -> ToolError:
    return ToolError(f"{name} has changed since you read it. Read it again, then make your change.")


def _quoted(context: ToolContext, lines: list[str]) -> str:
    text = context.mask("\n".join(lines))
    return text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:MAX_QUOTED_CHARACTERS]}\n[And more.]"


async def _plan(transform: _Transform, context: ToolContext) -> _Change:
    name, seen = context.arguments["path"], context.local(_Seen)
    approved = seen.by_user.pop(context.call_id, None)

    def plan() -> _Change:
        path = locate(context.folder, name)
        old = disk.content(path)
        if approved and approved != (path, hash(old)):
            raise ToolError(f"{name} changed while this call waited for approval. Read it, then make your change.")
        known = seen.by_model.get(path, _Known(hash(old), 0))
        stale = old is not None and known.hash != hash(old)
        file = _File(path, old, stale, known.lines_read, path.is_relative_to(context.folder))
        new, report = transform(context, file)
        if old:
            losses.refuse_read_back(old, new)
        report = "\n".join(filter(None, (report, losses.elision(old or b"", new), syntax.remark(path, old, new))))
        return _Change(file, new, diffs.unified(name, old, new), report)

    with _explained("write", name):
        return await in_thread(plan)


async def _preview(transform: _Transform, context: ToolContext) -> Preview:
    change = await _plan(transform, context)
    context.local(_Seen).by_user[context.call_id] = change.file.path, hash(change.file.old)
    return Preview(change.diff, "diff")


async def _make(transform: _Transform, context: ToolContext) -> str:
    context.if_cut(lambda: "Nothing was written.")
    change = await _plan(transform, context)
    file = change.file
    await context.will_write(file.path, change.new)

    def write() -> None:
        context.if_cut(lambda: "The write had begun.")
        disk.replace(file.path, file.old, change.new)

    with _explained("write", context.arguments["path"]):
        await in_thread_to_the_end(write)
    if not file.stale:  # or a write of the whole could undo what the model has still not seen
        lines_read = _ALL if transform is _written else file.lines_read
        context.local(_Seen).by_model[file.path] = _Known(hash(change.new), lines_read)
    context.show_diff(change.diff)
    return change.report


write_file.preview = partial(_preview, _written)
edit_file.preview = partial(_preview, _edited)
write_file.tells_writes = edit_file.tells_writes = True

TOOLS: list[Tool] = [read_file, write_file, edit_file]
