"""The way to one server: straight there, or through the user's proxy."""

from __future__ import annotations

import asyncio
import binascii
import functools
import os
import socket
import ssl
import sys
from collections.abc import Mapping, Sequence
from urllib.parse import SplitResult, unquote, urlsplit

import anyio
from aiohappyeyeballs import AddrInfoType, start_connection

from midturn.base import network
from midturn.base.threads import in_thread
from midturn.models.wires.http.connection import Broken, Connection

CONNECT_SECONDS = 15.0
NEXT_ADDRESS_SECONDS = 0.25
"""A host's next address is tried beside one that has not answered in this time."""


class Unreachable(Exception):
    """No connection could be made. Its cause, if it has one, is the system's error."""


class Route:
    def __init__(self, base_url: str) -> None:
        """Raises `ValueError` or `OSError`. Blocks: it may read the system's certificates and proxy settings."""
        url = urlsplit(base_url)
        self._server = _Place(url)
        self._server.host.encode("idna")  # as its look-up will, which loads a codec and refuses an impossible name
        self._proxy: _Place | None = None
        self._socks_url: str | None = None
        self._for_proxy: dict[str, str] = {}
        is_local = network.is_local(self._server.host)
        self.is_slow_to_connect = self._server.tls is not None or not is_local
        if not is_local and (proxy := network.proxy_for(url.scheme, self._server.authority)):
            self._go_through(urlsplit(proxy))

    def request_head(self, method: str, url: str, headers: Mapping[str, str]) -> bytes:
        """The address and the headers are an endpoint's, which `models/choice.py` has found to be one line each."""
        parts = urlsplit(url)
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        headers = {"host": self._server.authority, **headers}
        if self._proxy and not self._server.tls:  # the proxy reads the request, and passes it on
            return _head(method, f"http://{self._server.authority}{target}", {**headers, **self._for_proxy})
        return _head(method, target, headers)

    async def connect(self, seconds: float = CONNECT_SECONDS) -> Connection:
        try:
            with anyio.fail_after(seconds):
                if self._socks_url:
                    return await self._through_socks(self._socks_url)
                if self._proxy and self._server.tls:
                    return await self._through_tunnel(self._proxy, self._server.tls)
                return await (self._proxy or self._server).connect()
        except TimeoutError:
            raise Unreachable("no answer") from None
        except ConnectionRefusedError:
            raise Unreachable("connection refused") from None
        except (OSError, Broken) as error:
            raise Unreachable(str(error) or "no answer") from error

    def _go_through(self, proxy: SplitResult) -> None:
        if proxy.scheme in ("socks5", "socks5h"):
            import python_socks.async_.asyncio  # noqa: F401  # now, and not on the event loop

            self._socks_url = proxy._replace(scheme="socks5", netloc=_with_port(proxy, 1080)).geturl()
            return
        self._proxy = _Place(proxy)
        if proxy.username:
            login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode()
            self._for_proxy["proxy-authorization"] = f"Basic {binascii.b2a_base64(login, newline=False).decode()}"

    async def _through_tunnel(self, proxy: _Place, tls: ssl.SSLContext) -> Connection:
        connection = await proxy.connect()
        target = self._server.host_and_port
        try:
            await connection.send([_head("CONNECT", target, {"host": target, **self._for_proxy})], CONNECT_SECONDS)
            answer = await connection.head()
            if not answer.is_success:
                raise Unreachable(f"the proxy answered {answer.status}")
            await connection.start_tls(tls, self._server.host)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _through_socks(self, url: str) -> Connection:
        from python_socks import ProxyError
        from python_socks.async_.asyncio import Proxy

        try:
            tunnel = await Proxy.from_url(url, rdns=True).connect(self._server.host, self._server.port)
        except ProxyError as error:
            raise Unreachable(f"the proxy answered: {error}") from None
        return await self._server.speak_over(tunnel)


class _Place:
    """A server or a proxy."""

    def __init__(self, url: SplitResult) -> None:
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError(f"{url.scheme}://{url.hostname or ''} is not an HTTP address")
        self.host = url.hostname
        self.tls = tls_context() if url.scheme == "https" else None
        usual_port = 443 if self.tls else 80
        self.port = url.port or usual_port
        name = f"[{self.host}]" if ":" in self.host else self.host
        self.host_and_port = f"{name}:{self.port}"
        self.authority = name if self.port == usual_port else self.host_and_port
        self._numeric = self._look_up() if network.parse_address(self.host) else None

    async def connect(self) -> Connection:
        """asyncio can race a host's addresses by itself, but uvloop cannot, on which many services run the library."""
        addresses = self._numeric or await in_thread(self._look_up)
        return await self.speak_over(await start_connection(addresses, happy_eyeballs_delay=NEXT_ADDRESS_SECONDS))

    async def speak_over(self, connected: socket.socket) -> Connection:
        _, connection = await asyncio.get_running_loop().create_connection(
            Connection, sock=connected, ssl=self.tls, server_hostname=self.host if self.tls else None
        )
        return connection

    def _look_up(self) -> Sequence[AddrInfoType]:
        return socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)


def _with_port(url: SplitResult, usual: int) -> str:
    return url.netloc if url.port else f"{url.netloc}:{usual}"


def _head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"{method} {target} HTTP/1.1\r\n{fields}\r\n".encode()


@functools.cache
def tls_context() -> ssl.SSLContext:
    """Trust what SSL_CERT_FILE and SSL_CERT_DIR name, or else what the system does."""
    file = os.environ.get("SSL_CERT_FILE") or None
    folder = os.environ.get("SSL_CERT_DIR") or None
    if file or folder or (sys.platform == "linux" and ssl.get_default_verify_paths().cafile):
        return ssl.create_default_context(cafile=file, capath=folder)
    import truststore  # not where OpenSSL has the certificates, since it would read them again for every connection

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
