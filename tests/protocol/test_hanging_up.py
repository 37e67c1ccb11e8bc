"""A client of the socket that leaves before its commands have been read."""

import asyncio
import socket

import pytest

from midturn import Agent, FileStore
from midturn.protocol.socket.address import socket_path
from midturn.testing import ScriptedModel


@pytest.mark.parametrize("turns", range(16))
async def test_a_message_is_taken_although_an_earlier_answer_could_not_be_written(turns):
    """L2: the owner is as good as suspended while this test does not yield."""
    store = FileStore()
    async with Agent(ScriptedModel(), store=store).session() as session:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(socket_path(store, session.id)))
            client.sendall(b'{"type": "look"}\n' * 3)
            for _ in range(turns):
                await asyncio.sleep(0)
            client.sendall(b'{"type": "look"}\n' * 3 + b'{"type": "send", "text": "sent meanwhile"}\n')
        async with asyncio.timeout(10):
            async for _ in session.events():
                if session.messages():
                    break
        assert [message.text for message in session.messages()] == ["sent meanwhile"]
