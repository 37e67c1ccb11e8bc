"""A history that is encoded a little at a time equals one that is encoded at once."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from midturn import Prompt, Request
from midturn.models.wires import history


def plain(entry, position):
    return [{"text": entry.text * 2000}]


def marked(entry, position):
    return [{"marked": entry.text}]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 70, 300]), st.integers(1, 300), st.integers(1, 200)), max_size=6))
def test_whatever_is_dropped_added_or_encoded_differently(changes):
    async def check():
        kept, entries = history.EncodedHistory("model", plain), []
        for number, (dropped, added, back) in enumerate(changes):
            entries = entries[: len(entries) - dropped] + [Prompt(f"{number}.{n}") for n in range(added)]
            at = max(len(entries) - back, 0)
            sent = await kept.encode(Request(system="", history=entries), {at: marked})
            expected = (
                f'{{"marked":"{e.text}"}},' if n == at else f'{{"text":"{e.text * 2000}"}},'
                for n, e in enumerate(entries)
            )
            assert b"".join(sent) == "".join(expected).encode()

    asyncio.run(check())
