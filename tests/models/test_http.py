"""The HTTP under the wires: spare connections, proxies, and the ways in which servers frame an answer."""

import asyncio
import contextlib
import gc
import gzip
import itertools
import os
import socket
import ssl
import stat
from ipaddress import ip_address

import anyio
import pytest
from cryptography import x509
from hypothesis import given, settings
from hypothesis import strategies as st

from midturn import Agent, MemoryStore
from midturn.base.errors import ModelError
from midturn.core.types.messages import text_in
from midturn.models import Price, Provider, resolve
from midturn.models.wires.client import HttpClient
from midturn.models.wires.http.connection import HAS_LOW_WATER_MARK
from midturn.models.wires.http.events import Event, EventSplitter
from midturn.models.wires.http.route import Route, tls_context
from support.certificates import write_certificate
from support.model_requests import DONE, ask, held
from support.wire_writers import sse

EVENTS = sse({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}) + DONE
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
WHOLE = STREAM + b"Content-Length: %d\r\n\r\n%b" % (len(EVENTS), EVENTS)
ENDLESS = STREAM + b"\r\n"


@pytest.fixture(params=["asyncio", "uvloop"])
def anyio_backend(request):
    """uvicorn runs a service on uvloop wherever that is installed."""
    return "asyncio", {"use_uvloop": request.param == "uvloop"}


class Peer:
    """One connection, as the server has it."""

    def __init__(self, reader, writer):
        self.reader = reader
        self.writer = writer

    async def request(self):
        head = (await self.reader.readuntil(b"\r\n\r\n")).decode()
        _, _, length = head.partition("content-length: ")
        return head + (await self.reader.readexactly(int(length.partition("\r")[0] or 0))).decode()

    async def answer(self, response=WHOLE):
        request = await self.request()
        self.writer.write(response)
        return request


@contextlib.asynccontextmanager
async def listening(tls=None):
    """Give a port, and a queue of those who connect to it."""
    peers, every = asyncio.Queue(), []

    def accept(reader, writer):
        every.append(writer)
        peers.put_nowait(Peer(reader, writer))

    server = await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1], peers
    finally:
        server.close()
        for writer in every:
            writer.transport.abort()


def model_at(url, **more):
    provider = Provider(base_url=url, context_window=100_000, price=Price(input=0, output=0), **more)
    return resolve("far:m", {"far": provider}, {})


async def said(model):
    return text_in((await ask(model))[1].parts())


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    """Make a server's TLS context for a name, which the client trusts."""

    def make(name):
        subject = x509.IPAddress(ip_address(name)) if name[0].isdigit() else x509.DNSName(name)
        path = write_certificate(tmp_path / "certificate.pem", subject)
        monkeypatch.setenv("SSL_CERT_FILE", str(path))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context

    tls_context.cache_clear()
    yield make
    tls_context.cache_clear()


async def test_a_message_and_then_a_steer_each_find_a_connection_open(trusted):
    async with listening(trusted("127.0.0.1")) as (port, peers):
        async with Agent(model_at(f"https://127.0.0.1:{port}/v1"), store=MemoryStore()).session() as session:
            session.expect_message()
            first = await peers.get()
            await session.send("the task")
            assert "the task" in await first.answer(ENDLESS)
            spare = await peers.get()
            await session.send("the steer")
            assert "the steer" in await spare.answer(ENDLESS)
            assert await first.reader.read() == b""
            last = await peers.get()
        with contextlib.suppress(ConnectionError):
            assert await last.reader.read() == b""


async def test_the_spare_and_the_connection_in_use_take_turns(trusted):
    async with listening(trusted("127.0.0.1")) as (port, peers), held(model_at(f"https://127.0.0.1:{port}")) as model:
        reply = asyncio.create_task(said(model))
        both = [await peers.get(), await peers.get()]
        for peer in both * 2:
            await peer.answer()
            assert await reply == "Hi."
            reply = asyncio.create_task(said(model))
        await both[0].answer()
        await reply
        assert peers.empty()


@pytest.mark.parametrize("last_words", [b"", b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"])
@pytest.mark.parametrize("has_read_the_request", [False, True])
async def test_a_spare_that_the_server_closes_costs_no_failure(trusted, last_words, has_read_the_request):
    async with listening(trusted("127.0.0.1")) as (port, peers), held(model_at(f"https://127.0.0.1:{port}")) as model:
        model.connect_ahead()
        spare = await peers.get()
        reply = asyncio.create_task(said(model))
        if has_read_the_request:
            await spare.request()
        spare.writer.write(last_words)
        spare.writer.close()

        async def answer_whoever_asks():
            async with asyncio.TaskGroup() as tasks:
                while True:
                    tasks.create_task((await peers.get()).answer())

        answering = asyncio.create_task(answer_whoever_asks())
        assert await reply == "Hi."
        answering.cancel()
        await asyncio.wait([answering])


async def test_a_name_is_looked_up_and_a_refusal_by_all_of_its_addresses_is_named():
    async with listening() as (port, peers):
        model = model_at(f"http://localhost:{port}")
        reply = asyncio.create_task(said(model))
        await (await peers.get()).answer()
        assert await reply == "Hi."
    with pytest.raises(ModelError, match=r"\(connection refused\)"):
        await said(model)


async def test_a_plain_server_on_this_machine_gets_no_spare():
    async with listening() as (port, peers), held(model_at(f"http://127.0.0.1:{port}")) as model:
        model.connect_ahead()
        reply = asyncio.create_task(said(model))
        await (await peers.get()).answer()
        assert (await reply, peers.empty()) == ("Hi.", True)


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + WHOLE,
        STREAM.replace(b"1.1", b"1.0") + b"\r\n" + EVENTS,
        STREAM + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\nTrailer: x\r\n\r\n" % (len(EVENTS), EVENTS),
        STREAM + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(EVENTS, mtime=0),
        WHOLE.replace(b"\r\n", b"\n"),
    ],
    ids=["a hint first", "until the end", "a trailer", "gzip unasked", "bare line feeds"],
)
async def test_however_an_answer_is_framed_it_is_read(response):
    async with listening() as (port, peers):
        reply = asyncio.create_task(said(model_at(f"http://127.0.0.1:{port}")))
        peer = await peers.get()
        await peer.answer(response)
        peer.writer.close()
        assert await reply == "Hi."


@pytest.mark.parametrize("response", [b"SSH-2.0-Server\r\n", STREAM + b"X: " + b"x" * 2_000_000], ids=["ssh", "long"])
async def test_what_is_not_http_is_named(response):
    async with listening() as (port, peers):
        reply = asyncio.create_task(said(model_at(f"http://127.0.0.1:{port}")))
        await (await peers.get()).answer(response)
        with pytest.raises(ModelError, match="not valid HTTP"):
            await reply


async def test_a_refusal_that_comes_before_the_end_of_the_request_is_read():
    async with listening() as (port, peers):
        model = model_at(f"http://127.0.0.1:{port}", extra_body={"padding": "x" * 20_000_000})
        reply = asyncio.create_task(said(model))
        peer = await peers.get()
        await peer.reader.readline()
        peer.writer.write(b"HTTP/1.1 400 No\r\nContent-Length: 9\r\n\r\nNot today")
        with pytest.raises(ModelError, match="Not today"):
            await reply


@pytest.fixture
def proxied(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return lambda url: monkeypatch.setenv("https_proxy", url)


async def test_an_http_proxy_gets_its_own_password_and_none_of_the_request(trusted, proxied):
    tls = trusted("models.invalid")
    async with listening() as (port, peers):
        proxied(f"http://me:p%40ss@127.0.0.1:{port}")
        reply = asyncio.create_task(said(model_at("https://models.invalid/v1", api_key="made-up-key")))
        proxy = await peers.get()
        seen = await proxy.answer(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await proxy.writer.start_tls(tls)
        inside = await proxy.answer()
        assert await reply == "Hi."
    assert seen.startswith("CONNECT models.invalid:443 ") and "Basic bWU6cEBzcw==" in seen and "made-up" not in seen
    assert "host: models.invalid\r\n" in inside and "made-up-key" in inside and "Basic" not in inside


async def test_a_proxy_that_refuses_is_named(proxied):
    async with listening() as (port, peers):
        proxied(f"127.0.0.1:{port}")
        reply = asyncio.create_task(said(model_at("https://models.invalid/v1")))
        await (await peers.get()).answer(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
        with pytest.raises(ModelError, match="the proxy answered 407"):
            await reply


async def test_a_socks_proxy_is_given_the_name(trusted, proxied):
    tls = trusted("models.invalid")
    async with listening() as (port, peers):
        proxied(f"socks5://127.0.0.1:{port}")
        reply = asyncio.create_task(said(model_at("https://models.invalid/v1")))
        proxy = await peers.get()
        await proxy.reader.readexactly(3)
        proxy.writer.write(b"\x05\x00")
        assert await proxy.reader.readexactly(21) == b"\x05\x01\x00\x03\x0emodels.invalid\x01\xbb"
        proxy.writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await proxy.writer.start_tls(tls)
        await proxy.answer()
        assert await reply == "Hi."


@settings(max_examples=200)
@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(1, 90), max_size=12))
def test_events_are_the_same_wherever_the_stream_is_cut(line_end, cuts):
    lines = [
        "\ufeffdata: 一",
        "data:  two",
        "",
        ": a comment",
        "",
        "event: error",
        "id: 3",
        "data:x\u2028y",
        "",
        "data: cut",
    ]
    stream = line_end.join(line.encode() for line in lines)
    places = [0, *sorted(cuts), 100]
    splitter = EventSplitter()
    pieces = filter(None, (stream[start:end] for start, end in itertools.pairwise(places)))
    events = [event for piece in pieces for event in splitter.feed(piece)]
    assert events == [Event("", "一\n two"), Event("error", "x\u2028y")]


# Races, tried at each turn of the event loop


async def turns_of_the_loop(count):
    for _ in range(count):
        await asyncio.sleep(0)


@pytest.mark.parametrize("how", ["close", "abort"])
async def test_a_kept_connection_may_die_at_any_instant_before_its_use(trusted, how):
    json = b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n7"
    async with listening(trusted("127.0.0.1")) as (port, peers):
        url = f"https://127.0.0.1:{port}/"
        client = HttpClient(model_at(url).endpoint)
        for turns in range(12):
            asking = asyncio.create_task(client.get_json(url, {}))
            arrival = asyncio.create_task(peers.get())
            await asyncio.wait([asking, arrival], return_when=asyncio.FIRST_COMPLETED)
            assert not asking.done(), asking.result()
            await (peer := await arrival).answer(json)
            assert await asking == 7
            getattr(peer.writer.transport, how)()
            await turns_of_the_loop(turns)
        await client.close()


async def test_a_connection_whose_large_answer_was_left_unread_is_not_kept(monkeypatch):
    monkeypatch.setattr("midturn.models.wires.http.connection.MOST_UNREAD", 10)
    async with listening() as (port, peers):
        connection = await Route(f"http://127.0.0.1:{port}").connect()
        await connection.send([b"GET / HTTP/1.1\r\n\r\n"], 60)
        await (await peers.get()).answer()
        await connection.head()
        assert not connection.is_free  # it has stopped reading, and would never see the next answer
        assert await connection.read() == EVENTS and connection.is_free
        connection.close()
        await connection.closed()


@contextlib.asynccontextmanager
async def answering(tls=None):
    """Give a connection that has read the head of an endless answer, and the server's writer."""
    async with listening(tls) as (port, peers):
        connection = await Route(f"{'https' if tls else 'http'}://127.0.0.1:{port}").connect()
        await connection.send([b"GET / HTTP/1.1\r\n\r\n"], 60)
        await (peer := await peers.get()).answer(ENDLESS)
        await connection.head()
        yield connection, peer.writer
        connection.close()
        await connection.closed()


@pytest.mark.parametrize("mark", sorted({False, HAS_LOW_WATER_MARK}))
@pytest.mark.parametrize("secure", [False, True])
async def test_what_comes_during_a_rest_is_read_at_its_end_though_nothing_follows(trusted, monkeypatch, mark, secure):
    monkeypatch.setattr("midturn.models.wires.http.connection.HAS_LOW_WATER_MARK", mark)
    async with answering(trusted("127.0.0.1") if secure else None) as (connection, server):
        connection.rest()
        reading = asyncio.create_task(connection.read())
        server.write(b"the last word")
        await turns_of_the_loop(50)
        assert not reading.done()
        connection.end_rest()
        assert await reading == b"the last word"


@pytest.mark.parametrize("size", [1, 100_000])
async def test_the_error_of_a_consumer_is_raised_where_it_was_fed(size):
    async with answering() as (connection, server):
        feeding = asyncio.create_task(connection.feed(lambda piece: 1 / 0))
        await turns_of_the_loop(2)
        server.write(b"x" * size)
        with pytest.raises(ZeroDivisionError):
            await feeding


@pytest.mark.parametrize("turns", range(4))
async def test_a_consumer_gets_nothing_once_its_task_is_cancelled(turns):
    pieces = []
    async with answering() as (connection, server):
        feeding = asyncio.create_task(connection.feed(lambda piece: not pieces.append(piece)))
        await turns_of_the_loop(2)
        server.write(b"late")
        await turns_of_the_loop(turns)
        feeding.cancel()
        before = list(pieces)
        await turns_of_the_loop(10)
        assert feeding.cancelled() and pieces == before


@pytest.mark.parametrize("scheme", ["", "http", "socks5"])
async def test_a_stop_at_any_instant_of_connecting_leaves_no_socket_or_task(trusted, proxied, scheme):
    """The server never speaks. What is left to the garbage collector counts as left."""
    trusted("127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        proxied(f"{scheme}://{address}")
        route = Route("https://models.invalid" if scheme else f"https://{address}")

        async def connect_for(turns):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(route.connect)
                await turns_of_the_loop(turns)
                tasks.cancel_scope.cancel()
            await turns_of_the_loop(10)

        await connect_for(30)
        before = open_sockets(), asyncio.all_tasks()
        gc.disable()
        try:
            for turns in range(30):
                await connect_for(turns)
                assert (open_sockets(), asyncio.all_tasks()) == before, turns
        finally:
            gc.enable()


def open_sockets():
    def is_socket(descriptor):
        with contextlib.suppress(OSError):
            return stat.S_ISSOCK(os.fstat(descriptor).st_mode)

    return sum(bool(is_socket(int(name))) for name in os.listdir("/dev/fd"))
