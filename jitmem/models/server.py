"""A model behind a server."""

import json
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import tenacity

from jitmem.config import ModelSettings
from jitmem.errors import InputError, Outage
from jitmem.models import connection, failures
from jitmem.models.limits import Limits
from jitmem.models.providers import PROVIDERS, address, check_supported
from jitmem.models.replicas import Replica, Replicas
from jitmem.models.tokens import estimate_tokens
from jitmem.support.terminal import log
from jitmem.types import Reply, Request

LONGEST_WAIT = 3600
_OPENAI_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.5, max=30)


def _secret(variable: str, setting: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        # A key pasted in place of its variable's name must not be echoed.
        name = variable if variable.isupper() else "that it names"
        raise InputError(f"{setting} needs the environment variable {name}, which is not set. Export it.")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds characters that no HTTP header can. Copy the key again.")
    return value


@dataclass
class _Call:
    request: Request
    deadline: float | None
    end: float | None = None
    """Set when it is first sent: waiting for its turn does not count."""
    failures: Counter[Replica] = field(default_factory=Counter)

    def seconds_left(self) -> float:
        if self.deadline is None:
            return float("inf")
        self.end = self.end or time.monotonic() + self.deadline
        return self.end - time.monotonic()


class ServerModel:
    def __init__(self, role: str, settings: ModelSettings, limits: Limits) -> None:
        provider, url = PROVIDERS[settings.provider], address(settings)
        check_supported(role, settings)
        if url is None:
            raise InputError(f"{settings.model} needs {role}.base_url, such as http://127.0.0.1:8000/v1.")
        variable = settings.api_key_env or provider.key_variable
        needs_key = settings.api_key_env or url == provider.url or os.environ.get(variable, "").strip()
        key = (
            _secret(variable, f"{role}.api_key_env" if settings.api_key_env else f"{role}.model")
            if needs_key
            else ""
        )
        headers = {name: _secret(it, f"{role}.headers_env") for name, it in settings.headers_env.items()}
        self._role, self._settings, self._limits = role, settings, limits
        self._who = f"The {role} ({settings.model})"
        self._secrets = [it for it in (key, *headers.values()) if len(it) >= 6]
        self._api, own = provider.api, set(map(str.lower, headers))
        headers |= {name: it for name, it in self._api.key_headers(key).items() if name.lower() not in own}
        if url == PROVIDERS["openai"].url:
            headers |= {name: _secret(it, it) for name, it in _OPENAI_ACCOUNT.items() if os.environ.get(it)}
        self._replicas = Replicas(
            [
                Replica(it, connection.Connection(self._api.endpoint(it), headers, settings.query))
                for it in url.split(",")
            ]
        )
        self._schemas = True

    async def complete(self, request: Request) -> Reply:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(failures.Transient),
            wait=self._wait,
            stop=self._should_give_up,
            reraise=True,
        )
        try:
            reply: Reply = await retrying(self._attempt, _Call(request, self._settings.deadline))
        except failures.Transient as error:
            raise Outage(f"{error} (attempts: {retrying.statistics['attempt_number']})") from None
        return reply

    def _wait(self, state: tenacity.RetryCallState) -> float:
        if self._replicas.can_move(state.args[0].failures):
            return 0
        asked = _failure(state).retry_after
        if asked is not None and 30 < asked <= LONGEST_WAIT:
            log.warning("%s asks for a pause of %.0f s. Waiting.", self._who, asked)
        return _BACKOFF(state) if asked is None else asked + _BACKOFF(state) / 10

    def _should_give_up(self, state: tenacity.RetryCallState) -> bool:
        failure = _failure(state)
        # A wrong address should be reported now, whereas a server that was there may be restarting.
        replicas, attempts = self._replicas.all, state.attempt_number
        unheard = failure.nobody_there and not any(it.ever_answered for it in replicas)
        # Moving to another address is not a retry.
        spent = attempts >= self._settings.retries + len(replicas)
        late = state.upcoming_sleep >= state.args[0].seconds_left()
        shut_out = state.upcoming_sleep > 0 and (failure.retry_after or 0) > LONGEST_WAIT
        return spent or late or shut_out or (unheard and attempts > len(replicas))

    async def _attempt(self, call: _Call) -> Reply:
        request = call.request
        body = self._api.request_body(self._settings, request, schemas=self._schemas)
        estimate = estimate_tokens(request.messages) if self._limits.tpm else 0
        try:
            async with self._limits.slot(estimate) as charge:
                replica = self._replicas.pick(call.failures, self._settings.retries)
                text = await self._post(replica, body, min(self._settings.timeout, call.seconds_left()))
            reply = self._read(replica, request, text)
        except failures.Transient as error:
            call.failures[replica] += 1
            if self._replicas.failed(replica):
                log.warning("%s. Its episodes move to another address.", error)
            raise
        except failures.SchemaRefused:
            if not self._api.asks_for_schema(body) or self._api.asks_for_schema(self._settings.extra_body):
                raise
            if self._schemas:
                log.warning("%s has no schema-constrained output. Going on without it.", self._who)
            self._schemas = False
            return await self._attempt(call)
        replica.answered()
        charge.tokens = (reply.usage.input_tokens or estimate) + (reply.usage.output_tokens or 0)
        return reply

    def _read(self, replica: Replica, request: Request, text: str) -> Reply:
        who = self._who_at(replica)
        try:
            reply = self._api.read_reply(self._settings, request, json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise failures.Transient(f"{who} sent no completion: {self._scrubbed(text)[:200]}") from None
        if reply.finish_reason in ("abort", "error"):
            raise failures.Transient(f"{who} aborted the completion")
        return reply

    async def _post(self, replica: Replica, body: dict[str, Any], timeout: float) -> str:
        who = self._who_at(replica)
        try:
            status, text, headers = await replica.connection.post(body, timeout)
        except connection.FAILURES as error:
            if type(error) is not TimeoutError:
                raise failures.from_connection(who, error) from None
            limit = "timeout" if timeout == self._settings.timeout else "deadline"
            raise failures.Transient(
                f"{who} took more than {self._role}.{limit}, {getattr(self._settings, limit):g} s"
            ) from None
        replica.ever_answered = True
        if status >= 300:
            raise failures.from_status(who, self._role, status, self._scrubbed(text), headers)
        return text

    def _who_at(self, replica: Replica) -> str:
        return f"The {self._role} ({self._settings.model} at {replica.url})"

    def _scrubbed(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    async def aclose(self) -> None:
        for replica in self._replicas.all:
            await replica.connection.aclose()


def _failure(state: tenacity.RetryCallState) -> failures.Transient:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, failures.Transient)
    return error
