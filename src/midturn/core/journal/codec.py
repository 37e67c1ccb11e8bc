"""The journal's bytes: one JSON record a line."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterator

import msgspec

from midturn.base import patterns
from midturn.base.errors import SetupError
from midturn.core.journal.upgrade import upgrade
from midturn.core.types.events import FORMAT, AnyRecord, Created, Opened, Record

BLOCK_BYTES = 128 << 10

_encoder = msgspec.json.Encoder()
# Quotes inside a JSON string are escaped, so no text can look like the start of a record.
_RECORD_START = patterns.lazy(r'\{"type":"[a-z_]+","seq":')


class _Header(msgspec.Struct):
    format: int


@functools.cache
def _decoder() -> msgspec.json.Decoder[AnyRecord]:
    """Make the decoder on first use. That takes milliseconds, which a new session need not spend."""
    return msgspec.json.Decoder(AnyRecord)


def encode(record: Record) -> bytes:
    return _encoder.encode(record) + b"\n"


def load(data: bytes) -> tuple[list[Record], int]:
    """Return a whole journal's records in the present format, and the number of damaged lines."""
    records, damaged = decode(data)
    for record in records:
        if isinstance(record, Opened):  # a newer release goes on with an old journal, whose header stays as it is
            _require_known(record.format)
    return upgrade(records), damaged


def decode(data: bytes) -> tuple[list[Record], int]:
    """Return every whole record as it was stored, and the number of damaged lines."""
    records: list[Record] = []
    damaged = 0
    for number, block in enumerate(_blocks(data.removeprefix(b"\xef\xbb\xbf"))):
        if number == 0:
            _check_format(block.splitlines()[0])
        if whole := _if_undamaged(block):
            records += whole
            continue
        for line in block.splitlines():
            try:
                records.append(_decoder().decode(line))
            except ValueError:
                damaged += bool(line.strip())
                records += _salvage(line)
    return _once_each(records), damaged


def decode_line(line: bytes) -> list[Record]:
    """Return a line's record, or what can be saved of a damaged one. The journal's format is not checked."""
    try:
        return [_decoder().decode(line)]
    except ValueError:
        return list(_salvage(line))


def _blocks(data: bytes) -> Iterator[bytes]:
    """Cut it at line breaks. Decoding holds the interpreter even from a thread, so it is done a little at a time."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + BLOCK_BYTES) + 1 or len(data)
        yield data[start:end]
        start = end


def _if_undamaged(block: bytes) -> list[AnyRecord] | None:
    try:
        records = _decoder().decode_lines(block)
    except ValueError:
        return None
    return records if len(records) == block.rstrip(b"\n").count(b"\n") + 1 else None


def _once_each(records: list[Record]) -> list[Record]:
    """Drop repeated records. A store that took an append late, after it had been tried again, holds it twice."""
    first: dict[int, Record] = {}
    return [r for r in records if (seen := first.setdefault(r.seq, r)) is r or seen != r]


def header_of_any_format(line: bytes) -> Created | None:
    """Read the record that every format starts with, so that even a journal too new to open can be listed."""
    try:
        return msgspec.json.decode(line, type=Created)
    except ValueError:
        return None


def _check_format(line: bytes) -> None:
    with contextlib.suppress(ValueError):
        _require_known(msgspec.json.decode(line, type=_Header).format)


def _require_known(format: int) -> None:
    if format > FORMAT:
        raise SetupError(
            f"This session's journal is in format {format}, and this midturn reads up to format {FORMAT}. "
            "Upgrade midturn to open it."
        )


def _salvage(line: bytes) -> Iterator[Record]:
    """Yield the whole records on a damaged line, since damage can take a line break with it."""
    text = line.decode(errors="surrogateescape")
    for start in _RECORD_START.finditer(text):
        with contextlib.suppress(ValueError, RecursionError):
            end = json.JSONDecoder().raw_decode(text, start.start())[1]
            yield _decoder().decode(text[start.start() : end])
