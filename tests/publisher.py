"""A server of models on the loopback interface, for the tests of the catalogue."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

CATALOGUE = Path(__file__).parent.parent / "core/media/catalogue/catalogue.json"


def pin(body: bytes) -> dict[str, object]:
    return {"sha256": hashlib.sha256(body).hexdigest(), "bytes": len(body)}


class Handler(BaseHTTPRequestHandler):
    """Sends /file on to /storage, as model hubs do."""

    server: "Publisher"

    def do_GET(self) -> None:
        server = self.server
        server.requests += 1
        if self.path == "/file":
            self.send_response(302)
            self.send_header("Location", "/storage")
            self.end_headers()
            return
        body = server.body if self.path == "/storage" else server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        body = body[: server.cut]
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2])
            server.flowing.wait()
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, format: str, *args: object) -> None:
        pass


class Publisher(ThreadingHTTPServer):
    """Serves `body` as /file, and `files` by their paths. It stalls halfway while `flowing` is clear.

    It is also the proxy for every other host, so a download that strays gets an error from here.
    """

    def __init__(self, catalogue: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.catalogue, self.monkeypatch = catalogue, monkeypatch
        self.requests, self.status, self.body = 0, 200, b""
        self.cut: int | None = None
        self.files: dict[str, bytes] = {}
        self.flowing = threading.Event()
        self.flowing.set()
        monkeypatch.setenv("http_proxy", self.url(""))
        monkeypatch.setenv("https_proxy", self.url(""))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def server_close(self) -> None:
        self.flowing.set()
        self.shutdown()
        super().server_close()

    def url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.server_port}{path}"

    def list_models(self, *entries: object, **others: object) -> None:
        """Makes these the catalogue in force, with no mirror."""
        self.catalogue.write_text(json.dumps({"models": entries} | others))
        self.monkeypatch.setenv("SLUICE_CATALOGUE", str(self.catalogue))
        self.monkeypatch.setenv("SLUICE_MODEL_MIRROR", "")

    def publish(self, body: bytes, **changes: object) -> None:
        """Serves the bytes, and lists them as "sample"."""
        self.body = body
        self.list_models(pin(body) | {"name": "sample", "licence": "MIT", "url": self.url("/file")} | changes)
