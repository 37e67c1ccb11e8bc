"""An owner in another process that closes between its hello and its answer."""

import pytest

from midturn import Agent, Closed, FileStore
from midturn.host.owners import Moved
from midturn.host.socket_peers import SocketPeers
from midturn.protocol import commands
from midturn.protocol.socket import server
from midturn.testing import ScriptedModel


async def test_what_is_safe_to_ask_again_goes_to_the_next_owner(monkeypatch, tmp_path):
    async def hang_up(peer, line_server):
        await peer._stream.reader.readline()
        peer._writer.transport.abort()
        yield b""

    monkeypatch.setattr(server._Accepted, "_lines", hang_up)
    store = FileStore(tmp_path / "sessions")
    async with Agent(ScriptedModel(), store=store).session() as session:
        await session.run("hello")
        owner = (await SocketPeers(store).locate(session.id)).owner
        with pytest.raises(Moved):
            await anext(owner.events(0))
        with pytest.raises(Moved):
            await owner.execute(commands.Look())
        with pytest.raises(Closed):
            await owner.execute(commands.Undo())
