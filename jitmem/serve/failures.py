"""What a client is told when its call fails."""

from jitmem.errors import (
    BankUnavailable,
    BrokenDatabase,
    ContextOverflow,
    FatalModelError,
    InputError,
    JitmemError,
    Outage,
    RecordConflict,
    UnknownRecord,
)
from jitmem.library.redaction import RedactionFailed
from jitmem.memory.damage import DamagedRecord
from jitmem.support.files import storable

STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "wrong_method": 405,
    "too_slow": 408,
    "conflict": 409,
    "too_large": 413,
    "not_json": 415,
    "invalid": 422,
    "internal": 500,
    "bank_unavailable": 503,
    "outage": 503,
}
"""Each kind of failure, and its HTTP status."""


class Failure(JitmemError):
    """A failed call, in words that any tenant may read."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(storable(message))
        self.kind, self.status = kind, STATUSES[kind]


def as_failure(error: Exception) -> Failure:
    """The server's own troubles are not quoted: they name paths and hosts, or another tenant's prompt."""
    match error:
        case Failure():
            return error
        case UnknownRecord():
            return Failure("not_found", str(error))
        case RecordConflict():
            return Failure("conflict", str(error))
        case BankUnavailable() | BrokenDatabase():
            return Failure("bank_unavailable", "The bank cannot be used just now. Try again.")
        case Outage() | FatalModelError():
            return Failure("outage", "The curator or the retriever gave no answer. Try again.")
        case ContextOverflow():
            return Failure("too_large", "This does not fit in the model's context. Shorten it.")
        case InputError() if not isinstance(error, RedactionFailed | DamagedRecord):
            return Failure("invalid", str(error))
    return Failure("internal", "The server failed. Its log says why.")
