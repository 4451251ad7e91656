"""The loopback HTTP server that lets the official SDKs reach a provider."""

import json
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from .refusal import Refusal, with_body
from .streams import failed_stream, stream
from .wire import Dialect, Json, encode

Endpoint = Callable[[bytes, Mapping[str, str]], Json]
Routes = Mapping[str, tuple[Dialect, Endpoint]]


class Server(ThreadingTCPServer):
    daemon_threads = True  # a reply function that never returns must not hang the test on its way out
    request_queue_size = 128

    def __init__(self, routes: Routes) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes = routes
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.failures: list[BaseException] = []
        self._thread = threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self.shutdown()
        self._thread.join()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            return  # clients may hang up whenever they like

    def do_POST(self) -> None:
        data, path = self._read(), self.path.partition("?")[0]
        if path not in self.server.routes:
            self._refuse(Refusal(f"Invalid URL (POST {path})", status=404), "chat")
            return
        dialect, endpoint = self.server.routes[path]
        headers = {name: ",".join(self.headers.get_all(name, [])) for name in self.headers}
        try:
            response = endpoint(data, headers)
        except Refusal as refusal:
            error = refusal.body.get("error")
            overflow = isinstance(error, dict) and error.get("code") == "context_length_exceeded"
            if dialect == "responses" and overflow and (body := json.loads(data)).get("stream"):
                self._write(200, "text/event-stream", failed_stream(body, refusal.body["error"]))
            else:
                self._refuse(refusal, dialect)
        except BaseException as failure:  # pytest.fail() raises no mere Exception
            self.server.failures.append(failure)
            self._refuse(Refusal(f"The fake provider failed: {failure!r}", status=500), dialect, retry=False)
        else:
            if (body := json.loads(data)).get("stream") and not path.endswith("/count_tokens"):
                self._write(200, "text/event-stream", stream(dialect, body, response))
            else:
                self._write(200, "application/json", encode(response))

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the test's output clean."""

    def _read(self) -> bytes:
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0].strip() or b"0", 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _refuse(self, refusal: Refusal, dialect: Dialect, *, retry: bool = True) -> None:
        # The SDKs retry a scripted 429 or 500 as they would a real one; a test need not sit through the backoff.
        advice = {"retry-after-ms": "1"} if retry else {"x-should-retry": "false"}
        self._write(refusal.status, "application/json", encode(with_body(refusal, dialect).body), advice)

    def _write(self, status: int, content_type: str, data: bytes, extra: Mapping[str, str] | None = None) -> None:
        self.send_response(status)
        # With no connection kept alive, a client that is never closed has no socket to warn about.
        headers = {"content-type": content_type, "content-length": str(len(data)), "connection": "close"}
        for name, value in {**headers, **(extra or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
