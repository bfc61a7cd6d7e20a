import socket

import pytest

from pipelines.run.recording.footage import Webcam
from pipelines.run.sites import Site


@pytest.fixture
def site(tmp_path, spawn, sluice_path):
    return Site(tmp_path, spawn, sluice_path)


@pytest.fixture
def closed_port():
    """Nothing listens there, and nothing else can take it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def webcam():
    with Webcam() as server:
        yield server
        server.down = True
        server.shutdown()
