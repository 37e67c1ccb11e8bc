import pytest

from midturn.core.journal import codec
from midturn.events import Renamed

RECORDS = [Renamed(seq=seq, title=f"title {seq}") for seq in range(1, 21)]
LINES = [codec.encode(record) for record in RECORDS]


@pytest.fixture(autouse=True, params=[1, 200, codec.BLOCK_BYTES])
def block_size(request, monkeypatch):
    monkeypatch.setattr(codec, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\n\n"])
def test_a_whole_journal_is_the_same_wherever_its_blocks_end(line_end):
    data = b"".join(LINES).replace(b"\n", line_end)
    assert codec.decode(data) == codec.decode(data.rstrip()) == (RECORDS, 0)


def test_damage_costs_only_its_own_line_and_is_counted():
    for at, line in enumerate(LINES[:-1]):
        before, after = b"".join(LINES[:at]), b"".join(LINES[at + 1 :])
        assert codec.decode(before + line[:9] + b"\n" + after) == (RECORDS[:at] + RECORDS[at + 1 :], 1)
        assert codec.decode(before + line[:-1] + after) == (RECORDS, 1)
