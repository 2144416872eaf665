"""Noticing a PostgreSQL URL where a file is wanted, before it becomes a folder's name or is quoted."""

import os
import re

# As a path it has only one slash. libpq's other form, "host=db dbname=shop", holds a password too.
_URL = re.compile(r"(^|[\s:/])postgres(ql)?(\+\w+)?:/|^\s*(host|dbname|user)=\S+\s+\w+=", re.IGNORECASE)
EXPORT_FIRST = (
    "This must be a file, not a PostgreSQL URL. To use a bank from there, export it first, with "
    "`jitmem bank export --bank URL --output bank.jsonl`, and make a bank of that with "
    "`jitmem bank import bank.jsonl --bank bank.db`"
)


def names_a_database(given: str | os.PathLike[str]) -> bool:
    return bool(_URL.search(os.fspath(given)))
