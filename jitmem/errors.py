"""What can go wrong, sorted by who has to act."""


class JitmemError(Exception):
    """The base of every error that jitmem raises on purpose. Its message is fit to show as it is."""


class InputError(JitmemError):
    """A setting, a file or an installation is wrong. The message names the fix."""


class UnknownRecord(InputError):
    """The namespace has no record with that id."""


class RecordConflict(InputError):
    """A record's id belongs to another record, or to one that was erased."""


class ErasureIncomplete(InputError):
    """`erased` records are gone, but others may be the same user's. `kept` has the ids of those in doubt."""

    def __init__(self, message: str, erased: int = 0, kept: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.erased, self.kept = erased, kept


class BankUnavailable(InputError):
    """The bank cannot be reached just now. Trying again later may succeed."""


class BrokenDatabase(InputError):
    """A database is damaged, full or forbidden. Its owner has to act: the call itself was sound."""


class Outage(JitmemError):
    """Infrastructure failed. The work is not scored, and trying again later may succeed."""


class FatalModelError(JitmemError):
    """A model refused in a way that no retry cures: a bad key, spent quota, a rejected parameter."""


class ContextOverflow(JitmemError):
    """A prompt is longer than the model's context. Sending it again is pointless."""
