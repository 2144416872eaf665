"""Tokens, and the namespaces that each one opens. No message here quotes a line, since it may hold one."""

import hashlib
import hmac
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from jitmem.errors import InputError
from jitmem.memory.bank import checked_namespace
from jitmem.serve.failures import Failure
from jitmem.support.files import read_text

VARIABLE = "JITMEM_TOKENS"
_EVERY = "*"
_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]{16,512}=*")  # The characters that RFC 6750 allows.
_MAX_FILE_BYTES = 2**24


@dataclass(frozen=True)
class Access:
    """What one client may use."""

    namespaces: frozenset[str] | None
    """None is all of them."""
    usual: str | None
    """The one for a request that names none. None if it has to name one."""

    def namespace(self, asked: str | None) -> str:
        if asked is None:
            if self.usual is None:
                raise Failure("invalid", "This token has several namespaces. Say which, with `namespace`.")
            return self.usual
        if self.namespaces is not None and asked not in self.namespaces:
            raise Failure("forbidden", "This token does not open that namespace.")
        return checked_namespace(asked)


def open_access(usual: str) -> Access:
    return Access(None, usual)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _words(line: str) -> list[str]:
    splitter = shlex.shlex(line, posix=True)
    splitter.whitespace += ",\N{NO-BREAK SPACE}"
    splitter.whitespace_split = True
    # A backslash, an apostrophe or a # may be part of a name. Dropping one would name another tenant.
    splitter.escape, splitter.quotes, splitter.commenters = "", '"', ""
    try:
        words = list(splitter)
    except ValueError:
        raise InputError("A quotation mark is not closed. Close it.") from None
    if any(word.startswith("#") for word in words):
        raise InputError("A comment needs a line of its own. Move it.")
    return words


def _access(names: list[str], usual: str) -> Access:
    if _EVERY in names:
        return open_access(usual)
    namespaces = frozenset(map(checked_namespace, names or [usual]))
    return Access(namespaces, min(namespaces) if len(namespaces) == 1 else None)


class Tokens:
    """Read from lines of a token and then its namespaces. Only the tokens' digests are kept."""

    def __init__(self, text: str, source: str, usual: str) -> None:
        self._by_digest: dict[bytes, Access] = {}
        for number, line in enumerate(text.split("\n"), 1):
            try:
                if not line.lstrip().startswith("#") and (words := _words(line)):
                    self._add(words[0], _access(words[1:], usual))
            except InputError as error:
                raise InputError(f"{source}, line {number}: {error}") from None
        if not self._by_digest:
            raise InputError(f"{source} holds no token. Write a token and then its namespaces.")

    def _add(self, token: str, access: Access) -> None:
        if not _TOKEN.fullmatch(token):
            raise InputError(
                "A line starts with a token of 16 or more letters, digits and ._~+/- characters, and its "
                "namespaces follow after spaces. `openssl rand -hex 24` makes a token."
            )
        if _digest(token) in self._by_digest:
            raise InputError("An earlier line has this token too. Put all of its namespaces on one line.")
        self._by_digest[_digest(token)] = access

    def access(self, authorization: str) -> Access:
        """Every token is compared in full, so the time taken says nothing about any of them."""
        scheme, _, token = authorization.partition(" ")
        digest = _digest(token.strip())
        found = [access for known, access in self._by_digest.items() if hmac.compare_digest(known, digest)]
        if scheme.lower() != "bearer" or not found:
            raise Failure("unauthorized", "Send a valid token, in the header `Authorization: Bearer TOKEN`.")
        return found[0]


def load_tokens(file: Path | None, usual: str) -> Tokens | None:
    """None only if neither place is given: an empty one must not leave the server open."""
    text = os.environ.get(VARIABLE)
    if file is None:
        return None if text is None else Tokens(text, VARIABLE, usual)
    if text is not None:
        raise InputError(f"Tokens come from --token-file or from {VARIABLE}. Drop one of the two.")
    if not file.expanduser().exists():  # Not quoted, since someone may have typed the token itself.
        raise InputError("--token-file names no file. Give the path of a file that holds the tokens.")
    return Tokens(read_text(file.expanduser(), _MAX_FILE_BYTES), str(file), usual)
