"""Text for the page, compressed in chunks, so that the browser unpacks only what it shows."""

import base64
import gzip
import json
from typing import Any

CHUNK = 50


def finite(value: Any) -> Any:
    """With None for NaN and infinity, since one of those would make a browser refuse the whole JSON."""
    return json.loads(json.dumps(value), parse_constant=lambda _: None)


def pack(value: Any) -> str:
    """What `unpack` in browser/common.js reads."""
    return base64.b64encode(gzip.compress(json.dumps(finite(value)).encode(), 6, mtime=0)).decode()


class PackedList:
    """A list that is compressed CHUNK items at a time."""

    def __init__(self) -> None:
        self._packed: list[str] = []
        self._open: list[Any] = []

    def add(self, item: Any) -> int:
        """Returns the item's number."""
        if len(self._open) == CHUNK:
            self._packed.append(pack(self._open))
            self._open = []
        self._open.append(item)
        return len(self._packed) * CHUNK + len(self._open) - 1

    def chunks(self, name: str) -> dict[str, str]:
        """By their ids in the page."""
        return {f"{name}-{number}": chunk for number, chunk in enumerate([*self._packed, pack(self._open)])}
