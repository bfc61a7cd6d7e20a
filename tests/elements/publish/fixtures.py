"""What the tests of sluicepublish's outputs share. A test module names it in `pytest_plugins`.

It is imported before that, too late for pytest to rewrite its assertions: PYTEST_DONT_REWRITE.
"""

import contextlib
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from elements.publish.servers import Kafka, Mosquitto, wait_for
from worker import Worker

ENV = {"LC_ALL": "C.UTF-8", "GST_DEBUG": "sluice:6", "GST_DEBUG_NO_COLOR": "1"}
CAPS = "video/x-raw,width=16,height=16,framerate=200/1"


def branch(*properties, frames=None):
    """A source of so many frames, or a live one, with a publisher."""
    source = "is-live=true" if frames is None else f"num-buffers={frames}"
    return ["videotestsrc", source, "!", CAPS, "!", "sluicepublish", *properties, "!", "fakesink"]


def frames_of(messages, stream):
    """As a consumer that removes duplicates by id sees them."""
    return [record["frame"] for record in {r["id"]: r for _, r in messages if r["stream"] == stream}.values()]


def spooled(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return [json.loads(row[0]) for row in database.execute("SELECT payload FROM records ORDER BY number")]


class Launch:
    def __init__(self, words, log, env, **options):
        self.log_path = log
        with log.open("w") as output:
            options = {"stdout": output, "stderr": output} | options
            quiet = "-v" if options["stdout"] is output else "-q"
            self.process = subprocess.Popen(["gst-launch-1.0", "-e", quiet, *words], env=env, **options)

    def log(self):
        text = self.log_path.read_text(errors="replace")
        assert "s3cr" not in text
        return text

    def said(self, pattern):
        """The messages from the bus that match."""
        return re.findall(
            rf"^(?:WARNING: from element \S+ |ERROR: from element \S+ |(?!\d+:)).*?({pattern})",
            self.log(),
            re.M,
        )

    def await_message(self, pattern):
        wait_for(lambda: self.said(pattern) or self.process.poll() is not None)
        assert self.said(pattern), self.log()

    def end(self, status=0):
        assert self.process.wait(timeout=120) == status, self.log()
        return self

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.end()


@pytest.fixture
def stack():
    with contextlib.ExitStack() as exits:
        yield exits


@pytest.fixture
def launch(gst_env, tmp_path, stack):
    def start(*words, env=None, **options):
        log = tmp_path / f"log-{time.monotonic_ns()}.txt"
        running = Launch(words, log, os.environ | gst_env | ENV | (env or {}), cwd=tmp_path, **options)
        stack.callback(running.process.wait)
        stack.callback(running.process.kill)
        return running

    return start


@pytest.fixture
def host(gst_env, tmp_path):
    def run(words):
        command = ["/usr/bin/python3", Path(__file__).with_name("host.py"), " ".join(words)]
        output = subprocess.check_output(
            command, env=os.environ | gst_env, cwd=tmp_path, text=True, timeout=120
        )
        assert "s3cr" not in output
        return json.loads(output)

    return run


@pytest.fixture
def mosquitto(tmp_path, stack):
    return lambda *settings: stack.enter_context(contextlib.closing(Mosquitto(tmp_path, *settings)))


@pytest.fixture
def kafka(stack):
    return lambda *brokers: stack.enter_context(contextlib.closing(Kafka(*brokers)))


@pytest.fixture(params=["mosquitto", "kafka"])
def broker(request):
    return request.getfixturevalue(request.param)()


@pytest.fixture
def refusing(stack):
    """An address of our own where nothing listens."""
    taken = stack.enter_context(socket.socket())
    taken.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{taken.getsockname()[1]}"


def await_frames(broker, stream, frames):
    wait_for(lambda: len(frames_of(broker.messages(), stream)) >= len(frames))
    assert frames_of(broker.messages(), stream) == list(frames)


@pytest.fixture
def site(spawn, sluice_path, tmp_path):
    """site(text...) gives a running `sluice run`."""

    def start(*parts, env=None, **options):
        (tmp_path / "run.toml").write_text("".join(["version = 1\n", *parts]))
        command = [sluice_path, "run", tmp_path / "run.toml", "--listen", "127.0.0.1:0"]
        with (tmp_path / "log.txt").open("w") as log:
            return Worker(spawn(command, env, stderr=log, **options), tmp_path / "log.txt")

    return start


class Disk:
    """A folder that can hang or be full, for a process that is given `env`."""

    def __init__(self, folder, build_dir):
        self.folder, self.hang = folder, folder.with_suffix(".hang")
        folder.mkdir()
        library = build_dir / "tests/elements/publish/libfaulty-disk.so"
        self.env = {"LD_PRELOAD": str(library), "SLUICE_TEST_DISK": str(folder)}

    def limit(self, size):
        with self.folder.with_suffix(".new").open("wb") as file:
            file.truncate(size)
        self.folder.with_suffix(".new").rename(self.folder.with_suffix(".size"))


@pytest.fixture
def disk(tmp_path, build_dir):
    return Disk(tmp_path / "disk", build_dir)
