"""`sluice run` left alone: its probes, systemd's watchdog, its signals and its state folder."""

import contextlib
import fcntl
import os
import re
import shlex
import signal
import socket
import subprocess
import time

import pytest

from elements.marker_model import write_marker
from elements.publish.servers import free_port
from pipelines.run.sites import ABSENT_CAMERA, DETECT, fetch
from worker import tables, wait_for


class Systemd:
    """The socket that systemd gives a service of Type=notify."""

    def __init__(self, listener):
        self.listener, self.lines = listener, []
        self.env = {"NOTIFY_SOCKET": "@" + listener.getsockname()[1:].decode(), "WATCHDOG_USEC": "400000"}

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.lines += self.listener.recv(4096, socket.MSG_DONTWAIT).decode().split("\n")
        return self.lines

    def since(self, line):
        """What came after `line`, once that has come."""
        wait_for(lambda: line in self.read())
        return self.lines[self.lines.index(line) + 1 :]

    def await_feeding(self):
        count = self.read().count("WATCHDOG=1")
        wait_for(lambda: self.read().count("WATCHDOG=1") >= count + 3)


@pytest.fixture
def systemd():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")
        yield Systemd(listener)


@pytest.fixture
def yard(camera):
    started = camera()
    started.tell("up 64 48")
    return started


@contextlib.contextmanager
def blocked(path):
    """Whoever opens the file waits, as on a file server that has gone. Tells whether anyone does."""
    usual = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with path.open("rb+") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK
    signal.signal(signal.SIGIO, usual)


def probes(port):
    return [fetch(port, path).status for path in ("/startupz", "/healthz", "/readyz")]


@pytest.mark.alone
def test_an_outage_ends_readiness_and_asks_for_no_restart(site, yard, systemd):
    cameras = tables("camera", {"name": "yard", "uri": yard.uri, "max-backoff": 0.2}) + ABSENT_CAMERA
    worker = site.start(DETECT, cameras, env=systemd.env)
    worker.await_results("yard", 2)
    wait_for(lambda: probes(worker.port) == [200, 200, 200])
    yard.tell("down")
    systemd.since("READY=1")
    systemd.since("STATUS=no camera is up")
    assert probes(worker.port) == [200, 200, 503] and worker.get("/readyz")[1] == b"no camera is up\n"
    systemd.await_feeding()
    yard.tell("up 64 48")
    wait_for(lambda: probes(worker.port) == [200, 200, 200])
    worker.stop()


@pytest.mark.alone
def test_health_fails_when_every_pipeline_does(site, yard, systemd):
    broken = tables("camera", {"name": "broken", "uri": yard.uri})
    broken += tables("camera.stage", {"element": "identity", "error-after": 1})
    worker = site.start(broken, env=systemd.env)
    fault = "STATUS=every camera's pipeline has failed"
    systemd.since(fault)
    assert probes(worker.port) == [200, 503, 503]
    time.sleep(0.6)
    assert "WATCHDOG=1" not in systemd.since(fault)

    site.write(broken, tables("camera", {"name": "sound", "uri": yard.uri}))
    worker.process.send_signal(signal.SIGHUP)
    worker.await_log("1 unchanged")
    worker.await_results("sound", 2)
    wait_for(lambda: probes(worker.port) == [200, 200, 200])
    systemd.await_feeding()
    worker.stop()


@pytest.mark.alone
def test_the_watchdog_is_not_fed_while_a_frame_is_stuck(site, yard, systemd):
    stuck = tables("stage", {"element": "identity", "sleep-time": 600_000_000})
    cameras = tables("camera", {"name": "yard", "uri": yard.uri})
    worker = site.start("watchdog = 1\n", stuck, cameras, env=systemd.env)
    systemd.since("STATUS=stuck")
    assert worker.get("/healthz") == (503, b"stuck\n")
    time.sleep(0.6)
    assert "WATCHDOG=1" not in systemd.since("STATUS=stuck")


def test_the_units_reload_needs_only_a_shell(site, build_dir):
    worker = site.start(ABSENT_CAMERA)
    (line,) = re.findall(
        r"^ExecReload=(.*)", (build_dir / "pipelines/deploy/sluice.service").read_text(), re.M
    )
    assert line.startswith("/bin/sh ")
    subprocess.run(shlex.split(line), env={"PATH": "/absent", "MAINPID": str(worker.process.pid)}, check=True)
    worker.await_log("1 unchanged")
    worker.stop()


def test_a_model_that_does_not_load_blocks_neither_probes_nor_signals(site, systemd):
    port = free_port()
    with blocked(site.folder / "marker.onnx") as is_waited_for:
        process = site.launch(DETECT, ABSENT_CAMERA, port=port, env=systemd.env)
        wait_for(is_waited_for)
        assert probes(port) == [503, 200, 503]
        process.terminate()
        assert process.wait(30) == 0
    assert "READY=1" not in systemd.read()


def test_a_reload_that_hangs_leaves_the_cameras_running(site, yard):
    cameras = tables("camera", {"name": "yard", "uri": yard.uri}, {"name": "broken", "uri": yard.uri})
    cameras += tables("camera.stage", {"element": "identity", "error-after": 1})
    worker = site.start(DETECT, cameras)
    write_marker(site.folder / "other.onnx")
    site.write(DETECT.replace("marker", "other"), cameras)
    with blocked(site.folder / "other.onnx") as is_waited_for:
        worker.process.send_signal(signal.SIGHUP)
        wait_for(is_waited_for)
        restarts = worker.value("sluice_camera_restarts_total")
        wait_for(lambda: worker.value("sluice_camera_restarts_total") > restarts)
        worker.await_results("yard", 5)
        assert probes(worker.port) == [200, 200, 200] and worker.value("sluice_config_reloads_total") == 0
        worker.stop()


@pytest.mark.parametrize("read_again", [False, True])
def test_a_log_that_is_not_read_blocks_nothing(site, yard, systemd, read_again):
    """Nor does systemd, whose socket is not read here. The debug messages are more than can be kept."""
    port = free_port()
    cameras = tables("camera", {"name": "yard", "uri": yard.uri}) + ABSENT_CAMERA
    process = site.launch(cameras, port=port, stderr=subprocess.PIPE, env=systemd.env | {"GST_DEBUG": "5"})

    def results():
        response = fetch(port, "/metrics")
        return sum(
            map(
                float,
                re.findall(rb"^sluice_results_total.* (\S+)$", response.body if response else b"", re.M),
            )
        )

    wait_for(lambda: results() >= 10)
    assert probes(port) == [200, 200, 200]
    if read_again:
        assert any("lines are lost here" in line for line in process.stderr)
    process.terminate()
    assert process.wait(60) == 0


def test_a_mistake_ends_the_process_even_if_the_log_is_full(site):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    assert site.launch("[[camera", stderr=writer).wait(60) == 1
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("earlier", [False, True])
def test_the_state_is_closed_to_other_users(site, yard, closed_port, earlier):
    state = site.folder / "sluice-state"
    if earlier:
        (state / "recordings/old").mkdir(parents=True)
        (state / "recordings/old/20260101T000000.000Z-1-zone-enter.jpg").write_bytes(b"picture")
        (state / "spool").mkdir()
        for path in [state, *state.rglob("*")]:
            path.chmod(0o755)
    worker = site.start(
        DETECT,
        tables("stage", {"element": "track"}),
        tables("output", {"uri": f"mqtt://127.0.0.1:{closed_port}", "drain-timeout": 0}),
        tables("output", {"uri": "records.jsonl"}),
        "[recording]\nafter = 0.2\n",
        tables("camera", {"name": "yard", "uri": yard.uri}),
        tables(
            "camera.zone", {"name": "all", "points": [[-0.5, -0.5], [1.5, -0.5], [1.5, 1.5], [-0.5, 1.5]]}
        ),
        umask=0,
    )
    wait_for(lambda: worker.value("sluice_recordings_saved_total") == 2)
    worker.stop()
    stored = [site.folder / "records.jsonl", state, *state.rglob("*")]
    assert {".db", ".jpg", ".mp4"} <= {path.suffix for path in stored}
    assert [path for path in stored if path.stat().st_mode & 0o007] == []


def test_a_state_folder_that_holds_other_things_keeps_its_mode(site):
    site.folder.chmod(0o755)
    site.start('state-dir = "."\n', ABSENT_CAMERA).stop()
    assert site.folder.stat().st_mode & 0o777 == 0o755
