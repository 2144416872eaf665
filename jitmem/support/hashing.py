"""Seeds and digests that are the same in every process."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def derive_seed(*parts: object) -> int:
    """31 bits, which every server and generator accepts."""
    return int(digest(*parts), 16) % 2**31


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
