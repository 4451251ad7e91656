"""A TCP relay in front of the test server, so that a test can take the database away and bring it back."""

import select
import socket
import threading
from contextlib import suppress


class Relay:
    """Its `state` is "up", "down" (it hangs up) or "silent" (it swallows all that it is sent)."""

    def __init__(self, host, port):
        self.state = "up"
        self._target = host, port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._peers = {}
        self._stopped = False
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped = True
        self._thread.join()
        for end in (self._listener, *self._peers):
            end.close()

    def _serve(self):
        while not self._stopped:
            for end in select.select([self._listener, *self._peers], [], [], 0.02)[0]:
                if end is self._listener:
                    near, far = end.accept()[0], socket.create_connection(self._target)
                    self._peers |= {near: far, far: near}
                elif end in self._peers and not self._pass_on(end):
                    for one in (end, self._peers[end]):
                        del self._peers[one]
                        one.close()

    def _pass_on(self, end):
        with suppress(OSError):
            if (data := end.recv(65536)) and self.state == "up":
                self._peers[end].sendall(data)
            return data and self.state != "down"
