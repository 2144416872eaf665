"""`jitmem serve` and `jitmem mcp`, which offer a bank to other programs."""

import asyncio
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import jitmem
from jitmem.cli.bank_options import BankPath, Namespace, Redact, RedactPatterns
from jitmem.cli.reporting import Settings, reported
from jitmem.support.extras import EXTRAS, require

_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?([smhd]?)", text.strip())
    if not found or float(found[1]) == 0:
        raise typer.BadParameter("Give a time above 0, such as 30s, 15m, 12h or 90d.")
    return float(found[1]) * _SECONDS_IN[found[2]]


def _time_option(meaning: str) -> Any:
    return typer.Option(parser=_seconds, metavar="TIME", help=meaning)


NoJudge = Annotated[
    bool,
    typer.Option("--no-judge", help="A record with no outcome waits for feedback."),
]
Holdout = Annotated[float, typer.Option(help="The share of recalls that get no memory, such as 0.1.")]
Seed = Annotated[int, typer.Option(help="Decides which recalls are held out.")]
Deadline = Annotated[float | None, _time_option("The longest that a recall takes, such as 30s.")]
OnOutage = Annotated[
    Literal["raise", "empty"], typer.Option(help="When the curator is down: an error, or an empty briefing.")
]
ExpireAfter = Annotated[float | None, _time_option("Forget new records after this long, such as 90d.")]
PreferRecent = Annotated[float | None, _time_option("Favour newer records, with this half-life.")]


def _open_memory(
    bank: str, settings: list[str] | None, redact: str | None, patterns: list[str] | None, **options: Any
) -> "jitmem.Memory":
    from jitmem.library.redaction import from_flags

    with redirect_stdout(sys.stderr):  # The user's own code may print, and stdout is for programs.
        config = jitmem.load_config(*settings or ())
        return jitmem.Memory(bank, redact=from_flags(redact, patterns or ()), config=config, **options)


def _chosen(namespace: str | None) -> str:
    from jitmem.memory.bank import DEFAULT_NAMESPACE, checked_namespace

    return DEFAULT_NAMESPACE if namespace is None else checked_namespace(namespace)


def mcp(
    bank: BankPath,
    settings: Settings = None,
    namespace: Namespace = None,
    no_judge: NoJudge = False,
    holdout: Holdout = 0.0,
    seed: Seed = 0,
    deadline: Deadline = None,
    on_outage: OnOutage = "raise",
    expire_after: ExpireAfter = None,
    prefer_recent: PreferRecent = None,
    redact: Redact = None,
    redact_pattern: RedactPatterns = None,
) -> None:
    """Serve recall, record and feedback over stdio. A setting such as curator.model=... adds a curator."""
    with reported():
        from jitmem.serve.mcp import build_server
        from jitmem.serve.mcp_sdk import serve_stdio

        with _open_memory(
            bank,
            settings,
            redact,
            redact_pattern,
            namespace=_chosen(namespace),
            judge=False if no_judge else None,
            holdout=holdout,
            seed=seed,
            deadline=deadline,
            on_outage=on_outage,
            expire_after=expire_after,
            prefer_recent=prefer_recent,
        ) as memory:
            asyncio.run(serve_stdio(build_server(memory)))


def serve(
    bank: BankPath,
    settings: Settings = None,
    host: Annotated[str, typer.Option(help="Any address but loopback needs tokens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free one.")] = 8765,
    token_file: Annotated[
        Path | None, typer.Option(help="Lines of a token and then its namespaces. Or set JITMEM_TOKENS.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(help='The one to use when none is named. Unset, it is "default".')
    ] = None,
    no_judge: NoJudge = False,
    holdout: Holdout = 0.0,
    seed: Seed = 0,
    deadline: Deadline = None,
    on_outage: OnOutage = "raise",
    expire_after: ExpireAfter = None,
    prefer_recent: PreferRecent = None,
    redact: Redact = None,
    redact_pattern: RedactPatterns = None,
) -> None:
    """Serve recall, record and feedback over HTTP, and as MCP tools at /mcp."""
    with reported():
        require("serve", *EXTRAS["serve"], purpose="jitmem serve")
        from jitmem.serve.http import build_app
        from jitmem.serve.listening import listen, serve_until_stopped
        from jitmem.serve.tokens import load_tokens

        namespace = _chosen(namespace)
        tokens = load_tokens(token_file, namespace)
        with (
            listen(host, port, has_tokens=tokens is not None) as listener,
            _open_memory(
                bank,
                settings,
                redact,
                redact_pattern,
                namespace=namespace,
                judge=False if no_judge else None,
                holdout=holdout,
                seed=seed,
                deadline=deadline,
                on_outage=on_outage,
                expire_after=expire_after,
                prefer_recent=prefer_recent,
            ) as memory,
        ):
            serve_until_stopped(build_app(memory, tokens, namespace), listener)
