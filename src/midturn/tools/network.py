"""The user's proxy and certificates, for the tools that speak HTTP. All of this blocks."""

from __future__ import annotations

import ssl
import urllib.request

import httpx2

from midturn.tools.sandbox.hosts import address_of


def proxy_for(url: httpx2.URL) -> str | None:
    """A proxy's loopback is not ours, so that is never reached through one."""
    address = address_of(url.host)
    if f".{url.host}".endswith(".localhost") or (address and (address.is_loopback or address.is_unspecified)):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def transport_for(url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
    # Plain HTTP never uses the context, so it is spared the loading of certificates.
    context = httpx2.create_ssl_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx2.AsyncHTTPTransport(verify=context, proxy=proxy_for(url))
