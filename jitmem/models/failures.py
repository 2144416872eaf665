"""Sorting a server's failures: try again, too long, or stop the run."""

import math
import re
import socket
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from jitmem.errors import ContextOverflow, FatalModelError, JitmemError, Outage

_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|longer than the maximum model length"
    r"|exceed_context_size_error|exceeds the (?:available )?context|input token count.*exceeds"
    r"|prompt is too long|exceed context limit",
    re.IGNORECASE | re.DOTALL,
)
_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|credit balance is too low"
    r"|enforced_spend_limit_reached|reached your specified API usage limits"
)
_CONTENT_REFUSED = re.compile(r"content_filter|content_policy|invalid_prompt")
_SCHEMA = re.compile(r"response_format|json_schema|output_config\.format|output format", re.IGNORECASE)
_FIXES = {
    401: "Check the key, and {role}.api_key_env.",
    402: "Add credit or raise the account's limit, then run the same command again.",
    403: "Check that the key may use this model.",
    404: "Check the name in {role}.model, and that {role}.base_url ends in /v1.",
}
_PARAMETER_FIX = (
    "Change the setting that it names. {role}.extra_body.FIELD=null stops a field from being sent."
)


class Transient(Outage):
    """Worth another attempt."""

    def __init__(self, message: str, retry_after: float | None = None, *, nobody_there: bool = False) -> None:
        super().__init__(message)
        self.retry_after, self.nobody_there = retry_after, nobody_there


class SchemaRefused(FatalModelError):
    """The server has no schema-constrained output. The call may go again without."""


def from_status(who: str, role: str, status: int, body: str, headers: Mapping[str, str]) -> JitmemError:
    message = f"{who} answered {status}: {' '.join(body.split())[:400]}"
    if status in (400, 429) and _OUT_OF_CREDIT.search(body):
        status = 402
    if status == 413 or (status != 429 and _OVERFLOW.search(body)):
        return ContextOverflow(message)
    if status in (408, 409, 425, 429) or status >= 500:
        return Transient(message, _retry_after(headers))
    if status == 400 and _CONTENT_REFUSED.search(body):
        return Outage(message)  # One prompt's trouble, not the run's.
    if status < 400:
        return FatalModelError(f"{message}\nThat is a redirect. Set {role}.base_url to the final address.")
    kind = SchemaRefused if status in (400, 422) and _SCHEMA.search(body) else FatalModelError
    return kind(f"{message}\n{_FIXES.get(status, _PARAMETER_FIX).format(role=role)}")


def from_connection(who: str, error: BaseException) -> Transient:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    nobody_there = any(isinstance(it, ConnectionRefusedError | socket.gaierror) for it in causes)
    # Some messages hold the proxy's address, which may hold its password.
    detail = re.sub(r"//[^/@\s]*@", "//", str(causes[-1])) or type(causes[-1]).__name__
    return Transient(f"{who} did not answer: {detail}", nobody_there=nobody_there)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    milliseconds, text = headers.get("retry-after-ms"), headers.get("retry-after", "")
    try:
        seconds = float(milliseconds) / 1000 if milliseconds else float(text)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
