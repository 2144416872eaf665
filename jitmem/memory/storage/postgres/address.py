"""A database's URL, and what to tell the user when that database fails. Neither shows the password."""

import re

import psycopg
from psycopg.conninfo import conninfo_to_dict

from jitmem.errors import BankUnavailable, BrokenDatabase, InputError

# With an @ anywhere else, libpq takes part of the password for the host or the database, and quotes it.
_URL = re.compile(r"postgresql://([^@/?]*@)?[^@]*")
_PORTS = re.compile(r"[0-9,]*")
_UNLESS_THE_URL_SAYS = {
    "application_name": "jitmem",
    "connect_timeout": "5",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
}
# A failure to connect has no SQLSTATE, so only its words tell a mistake from an outage.
_MISTAKES = {
    "authentication failed|no password supplied|role .* does not exist|not permitted to log in": (
        "Check the user and the password, in the URL or in PGPASSWORD."
    ),
    "database .* does not exist": "Check its name, or make it with `createdb`.",
    "permission denied for database": "Have its owner run GRANT CONNECT ON DATABASE for this user.",
    r"pg_hba\.conf": "Allow this machine and user in the server's pg_hba.conf.",
    "invalid .*value|bad value for|invalid port|SSL was required|certificate": "Check the URL's options.",
}
_PASSING = ("08", "25006", "25P03", "25P04", "40", "53", "55P03", "57", "58")
"""How the SQLSTATEs begin that mean: no connection, a standby, a timeout, a deadlock, no room, a shutdown."""
_PRIVILEGES = (
    "To make a bank, a user needs CREATE on the database. To use another's, it needs USAGE on the schema "
    "jitmem_bank, and SELECT, INSERT, UPDATE and DELETE on its tables."
)


def _parameters(url: str) -> dict[str, str]:
    try:
        parameters = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        if url.isprintable() and _URL.fullmatch(url) and _PORTS.fullmatch(parameters.get("port", "")):
            return parameters
    except (psycopg.Error, ValueError):
        pass  # Its message quotes the URL.
    raise InputError(
        "This PostgreSQL URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with only "
        "libpq's options after it. In a name or a password, write @ as %40, / as %2F, ? as %3F and % as %25."
    )


def _reason(error: psycopg.Error) -> str:
    """Without the details, which can quote a record."""
    first_line = (error.diag.message_primary or str(error)).strip().partition("\n")[0]
    return " ".join(first_line.rpartition("failed: ")[2].removeprefix("FATAL:").split()).rstrip(".")


class Address:
    """Where a database is, and how to log in to it."""

    def __init__(self, url: str) -> None:
        given = _parameters(url)
        self.parameters = _UNLESS_THE_URL_SAYS | given | {"client_encoding": "UTF8"}
        user = f"{given['user']}@" if "user" in given else ""
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def connection_failure(self, error: psycopg.Error) -> InputError:
        for words, fix in _MISTAKES.items():
            if re.search(words, str(error)):
                return BrokenDatabase(f"Cannot open the bank {self.name}: {_reason(error)}. {fix}")
        return BankUnavailable(
            f"Cannot reach the bank {self.name}: {_reason(error)}. Check the address, or try again later."
        )

    def failure(self, error: psycopg.Error) -> InputError:
        state = error.sqlstate
        if state.startswith(_PASSING) if state else isinstance(error, psycopg.OperationalError):
            return BankUnavailable(f"The bank {self.name} is unavailable: {_reason(error)}. Try again later.")
        if isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
            return InputError(f"PostgreSQL cannot hold this: {_reason(error)}. Check its ids and numbers.")
        is_forbidden = isinstance(error, psycopg.errors.InsufficientPrivilege)
        fix = _PRIVILEGES if is_forbidden else "If its tables were changed or damaged, restore a backup."
        return BrokenDatabase(f"Cannot use the bank {self.name}: {_reason(error)}. {fix}")
