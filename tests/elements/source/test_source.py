"""sluicesrc on files, and on cameras that the tests start on loopback."""

import contextlib
import functools
import http.server
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from elements.marker_model import write_marker
from worker import read_records, wait_for

# scripts/soak sets more.
SECONDS = int(os.environ.get("SLUICE_TEST_SECONDS", "0"))
RESTARTS = int(os.environ.get("SLUICE_TEST_RESTARTS", "8"))


class Launch:
    """A running gst-launch-1.0 whose streams all publish to one file."""

    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def records(self, stream):
        return read_records(self.folder / "out.jsonl", stream)

    def await_frames(self, stream, count):
        wanted = len(self.records(stream)) + count
        wait_for(lambda: len(self.records(stream)) >= wanted or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()

    def log(self):
        return (self.folder / "log.txt").read_text()

    def states(self, stream):
        """From the messages on the bus, as gst-launch-1.0 prints them."""
        marks = {f"GstSluiceSrc:{stream}: {stream} is down.": "down", f"\n{stream} is up.": "up"}
        lines = [f"\n{line}" for line in self.log().splitlines()]
        return [state for line in lines for mark, state in marks.items() if mark in line]

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(timeout=60) == 0, self.log()


@pytest.fixture
def launch(spawn, tmp_path):
    """launch({"yard": "uri=..."}) runs a detector on each source."""
    model = write_marker(tmp_path / "marker.onnx")

    def start(sources, debug="0"):
        line = " ".join(
            f"sluicesrc name={name} stream={name} latency=20 max-backoff=0.1 {settings}"
            f" ! sluicedetect model={model} ! sluicetrack ! sluiceoverlay ! videoconvert"
            f" ! sluicepublish uri={tmp_path}/out.jsonl ! fakesink sync=true"
            for name, settings in sources.items()
        )
        with (tmp_path / "log.txt").open("w") as log:
            env = {
                "GST_DEBUG": debug,
                "GST_DEBUG_FILE": str(tmp_path / "debug.txt"),
                "GST_DEBUG_DUMP_DOT_DIR": str(tmp_path),
            }
            return Launch(
                spawn(["gst-launch-1.0", "-e", *line.split()], env, stdout=log, stderr=log), tmp_path
            )

    return start


@pytest.fixture
def clip(gst_launch, tmp_path):
    """Twenty frames, to be shown turned, with sound."""
    path = tmp_path / "a clip #1.mp4"
    gst_launch(
        "videotestsrc num-buffers=20 ! video/x-raw,format=I420,width=64,height=48,framerate=10/1",
        "! x264enc ! mp4mux name=mux faststart=true ! filesink",
        *(f"location={path}", "audiotestsrc num-buffers=20 ! avenc_aac ! mux."),
    )
    upright, turned = (
        struct.pack(">5i", *m) for m in ([1 << 16, 0, 0, 0, 1 << 16], [0, 1 << 16, 0, -1 << 16, 0])
    )
    head, mark, tracks = path.read_bytes().partition(b"tkhd")
    path.write_bytes(head + mark + tracks.replace(upright, turned))
    return path


@contextlib.contextmanager
def web_server(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_file_gives_what_decodebin_gives(gst_launch, clip, tmp_path):
    def played(*source):
        rest = ["! videoflip video-direction=auto ! sluicepublish ! filesink", f"location={tmp_path}/out.raw"]
        records = map(json.loads, gst_launch(*source, *rest).stdout.splitlines())
        return [(r["pts"], r["width"]) for r in records], (tmp_path / "out.raw").read_bytes()

    expected = played("filesrc", f"location={clip}", "! decodebin")
    assert expected[0] == [(frame / 10, 48) for frame in range(20)]
    assert played("sluicesrc", f"uri={clip}") == expected
    assert played("sluicesrc", f"uri={clip.as_uri()}") == expected
    with web_server(tmp_path) as site:
        assert played("sluicesrc live=false", f"uri={site}/a%20clip%20%231.mp4") == expected


def test_audio_is_chosen_by_what_follows(gst_launch, clip, camera, tmp_path):
    microphone = camera()
    microphone.tell("up 64 48")
    for uri in (clip, microphone.uri):
        convert = "! audioconvert ! audioresample ! audio/x-raw,format=F32LE,rate=8000,channels=1 ! filesink"
        gst_launch(
            "sluicesrc num-buffers=10", f"uri={uri}", convert, f"location={tmp_path}/out.raw", timeout=60
        )
        samples = np.fromfile(tmp_path / "out.raw", np.float32)
        assert np.abs(np.fft.rfft(samples)).argmax() * 8000 / len(samples) == pytest.approx(440, abs=15)


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ('""', "set the uri property"),
        ("{folder}/absent.mp4", "absent.mp4: No such file"),
        ("{folder}/text.mp4", "cannot play {folder}/text.mp4"),
        ("{folder}/sound.wav", "has no video"),
        ("abacus://admin:secret@127.0.0.1/a", "reads abacus://"),
        ("rtsp://127.0.0.1:1/secret@127.0.0.1/a", "%2F"),
        ("rtsp:/admin:secret@127.0.0.1/a", "rtsp://user:password@host"),
        ("rtsp://admin:secret@127.0.0.1:1/a password-file={folder}/text.mp4", "given twice"),
        ("rtsp://127.0.0.1:1/a password-file={folder}/text.mp4", "needs a user"),
        ("rtsp://admin@127.0.0.1:1/a password-file={folder}/absent", "absent"),
        ("rtsp://127.0.0.1:1/a ca-file={folder}/text.mp4", "for rtsps://"),
        ("rtsps://127.0.0.1:1/a ca-file={folder}/text.mp4", "not a PEM file"),
        ("rtsp://127.0.0.1:1/a framerate=5", "set max-rate"),
    ],
)
def test_a_mistake_is_one_error(gst_launch, tmp_path, uri, cause):
    (tmp_path / "text.mp4").write_text("<html>Not found</html>")
    gst_launch("audiotestsrc num-buffers=1 ! wavenc ! filesink", f"location={tmp_path}/sound.wav")
    result = gst_launch(f"sluicesrc uri={uri.format(folder=tmp_path)}", "! fakesink", status=None, timeout=60)
    [error] = [line for line in result.stderr.splitlines() if line.startswith("ERROR: from")]
    assert result.returncode in (1, 255)
    assert cause.format(folder=tmp_path) in error
    assert "secret" not in result.stderr


@pytest.mark.alone
def test_cameras_that_are_absent_refuse_or_fall_silent_do_not_disturb_the_others(camera, launch):
    steady, shaky = camera(), camera()
    steady.tell("up 64 48")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = launch(
            {
                **dict.fromkeys(("a", "b", "c"), f"uri={steady.uri}"),
                "shaky": f"uri={shaky.uri} timeout=2",
                "absent": f"uri=rtsp://127.0.0.1:{closed.getsockname()[1]}/camera",
                "locked": f"uri={steady.uri.replace(steady.password, 'wrong')}",
            }
        )
        run.await_frames("a", 25)
        time.sleep(SECONDS)
        shaky.tell("up 96 64")
        run.await_frames("shaky", 5)
        shaky.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: run.states("shaky") == ["down", "up", "down"])
        time.sleep(SECONDS)
        shaky.process.send_signal(signal.SIGCONT)
        wait_for(lambda: run.states("shaky") == ["down", "up", "down", "up"])
        run.interrupt()
    assert "CRITICAL" not in run.log()
    assert run.states("absent") == run.states("locked") == ["down"]
    assert "Nothing came for 2 s" in run.log() and "Unauthorized (401)" in run.log()
    assert "Unauthorized Unauthorized" not in run.log()
    for name in "abc":
        records = run.records(name)
        assert run.states(name) == []
        assert {found["label"] for record in records for found in record["objects"]} == {"red"}
        # Against the camera's own times, which a busy machine does not stretch.
        share = (len(records) - 1) / (25 * (records[-1]["pts"] - records[0]["pts"]))
        print(f"Camera {name} gave {len(records)} records, {share:.1%} of its frames")
        assert share >= 0.95


def test_a_camera_that_comes_late_is_recorded_at_its_own_size(camera, spawn, tmp_path):
    door, folder = camera(), Path(__file__).parents[3] / "pipelines/launch"
    model, video = write_marker(tmp_path / "marker.onnx"), tmp_path / "out.mp4"
    command = [folder / "count-people.sh", model, door.uri, folder / "door.toml", video, "classes=red"]
    process = spawn(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert any("is down" in line for line in process.stderr)
    door.tell("up 96 64")
    assert [json.loads(process.stdout.readline())["width"] for _ in range(10)] == [96] * 10
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 0, process.stderr.read()
    capture = cv2.VideoCapture(str(video))
    assert [capture.read()[1].shape for _ in range(10)] == [(64, 96, 3)] * 10


def test_a_camera_restarts_and_nothing_grows(camera, launch, cache_dir, tmp_path):
    yard = camera()
    sizes = list(itertools.islice(itertools.cycle([(64, 48), (64, 48), (160, 120)]), RESTARTS))
    run = launch({"yard": f"uri={yard.uri}?token=t0ken"}, debug="2,sluice:6")
    process = Path(f"/proc/{run.process.pid}")
    usage = []
    for restart, (width, height) in enumerate(sizes):
        wait_for(lambda restart=restart: len(run.states("yard")) == 2 * restart + 1)
        if restart == 0:
            compiled = {path: path.stat().st_mtime_ns for path in cache_dir.rglob("*")}
        yard.tell(f"up {width} {height}")
        wait_for(lambda: run.states("yard")[-1] == "up")
        run.await_frames("yard", 3)
        wait_for(lambda width=width: run.records("yard")[-1]["width"] == width)
        pages, of_files = map(int, (process / "statm").read_text().split()[1:3])
        resident = (pages - of_files) * os.sysconf("SC_PAGESIZE") / 1e6  # the kernel may drop those of files
        usage.append([resident, *(len(list((process / part).iterdir())) for part in ("task", "fd"))])
        yard.tell("down")
    wait_for(lambda: len(run.states("yard")) == 2 * RESTARTS + 1)
    run.interrupt()

    assert run.states("yard") == ["down", "up"] * RESTARTS + ["down"]
    assert np.all(np.diff([record["pts"] for record in run.records("yard")]) > 0)
    assert compiled and compiled == {path: path.stat().st_mtime_ns for path in cache_dir.rglob("*")}
    early, middle, late = (
        np.median(part, axis=0) for part in (usage[1:4], usage[RESTARTS // 2 :][:3], usage[-3:])
    )
    print(f"Resident MB, threads and descriptors over {RESTARTS} restarts: {early}, {middle}, {late}")
    assert np.all(late - early <= [5, 2, 2])
    for path in (path for path in tmp_path.iterdir() if path.is_file()):
        assert b"s3cr" not in path.read_bytes(), path
    assert "t0ken" not in run.log()
