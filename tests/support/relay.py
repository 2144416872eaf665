"""A loopback relay before a test's own database, which can lose an answer or stall in mid-message."""

import socket
import threading
from contextlib import suppress

from tests.support.postgres import HOST


class Relay:
    """`url` leads through it to the database."""

    def __init__(self, postgres, url):
        self._port, self._sockets = postgres.port, []
        self._listener = socket.create_server((HOST, 0))
        self.url = url.replace(f":{postgres.port}/", f":{self._listener.getsockname()[1]}/")
        self.hang_up_after = None
        """Once a client has sent these bytes, the database gets them, and the client no answer."""
        self.stall_at = None
        """Once a client has sent these bytes, the database gets only what came before them."""
        self.stalled = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for end in (self._listener, *self._sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                database = socket.create_connection((HOST, self._port))
                self._sockets += [client, database]
                threading.Thread(target=self._ask, args=(client, database), daemon=True).start()
                threading.Thread(target=self._answer, args=(client, database), daemon=True).start()

    def _ask(self, client, database):
        with suppress(OSError):
            while data := client.recv(65536):
                if self.stall_at and self.stall_at in data:
                    database.sendall(data.partition(self.stall_at)[0])
                    self.stall_at = None
                    self.stalled.set()
                    return
                if self.hang_up_after and self.hang_up_after in data:
                    self.hang_up_after = None
                    client.shutdown(socket.SHUT_RDWR)
                database.sendall(data)

    def _answer(self, client, database):
        with suppress(OSError):
            while data := database.recv(65536):
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)
