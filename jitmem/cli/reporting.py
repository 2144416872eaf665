"""What all commands share: their common arguments, and how errors become messages and exit statuses."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from jitmem.errors import InputError, JitmemError
from jitmem.support.terminal import log, printable

BAD_INPUT, INCOMPLETE, INTERRUPTED = 2, 3, 130

Settings = Annotated[
    list[str] | None,
    typer.Argument(help="YAML files, then dotted key=value overrides. Later ones win.", show_default=False),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the resolved settings, and stop.")]
Estimating = Annotated[
    bool, typer.Option("--dry-run", help="Print the resolved settings, estimate the cost, and stop.")
]
Planning = Annotated[bool, typer.Option("--dry-run", help="List the work, estimate its cost, and stop.")]


class _Stderr(logging.Handler):
    """Prints jitmem's log as plain lines, with "Warning:" or "Error:" before those that are."""

    def emit(self, record: logging.LogRecord) -> None:
        label = "" if record.levelno < logging.WARNING else f"{record.levelname.capitalize()}: "
        # Looked up each time: a live progress bar swaps sys.stderr, to print above itself.
        print(label + printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def reported() -> Iterator[None]:
    """Around a command's work: turns what a user can put right into a message and an exit status."""
    if not log.handlers:
        log.addHandler(_Stderr())
        log.setLevel(logging.INFO)
        log.propagate = False
    try:
        yield
    except JitmemError as error:
        log.error("%s", error)
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else INCOMPLETE) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        log.error(
            "%s. Check the path, its permissions and the free space, then run the same command again.", error
        )
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        log.error("Interrupted. Run the same command again to resume.")
        raise typer.Exit(INTERRUPTED) from None
