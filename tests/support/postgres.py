"""A real PostgreSQL server of one's own: in a temporary folder, on loopback, with a password."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

HOST, ADMIN, PASSWORD = "127.0.0.1", "admin", "open-sesame-7"


def is_installed():
    return shutil.which("initdb") is not None


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def _account():
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres:
    """It runs within a `with` block. `settings` are lines of postgresql.conf."""

    def __init__(self, *settings):
        self._programs = Path(shutil.which("initdb")).resolve().parent
        self._settings = [f"listen_addresses={HOST}", "unix_socket_directories=", *settings]
        self.port, self.process = free_port(), None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="jitmem-postgres-"))
        try:
            self._initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop(signal.SIGQUIT)
        shutil.rmtree(self._folder)

    def _initialise(self):
        (self._folder / "password").write_text(PASSWORD)
        if account := _account():
            for path in (self._folder, self._folder / "password"):
                os.chown(path, account["user"], account["group"])
        options = ["--no-sync", "--encoding=UTF8", "--locale=C", "--auth=scram-sha-256", "--pwfile=password"]
        command = [self._programs / "initdb", "--pgdata=data", f"--username={ADMIN}", *options]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **account)
        assert done.returncode == 0, done.stderr

    def start(self):
        command = [self._programs / "postgres", "-D", "data", "-p", str(self.port)]
        command += [f"--{setting}" for setting in self._settings]
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **_account())
        deadline = time.monotonic() + 120
        while True:
            with suppress(psycopg.OperationalError):
                return self.run("SELECT 1")
            assert self.process.poll() is None, (self._folder / "log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a clean shutdown, which cuts clients off."""
        self.process.send_signal(how)
        self.process.wait()

    def crash(self):
        """kill -9 of the server and all its processes."""
        server = psutil.Process(self.process.pid)
        server.suspend()  # So that it starts no more of them.
        children = server.children()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.stop(signal.SIGKILL)
        while any(map(_is_running, children)):
            time.sleep(0.01)

    def url(self, database="postgres", user=ADMIN, password=PASSWORD):
        return f"postgresql://{user}:{password}@{HOST}:{self.port}/{database}"

    def run(self, statement, url=None):
        """Its rows, if it has any."""
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, options=""):
        """Its URL."""
        name = f"bank_{uuid.uuid4().hex[:12]}"
        self.run(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop_database(self, url):
        self.run(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
