"""Write the tasks of the Banking77 recipe, which docs/banking77.md describes.

    python scripts/banking77.py [--source FOLDER_OR_URL] [--out runs/banking77/tasks.csv]

Banking77 (CC BY 4.0) is by Casanueva et al. 2020, "Efficient Intent Detection with Dual Sentence Encoders",
who labelled its requests. The pool, the development tasks and the training tasks all come from its train.csv.
"""

import argparse
import csv
import sys
import tempfile
from collections import Counter
from pathlib import Path

from jitmem.errors import InputError, JitmemError
from jitmem.support.downloads import fetch
from jitmem.support.files import writing
from jitmem.support.hashing import digest, sha256

SOURCE = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275/banking_data"
SHA256 = {
    "train.csv": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
    "test.csv": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
}
POOL, DEV = 2000, 1000

Example = tuple[str, str]
"""A request and its topic."""


def read_examples(source: str, name: str) -> list[Example]:
    """Each request goes on one line, and each topic into plain words, which a small model reads better."""
    address = source if "://" in source else Path(source).resolve().as_uri()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        fetch(f"{address.rstrip('/')}/{name}", path, limit=2**21)
        if sha256(path) != SHA256[name]:
            raise InputError(f"{name} in {source} is not Banking77's. Give another --source.")
        with path.open(encoding="utf-8", newline="") as file:
            return [
                (" ".join(row["text"].split()), row["category"].replace("_", " ").rstrip("?").lower())
                for row in csv.DictReader(file)
            ]


def make_splits(train: list[Example], test: list[Example], seed: int) -> dict[str, list[Example]]:
    """No request of train.csv is used twice, and none that the test has too."""
    seen = {request.casefold() for request, _ in test}
    distinct = []
    for request, topic in sorted(train, key=lambda example: digest(seed, example)):
        if request.casefold() not in seen:
            seen.add(request.casefold())
            distinct.append((request, topic))
    pool, dev, rest = distinct[:POOL], distinct[POOL : POOL + DEV], distinct[POOL + DEV :]
    return {"pool": pool, "dev": dev, "train": rest, "test": test}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--source", "--url", default=SOURCE, help="where train.csv and test.csv are")
    parser.add_argument("--out", type=Path, default=Path("runs/banking77/tasks.csv"))
    parser.add_argument("--seed", type=int, default=0, help="decides the pool and the development tasks")
    arguments = parser.parse_args()
    try:
        train, test = (read_examples(arguments.source, name) for name in ("train.csv", "test.csv"))
    except JitmemError as error:
        sys.exit(str(error))
    splits = make_splits(train, test, arguments.seed)
    rows = [(split, *example) for split, examples in splits.items() for example in examples]
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with writing(arguments.out) as file:
        csv.writer(file).writerows([("split", "task", "answer"), *rows])
    sizes = ", ".join(f"{size} in {split}" for split, size in Counter(row[0] for row in rows).items())
    print(f"Wrote {arguments.out}: {sizes}.")


if __name__ == "__main__":
    main()
