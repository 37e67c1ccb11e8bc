"""Changing a file's bytes by the model's text. The model sees neither a BOM nor the CR of a CRLF, so both are kept."""

from __future__ import annotations

import io
import re
from codecs import BOM_UTF8

from midturn.core.base.errors import ToolError

MAX_COMPARED_LINES = 20_000
MAX_DIFF_CHARACTERS = 200_000
CONTEXT_LINES = 3


def shown(data: bytes) -> str:
    """A byte that is not UTF-8 is written as `\\xNN`, which `edited` takes back."""
    return data.decode(errors="backslashreplace")


def edited(data: bytes, old_string: str, new_string: str, every: bool, limit: int) -> tuple[bytes, int]:
    """The new content, and how many places were changed."""
    old, new = old_string.encode(), new_string.encode()
    pattern = _pattern(old)
    if not (first := pattern.search(data)) and shown(data).encode() != data:
        old, new = _unescaped(old), _unescaped(new)
        pattern = _pattern(old)
        first = pattern.search(data)
    if not first:
        raise ToolError(f"old_string is not in the file. {_near_miss(data, old)}")
    if not every and (second := pattern.search(data, first.start() + 1)):
        lines = [data.count(b"\n", 0, match.start()) + 1 for match in (first, second)]
        raise ToolError(
            f"old_string is in the file more than once, first at lines {lines[0]} and {lines[1]}. "
            "Add the lines around the one you mean, or set replace_all."
        )
    size = len(data)

    def replacement(match: re.Match[bytes]) -> bytes:
        nonlocal size
        # A model that writes the CRs itself means them.
        fitted = new if b"\r\n" in old or b"\r\n" in new else _with_endings(new, match)
        if (size := size + len(fitted) - len(match[0])) > limit:
            raise ToolError(f"The file would be larger than the limit of {limit >> 20} MB.")
        return fitted

    return pattern.subn(replacement, data)


def rewritten(data: bytes, content: str) -> bytes:
    """New content for a whole file, with its BOM, and with CRLF if most of its lines had that."""
    new = content.encode()
    if b"\r" not in new and data.count(b"\r\n") * 2 > data.count(b"\n"):
        new = new.replace(b"\n", b"\r\n")
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if data.startswith(BOM_UTF8) else new


def diff(name: str, old: bytes | None, new: bytes) -> str:
    """A unified diff, for people to read."""
    from difflib import SequenceMatcher

    before, after = _lines(old or b""), _lines(new)
    # Comparing is quadratic at worst, so it is kept to the part that differs.
    start = max(0, _shared(before, after) - CONTEXT_LINES)
    before, after = before[start:], after[start:]
    if (end := _shared(before[::-1], after[::-1]) - 2 * CONTEXT_LINES) > 0:
        before, after = before[:-end], after[:-end]
    if len(before) + len(after) > MAX_COMPARED_LINES:
        hunks = [[("replace", 0, len(before), 0, len(after))]]
    else:
        hunks = [list(hunk) for hunk in SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT_LINES)]

    out = [f"--- {'/dev/null' if old is None else name}\n+++ {name}\n".encode()]
    for hunk in hunks:
        (_, a, _, b, _), (_, _, a_end, _, b_end) = hunk[0], hunk[-1]
        out.append(b"@@ -%d,%d +%d,%d @@\n" % (start + a + (a_end > a), a_end - a, start + b + (b_end > b), b_end - b))
        for kind, a, a_end, b, b_end in hunk:
            out += [_marked(b" " if kind == "equal" else b"-", line) for line in before[a:a_end]]
            out += [_marked(b"+", line) for line in after[b:b_end] if kind != "equal"]
    text = shown(b"".join(out)).replace("\r\n", "\n")
    if len(text) <= MAX_DIFF_CHARACTERS:
        return text
    cut = text.rindex("\n", 0, MAX_DIFF_CHARACTERS) + 1
    left_out = text.count("\n", cut)
    return f"{text[:cut]}\\ {left_out:,} more lines of this diff are not shown\n"


def _marked(mark: bytes, line: bytes) -> bytes:
    return mark + line.removeprefix(BOM_UTF8) + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _shared(one: list[bytes], other: list[bytes]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _lines(data: bytes) -> list[bytes]:
    return io.BytesIO(data).readlines()


def _pattern(old: bytes) -> re.Pattern[bytes]:
    lines = [old] if b"\r\n" in old else old.split(b"\n")
    return re.compile(rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, lines)))


def _unescaped(text: bytes) -> bytes:
    return re.sub(rb"\\x([89a-f][0-9a-f])", lambda match: bytes.fromhex(match[1].decode()), text)


def _with_endings(new: bytes, match: re.Match[bytes]) -> bytes:
    """Each line ends as the one that it replaces did. An added line ends like the one where the match starts."""
    if b"\n" not in new:
        return new
    data, start = match.string, match.start()
    nearest = data.find(b"\n", start)
    nearest = data.rfind(b"\n") if nearest < 0 else nearest
    usual = b"\r\n" if nearest > 0 and data[nearest - 1 : nearest] == b"\r" else b"\n"
    endings: list[bytes] = re.findall(rb"\r?\n", match[0])
    if set(endings) <= {usual}:
        return new.replace(b"\n", usual)

    from difflib import SequenceMatcher

    *lines, last = new.split(b"\n")
    chosen = [usual] * len(lines)
    for _, a, a_end, b, b_end in SequenceMatcher(None, re.split(rb"\r?\n", match[0])[:-1], lines).get_opcodes():
        count = min(a_end - a, b_end - b)
        chosen[b : b + count] = endings[a : a + count]
    return b"".join(line + ending for line, ending in zip(lines, chosen, strict=True)) + last


def _near_miss(data: bytes, old: bytes) -> str:
    if b"\0" in data:
        return "The file is binary or UTF-16, so its text cannot be matched. Convert it first, with iconv."
    words = old.split()
    if words and (match := re.search(rb"\s+".join(map(re.escape, words)), data)):
        line = data.count(b"\n", 0, match.start()) + 1
        return f"Line {line} has it with other whitespace. Copy it exactly as read_file shows it."
    return "Read the file again, and copy the text exactly, without the line numbers."
