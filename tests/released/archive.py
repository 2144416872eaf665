import subprocess
from pathlib import Path


def unpack():
    """Into the current folder, which the stored runs' paths are relative to."""
    # tarfile's `filter` is missing before Python 3.11.4, and leaving it out warns in later ones.
    subprocess.run(
        ["tar", "--no-same-owner", "-xJf", Path(__file__).with_name("format-1.tar.xz")], check=True
    )
