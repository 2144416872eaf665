"""The `jitmem` command: thin wrappers over the Python API."""

from jitmem.cli.app import main

__all__ = ["main"]
