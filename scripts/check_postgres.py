"""Eight processes and two servers write one PostgreSQL bank while they are killed and the database restarts.

python scripts/check_postgres.py [--seconds 20] [--restarts 4] [--pause 0.02]

It starts a PostgreSQL of its own on loopback, so initdb must be on PATH. That server has
synchronous_commit=off, under which a crash loses the last commits unless jitmem overrides it. Every other
restart is a crash: kill -9 of all the server's processes. A writer that fails or is killed sends its record
again with the same id. Every fifth record gets its outcome by feedback. Two readers, one by namespace and one
by `where`, live through it all, and must end up recalling every record. Any fault makes the exit status 1.
"""

import argparse
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple

import jitmem
from jitmem.errors import BankUnavailable

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.postgres import HOST, Postgres, free_port

PROCESSES = [f"process{number}" for number in range(8)]
SERVERS = ["server0", "server1"]
STEPS = [{"action": "refund()", "observation": "refunded"}]
SECONDS_BETWEEN_KILLS, RECALLED_AT_ONCE = 0.25, 500


class Tenant(NamedTuple):
    """A namespace, or one user in it."""

    namespace: str
    user: str = ""

    @property
    def scope(self) -> dict[str, Any]:
        return {"namespace": self.namespace, "where": {"user": self.user} if self.user else {}}

    def owns(self, record_id: str) -> bool:
        return record_id.startswith(f"{self.namespace}-{self.user}")


NAMESPACES = [Tenant(name) for name in ("acme", "globex", "initech")]
USERS = [Tenant(tenant.namespace, user) for tenant in NAMESPACES for user in ("ada", "bob")]


def token_of(namespace: str) -> str:
    return f"the-token-of-{namespace}"


def own_word(record_id: str) -> str:
    """It is in that record's task, and in no other."""
    return record_id.rpartition("-")[2]


class Server:
    """A `jitmem serve` that comes back on the same port, and a client of it."""

    def __init__(self, url: str) -> None:
        self._url, self._port = url, free_port()
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._start()

    def _start(self) -> None:
        tokens = "\n".join(f"{token_of(name)} {name}" for name, _ in NAMESPACES)
        flags = ["--bank", self._url, "--host", HOST, "--port", str(self._port)]
        self._process = subprocess.Popen(
            [sys.executable, "-m", "jitmem", "serve", *flags],
            env=os.environ | {"JITMEM_TOKENS": tokens},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._process.stdout.readline(), "jitmem serve did not start."

    def kill(self) -> None:
        self._process.kill()
        self._process.communicate()

    def kill_and_start(self) -> None:
        self.kill()
        self._start()

    def _post(self, path: str, namespace: str, **body: Any) -> dict[str, Any]:
        """Only the token says whose call it is."""
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token_of(namespace)}"}
        request = urllib.request.Request(
            f"http://{HOST}:{self._port}{path}", json.dumps(body).encode(), headers
        )
        try:
            with self._opener.open(request, timeout=120) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            if error.code != 503:
                raise
        except (OSError, HTTPException):
            pass
        raise BankUnavailable("The server or its bank is down.")

    def record(self, task: str, steps: Any, success: bool | None, **options: Any) -> None:
        self._post("/record", task=task, steps=steps, success=success, **options)

    def feedback(self, record_id: str, success: bool, namespace: str) -> None:
        self._post("/feedback", namespace, id=record_id, success=success)

    def recall(self, task: str, **scope: Any) -> jitmem.types.Payload:
        return jitmem.types.Payload(sources=tuple(self._post("/recall", task=task, **scope)["sources"]))


@dataclass(frozen=True)
class Ledger:
    """What the writers were told, in files, since they get killed."""

    folder: Path
    pause: float
    """Seconds that each writer and reader leaves between its calls."""

    def is_over(self) -> bool:
        return (self.folder / "over").exists()

    def has_been_over_for(self, seconds: float) -> bool:
        return self.is_over() and time.time() > (self.folder / "over").stat().st_mtime + seconds

    def end(self) -> None:
        (self.folder / "over").touch()

    def acknowledge(self, writer: str, record_id: str, began: float) -> None:
        with (self.folder / writer).open("a") as file:
            file.write(f"{record_id} {began}\n")

    def acknowledged(self, *writers: str) -> dict[str, float]:
        """When the attempt began that was answered, by the record's id."""
        paths = [self.folder / writer for writer in writers]
        lines = [line.split() for path in paths if path.exists() for line in path.read_text().splitlines()]
        return {record_id: float(began) for record_id, began in lines}


def write(client: Any, writer: str, ledger: Ledger) -> None:
    """Begins with the first record that was not acknowledged, and ends with none in doubt."""
    number = len(ledger.acknowledged(writer))
    while True:
        namespace, user = random.Random(f"{writer} {number}").choice(USERS)
        record_id, is_late = f"{namespace}-{user}-{writer}n{number}", number % 5 == 4
        task, began = f"refund {own_word(record_id)}", time.time()
        try:
            options = {"id": record_id, "namespace": namespace, "metadata": {"user": user}}
            client.record(task, STEPS, None if is_late else True, **options)
            if is_late:
                client.feedback(record_id, True, namespace=namespace)
        except BankUnavailable:
            if ledger.has_been_over_for(60):
                raise
            time.sleep(0.1)
            continue
        ledger.acknowledge(writer, record_id, began)
        number += 1
        if ledger.is_over():
            return
        time.sleep(ledger.pause)


def write_directly(url: str, writer: str, ledger: Ledger) -> None:
    while not ledger.has_been_over_for(60):
        with suppress(BankUnavailable), jitmem.Memory(url) as memory:
            return write(memory, writer, ledger)
        time.sleep(0.1)


class Writers:
    """The eight processes."""

    def __init__(self, url: str, ledger: Ledger) -> None:
        self._url, self._ledger = url, ledger
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(
            ["jitmem.library.memory", "jitmem.memory.storage.postgres.store", "psutil"]
        )
        self._processes: dict[str, Any] = {}
        for name in PROCESSES:
            self._start(name)

    def _start(self, name: str) -> None:
        arguments = (self._url, name, self._ledger)
        self._processes[name] = self._context.Process(target=write_directly, args=arguments, daemon=True)
        self._processes[name].start()

    def kill_and_start(self, name: str) -> None:
        process = self._processes[name]
        assert process.is_alive(), f"{name} failed."
        process.kill()
        process.join()
        self._start(name)

    def join(self) -> None:
        for name, process in self._processes.items():
            process.join()
            assert process.exitcode == 0, f"{name} failed."


class Reader:
    """Recalls for some tenants, again and again. A `Memory` goes on from the last position that it saw."""

    def __init__(self, client: Any, tenants: list[Tenant]) -> None:
        self._client, self._tenants = client, tenants
        self.recalls = self.strangers = 0

    def _recall(self, task: str, tenant: Tenant, k: int) -> tuple[str, ...]:
        sources = self._client.recall(task, k=k, **tenant.scope).sources
        self.recalls += 1
        self.strangers += sum(not tenant.owns(source) for source in sources)
        return sources

    def watch(self, ledger: Ledger) -> None:
        while not ledger.is_over():
            for tenant in self._tenants:
                with suppress(BankUnavailable):
                    self._recall("refund", tenant, 3)
                time.sleep(ledger.pause)

    def unseen(self, record_ids: list[str]) -> Iterator[str]:
        for tenant in self._tenants:
            owned = list(filter(tenant.owns, record_ids))
            for start in range(0, len(owned), RECALLED_AT_ONCE):
                some = owned[start : start + RECALLED_AT_ONCE]
                task = " ".join(map(own_word, some))
                yield from set(some).difference(self._recall(task, tenant, RECALLED_AT_ONCE))


def disrupt(
    postgres: Postgres, writers: Writers, servers: list[Server], seconds: float, restarts: int
) -> Counter[str]:
    counts, rng = Counter[str](), random.Random(0)

    def kill_writers() -> None:
        for _ in range(max(1, round(seconds / restarts / 2 / SECONDS_BETWEEN_KILLS))):
            time.sleep(rng.uniform(0, 2 * SECONDS_BETWEEN_KILLS))
            writers.kill_and_start(rng.choice(PROCESSES))
            counts["processes killed"] += 1

    for number in range(restarts):
        kill_writers()
        servers[number % len(servers)].kill_and_start()
        counts["servers killed"] += 1
        kill_writers()
        if number % 2:
            postgres.crash()
        else:
            postgres.stop()
        postgres.start()
        counts["database crashes" if number % 2 else "database restarts"] += 1
    return counts


def audit(postgres: Postgres, acknowledged: dict[str, float]) -> tuple[dict[str, int], int]:
    """The faults in the tables, read without jitmem, and how many retries found their record stored."""
    rows = postgres.run(
        """SELECT id, namespace, metadata::json->>'user', success, description, created_at
           FROM jitmem_bank.headings FULL JOIN jitmem_bank.contents USING (position)"""
    )
    copies, faults, found_stored = Counter[str](), Counter[str](), 0
    for record_id, namespace, user, success, task, created_at in rows:
        copies[task] += 1
        if record_id in acknowledged:
            faults["stored wrongly"] += not (
                Tenant(namespace, user).owns(record_id) and user and success == 1
            )
            found_stored += created_at < acknowledged[record_id]
    stored = {row[0] for row in rows}
    faults["lost"] = len(acknowledged.keys() - stored)
    faults["doubled"] = sum(copies.values()) - len(copies)
    faults["stored but never acknowledged"] = len(stored - acknowledged.keys())
    return dict(faults), found_stored


def check(postgres: Postgres, ledger: Ledger, seconds: float, restarts: int) -> dict[str, Any]:
    url = postgres.url()
    with ExitStack() as stack:
        writers, servers = Writers(url, ledger), []
        for _ in SERVERS:
            servers.append(Server(url))
            stack.callback(servers[-1].kill)
        lasting = [
            Reader(stack.enter_context(jitmem.Memory(url)), tenants) for tenants in (NAMESPACES, USERS)
        ]
        readers = [*lasting, *map(Reader, servers, (NAMESPACES, USERS))]
        with ThreadPoolExecutor(len(readers) + len(servers)) as threads:
            jobs = [threads.submit(reader.watch, ledger) for reader in readers]
            jobs += [threads.submit(write, *pair, ledger) for pair in zip(servers, SERVERS, strict=True)]
            try:
                counts = disrupt(postgres, writers, servers, seconds, restarts)
            finally:
                ledger.end()
        for job in jobs:
            job.result()
        writers.join()
        acknowledged = ledger.acknowledged(*PROCESSES, *SERVERS)
        faults, found_stored = audit(postgres, acknowledged)
        faults["never seen by a reader"] = sum(len(set(reader.unseen([*acknowledged]))) for reader in lasting)
        faults["shown to another tenant"] = sum(reader.strangers for reader in readers)
    return {
        "PostgreSQL": postgres.run("SHOW server_version")[0][0],
        **counts,
        "acknowledged by processes": len(ledger.acknowledged(*PROCESSES)),
        "acknowledged by servers": len(ledger.acknowledged(*SERVERS)),
        "retries that found their record stored": found_stored,
        "recalls checked": sum(reader.recalls for reader in readers),
        "faults": faults,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=20, help="of writing, not counting the restarts")
    parser.add_argument("--restarts", type=int, default=4)
    parser.add_argument("--pause", type=float, default=0.02, help="seconds between calls, for each client")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Postgres("synchronous_commit=off") as postgres:
        counts = check(postgres, Ledger(Path(folder), arguments.pause), arguments.seconds, arguments.restarts)
    print(json.dumps(counts, indent=2))
    sys.exit(any(counts["faults"].values()))


if __name__ == "__main__":
    main()
