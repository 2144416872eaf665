"""HTTP to one address. The openai SDK takes twice the CPU, and falls behind on a step's episodes."""

import asyncio
import ssl
import urllib.request
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
import truststore

_SECONDS_TO_CONNECT = 20
_SECONDS_IDLE = 4
"""Under the 5 after which vLLM and llama.cpp close a connection."""

FAILURES = (aiohttp.ClientError, OSError)


class Response(NamedTuple):
    status: int
    text: str
    headers: Mapping[str, str]


class Connection:
    def __init__(self, url: str, headers: Mapping[str, str], query: Mapping[str, str]) -> None:
        parts, proxies = urlsplit(url), urllib.request.getproxies()
        proxy = proxies.get(parts.scheme) or proxies.get("all")
        if proxy is None or urllib.request.proxy_bypass(parts.netloc):
            self._proxy = None
        else:
            self._proxy = proxy if "://" in proxy else f"http://{proxy}"
        self._url, self._headers, self._query = url, headers, query
        self._session: aiohttp.ClientSession | None = None

    async def post(self, body: Mapping[str, Any], seconds: float) -> Response:
        """Raises TimeoutError, or one of FAILURES."""
        if self._session is None:
            tls = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_SECONDS_IDLE, ssl=tls),
                timeout=aiohttp.ClientTimeout(sock_connect=_SECONDS_TO_CONNECT),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=self._headers,
                proxy=self._proxy,
            )
        # One deadline for all of it: a server that trickles bytes defeats a read time-out.
        # A redirect is not followed, since it could take the keys elsewhere.
        async with (
            asyncio.timeout(seconds),
            self._session.post(self._url, json=body, params=self._query, allow_redirects=False) as response,
        ):
            return Response(
                response.status, (await response.read()).decode(errors="replace"), response.headers
            )

    async def aclose(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None
