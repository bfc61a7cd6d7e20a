"""The web server of `sluice run`, and clients that are slow, silent, deaf or many."""

import contextlib
import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipelines.run.sites import ABSENT_CAMERA, fetch
from worker import wait_for

CLIP = "absent/20260101T000000.000Z-1-zone-enter.mkv"


def descriptors(worker):
    """Its sockets, since the camera opens other things now and then."""
    count = 0
    for entry in os.scandir(f"/proc/{worker.process.pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(entry).startswith("socket:")
    return count


@pytest.fixture
def connect():
    """connect(worker, request) gives a socket that has sent it, and takes little before it is read."""
    with contextlib.ExitStack() as stack:

        def open_client(worker, request=b""):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(60)
            client.connect(("127.0.0.1", worker.port))
            client.sendall(request)
            return client

        yield open_client


@pytest.fixture
def clip(tmp_path):
    """A recording that is larger than a socket's buffers."""
    path = tmp_path / "sluice-state/recordings" / CLIP
    path.parent.mkdir(parents=True)
    path.write_bytes(random.Random(1).randbytes(20_000_001))
    return path


def test_every_response_has_its_guards(site, connect, clip):
    worker = site.start("[recording]\n", ABSENT_CAMERA)
    for method, path, options, status in [
        ("GET", "/", {}, 200),
        ("GET", "/", {"headers": {"Range": "bytes=0-9"}}, 200),
        ("GET", "/", {"headers": {"Host": "elsewhere.example"}}, 403),
        ("GET", "/healthz?verbose", {"headers": {"Host": "elsewhere.example"}}, 200),
        ("GET", "/metrics", {}, 200),
        ("GET", "/absent", {}, 404),
        ("GET", "/api/v1/recordings/a", {}, 404),
        ("GET", "/api/v1/recordings/..%2F../run.toml", {}, 404),
        ("GET", "/picture?camera=%ff", {}, 404),
        ("GET", "/%00", {}, 400),
        ("POST", "/status", {"body": "a=b"}, 405),
    ]:
        response = fetch(worker.port, path, method, **options)
        assert (path, response.status) == (path, status)
        assert response.headers["Cache-Control"] == "no-store"
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.headers["Content-Security-Policy"].startswith("default-src 'self'")
        assert response.headers["Allow"] == ("GET, HEAD" if status == 405 else None)

    assert [entry["path"] for entry in worker.ask("recordings")] == [CLIP]
    assert worker.get(f"/api/v1/recordings/{CLIP}") == (200, clip.read_bytes())
    head = connect(worker, f"HEAD /api/v1/recordings/{CLIP} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
    answer = head.makefile("rb").read()
    assert b"Content-Length: 20000001\r\n" in answer and answer.endswith(b"\r\n\r\n")

    # No body is waited for, however large it says that it is.
    for header in (b"Content-Length: 1000000000", b"Transfer-Encoding: chunked"):
        client = connect(worker, b"POST / HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n" % header)
        assert client.recv(12) == b"HTTP/1.1 413"
    worker.stop()


def test_a_crowd_neither_silences_the_probes_nor_takes_the_descriptors(site, connect, clip):
    worker = site.start("[recording]\n", ABSENT_CAMERA, prefix=["prlimit", "--nofile=256"])
    usual, memory = descriptors(worker), worker.usage()[0]
    download = f"GET /api/v1/recordings/{CLIP} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    kinds = [
        b"",
        b"GET /metrics HTTP/1.1\r\nX-Slow: ",
        b"POST / HTTP/1.0\r\nContent-Length: 9\r\n\r\n",
        download,
    ]
    chance = random.Random(2)
    for _ in range(12):
        for _ in range(40):
            client = connect(worker, chance.choice([*kinds, chance.randbytes(50) + b"\r\n\r\n"]))
            if chance.random() < 0.2:
                client.close()
        assert worker.get("/healthz") == (200, b"ok\n") and worker.get("/metrics")[0] == 200
        wait_for(lambda: descriptors(worker) <= usual + 2 * 256 // 16 + 1, 5)
    assert worker.usage()[0] - memory < 20  # one whole clip
    assert worker.get(f"/api/v1/recordings/{CLIP}") == (200, clip.read_bytes())
    worker.stop()


def test_a_request_must_end_but_a_download_may_be_slow(site, connect, clip):
    worker = site.start("[recording]\n", ABSENT_CAMERA)
    usual = descriptors(worker)
    download = connect(worker, f"GET /api/v1/recordings/{CLIP} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
    silent, slow = connect(worker), connect(worker, b"GET / HTTP/1.1\r\nX-Slow: ")
    with ThreadPoolExecutor(100) as pool:
        assert set(pool.map(lambda _: worker.get("/status")[0], range(300))) == {200}
    with pytest.raises(ConnectionError):
        wait_for(lambda: slow.sendall(b"a"))
    with contextlib.suppress(ConnectionResetError):
        assert silent.recv(1) == b""
    assert download.makefile("rb").read().endswith(b"\r\n\r\n" + clip.read_bytes())
    wait_for(lambda: descriptors(worker) <= usual)
    worker.stop()
