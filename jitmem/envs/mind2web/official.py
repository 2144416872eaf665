"""Facts about the official data: its splits, and its files with their checksums."""

import os
from pathlib import Path

HUB_PATH = "datasets/osunlp/Mind2Web/resolve/17ece8eb89862368edc0cc806acee6fca5163474"
TRAIN = "train"
TASKS = {TRAIN: 1009, "test_task": 252, "test_website": 177, "test_domain": 912}
"""How many tasks each split has."""
TEST_ARCHIVE, RANKS_FILE = "test.zip", "scores_all_data.pkl"
PASSWORD = b"mind2web"
"""The authors publish it. It only keeps crawlers from reading the test tasks."""
ARCHIVED_SHARDS = {"test_task": 3, "test_website": 2, "test_domain": 10}
"""How many files of each split the archive holds."""
SHA256 = {
    "train_0.json": "c8b622901057bca813a6d171733c41e4fc266c2902a23d63b9094c0add3f8f2c",
    "train_1.json": "41084922c50174ec032185707ae43bb04d3e8d725788b2e95936db629ba59100",
    "train_2.json": "3e8a77b835517a3b88d59d0afb3412448b3bbf7f6791db796459268f73106bdf",
    "train_3.json": "65077d1e9b89984e6fca2494c2a3137e4920a19161e5086b7aa88837b6188405",
    "train_4.json": "fcb8903310ffe43e3e1e9e50f8744b7a0ca0299e9772fef3fc124355e1eeeb0b",
    "train_5.json": "a6bf7490e3c8808363f829a6eb97a194578886ee7a73f3de65ec6d8c6cfca6dd",
    "train_6.json": "49b2764d8ce2d902448d024de0a7e3943169c3c4209d2fc6ddedcc353c4b3296",
    "train_7.json": "085e5bf60e0ba8a6bafb861bafc6a15660853f9408ca7f5817b11b6670bd9642",
    "train_8.json": "0cb825512cbc19a9ee0bd41b32f7b6cd2640ae0e91f3cb4263c70356600b6acf",
    "train_9.json": "07377a0c1a06c0aef22dd3c2ed400f393add51dc2cb727e859c0928acdaa5077",
    "train_10.json": "182542d7947b3fa9e90fc57a3d82d4d8f2997ca5a06664217720d7a78a956e33",
    TEST_ARCHIVE: "8f5fbe72afab942fe97cdf7fb397e179885d89b5c16862288e9a14bc6d41ca89",
    # Last, so that a download which stopped early cannot be taken for the whole.
    RANKS_FILE: "884c97cd9ae0544485d21ea39e0d46422aee0291969a7324e56df3a84466dbd7",
}


def data_folder(data: str | os.PathLike[str] | None) -> Path:
    return Path(data or os.environ.get("MIND2WEB_DATA") or "~/.cache/mind2web").expanduser().absolute()


def hub_name(name: str) -> str:
    """Where a file lies in the hub's data set."""
    return f"data/{TRAIN}/{name}" if name.startswith(TRAIN) else name
