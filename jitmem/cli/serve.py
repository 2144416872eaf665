"""`jitmem mcp`, which serves a bank to another program."""

import asyncio
import sys
from contextlib import redirect_stdout

import jitmem
from jitmem.cli.bank_options import BankPath, Namespace, Redact, RedactPatterns
from jitmem.cli.reporting import Settings, reported


def mcp(
    bank: BankPath,
    settings: Settings = None,
    namespace: Namespace = None,
    redact: Redact = None,
    redact_pattern: RedactPatterns = None,
) -> None:
    """Serve recall and record over stdio. Settings such as curator.model=openai:gpt-5.4 add a curator."""
    with reported():
        from jitmem.library.redaction import from_flags
        from jitmem.memory.bank import DEFAULT_NAMESPACE
        from jitmem.serve.mcp import build_server
        from jitmem.serve.mcp_sdk import serve_stdio

        with redirect_stdout(sys.stderr):  # stdout belongs to the protocol.
            memory = jitmem.Memory(
                bank,
                namespace=DEFAULT_NAMESPACE if namespace is None else namespace,
                redact=from_flags(redact, redact_pattern or ()),
                config=jitmem.load_config(*settings or ()),
            )
        with memory:
            asyncio.run(serve_stdio(build_server(memory)))
