"""Taking this machine's paths out of what will be published. Each leaves its last name, as ./NAME."""

import os
import re
from pathlib import PureWindowsPath
from typing import Any

_WORD = re.compile(r"""(?:\b[A-Za-z]:(?=\\))?[^\s'"`:=,;()\[\]{}|]+""")
_SETTING = re.compile(r"(?P<provider>[a-z]{2,}:)?(?P<path>.+?)(?P<function>:\w+)?")
_PATH_BEGINNING = re.compile(r"/[^/]|~/|\.\.?/|runs/|[A-Za-z]:\\")


def is_path(name: str) -> bool:
    """As opposed to a name on the hub, which has the form USER/NAME."""
    if _PATH_BEGINNING.match(name):
        return True
    return "/" in name.rstrip("/") and (name.endswith(".py") or os.path.lexists(name))


def _shortened(name: str) -> str:
    return f"./{PureWindowsPath(name).name}" if is_path(name) else name  # It splits at both kinds of slash.


def public_value(value: Any) -> Any:
    """Of one setting, such as hf:PATH or PATH.py:NAME. The path may hold spaces."""
    parts = _SETTING.fullmatch(value) if isinstance(value, str) else None
    if parts is None:
        return value
    return f"{parts['provider'] or ''}{_shortened(parts['path'])}{parts['function'] or ''}"


def public_text(text: str) -> str:
    return _WORD.sub(lambda word: _shortened(word[0]), text)
