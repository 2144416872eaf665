"""The server's health and its metrics. No label holds anything that a client wrote."""

import asyncio
import time
from collections.abc import Collection, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jitmem.errors import JitmemError
from jitmem.library.memory import Memory
from jitmem.serve.service import Service
from jitmem.support.terminal import log

_SECONDS_FOR_THE_BANK = 3
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class BankProbe:
    """Reads from the bank. Callers share a read that is under way, so a hung bank ties up one thread."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._reading: asyncio.Task[bool] | None = None

    async def answers(self) -> bool:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(asyncio.to_thread(self._read))
        reading = self._reading
        await asyncio.wait([reading], timeout=_SECONDS_FOR_THE_BANK)
        return reading.done() and reading.result()

    def _read(self) -> bool:
        try:
            self._memory.get("jitmem-health-check")
        except JitmemError as error:
            log.error("The health check failed: %s", error)
            return False
        return True


class _Calls(Collector):
    """Shows the service's counts, which it keeps without prometheus-client."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[CounterMetricFamily]:
        calls = CounterMetricFamily("jitmem_calls", "Calls, over HTTP and MCP.", labels=["call", "outcome"])
        for labels, count in self._service.outcomes.items():
            calls.add_metric(labels, count)
        yield calls


class Metrics:
    """One server's figures, summed over all of its namespaces."""

    def __init__(self, service: Service) -> None:
        self._registry = registry = CollectorRegistry()
        registry.register(_Calls(service))
        ProcessCollector(registry=registry)
        self._requests = Counter("jitmem_requests", "HTTP requests.", ["path", "status"], registry=registry)
        self._seconds = Histogram(
            "jitmem_request_seconds", "The time to answer.", ["path"], buckets=_BUCKETS, registry=registry
        )

    def note(self, path: str, status: int, seconds: float) -> None:
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)


class Measuring:
    """Notes each request in the metrics. A path that is not the server's own is noted as "other"."""

    def __init__(self, app: ASGIApp, metrics: Metrics, paths: Collection[str]) -> None:
        self._app, self._metrics, self._paths = app, metrics, paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        async def noting_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                path = scope["path"] if scope["path"] in self._paths else "other"
                self._metrics.note(path, message["status"], time.monotonic() - began)
            await send(message)

        await self._app(scope, receive, noting_send)
