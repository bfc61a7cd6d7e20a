"""sluicesrc on live cameras, in pipelines that share a muxer, pause or restart."""

import re
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from elements.source.scripted_camera import (
    HEIGHT,
    RATE,
    WIDTH,
    ReplayCamera,
    RtspCamera,
    Server,
    encode,
    ffmpeg,
    frames_in,
    number_in,
    packetize,
)
from worker import read_records, wait_for

ENCODE = "! videoconvert ! x264enc tune=zerolatency speed-preset=ultrafast threads=1 ! h264parse"
WHITE = "color=white:s={}x{}:r={}"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Long enough for a slow machine."""
    clip = encode(tmp_path_factory.mktemp("clip") / "plain.mp4", 250)
    clip.packets = [(250 * turn + shown, units) for turn in range(6) for shown, units in clip.packets]
    return clip


class Recorder:
    """Two sources, `steady` and `shaky`, on one muxer."""

    def __init__(self, spawn, folder, muxer, steady, shaky, branch=ENCODE):
        self.folder, self.file = folder, folder / "all"
        line = f"{muxer} name=all ! filesink location={self.file}"
        convert = "! audioconvert" * (branch != ENCODE)
        # Under overload, the steady camera drops what has waited for 1.25 s.
        for name, source, rest in (
            ("steady", f"{steady} max-lag=2.5", ENCODE),
            ("shaky", f"{shaky} max-lag=60 {convert}", branch),
        ):
            line += f" sluicesrc stream={name} max-backoff=0.1 uri={source}"
            line += f" ! sluicepublish uri={folder}/{name}.jsonl {rest} ! all."
        with (folder / "log.txt").open("w") as log:
            self.process = spawn(["gst-launch-1.0", "-e", *line.split()], stdout=log, stderr=log)

    def log(self):
        return (self.folder / "log.txt").read_text()

    def records(self, name):
        return read_records(self.folder / f"{name}.jsonl")

    def wait(self, name, count):
        wait_for(lambda: len(self.records(name)) >= count or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(timeout=60) == 0 and "CRITICAL" not in self.log(), self.log()

    def frames(self, name):
        """Any error in decoding fails. The streams are told apart by the steady camera's colour bars."""
        for stream in range(2):
            options = ["-map", f"0:v:{stream}", "-vsync", 0, "-pix_fmt", "yuv420p", "-s", f"{WIDTH}x{HEIGHT}"]
            frames = frames_in(ffmpeg("-xerror", "-i", self.file, *options, "-f", "rawvideo", "-"))
            if (np.frombuffer(frames[0], np.uint8)[WIDTH * HEIGHT :].std() > 10) == (name == "steady"):
                return frames
        raise AssertionError(name)

    def shades(self):
        """Of the shaky camera's frames, in the middle: b for black, w for white."""
        return "".join("bw"[frame[HEIGHT // 2 * WIDTH + WIDTH // 2] > 128] for frame in self.frames("shaky"))


def test_a_silent_camera_holds_up_no_muxer_and_costs_the_others_no_frame(spawn, serve, clip, tmp_path):
    white = encode(tmp_path / "white.mp4", 20, scene=WHITE.format(WIDTH, HEIGHT, RATE))
    steady, shaky = serve(RtspCamera(clip)), serve(RtspCamera(white))
    recorder = Recorder(spawn, tmp_path, "matroskamux", steady.uri, f"{shaky.uri} timeout=3600")
    recorder.wait("steady", 50)
    recorder.stop()
    assert "is down" not in recorder.log() and len(recorder.records("shaky")) <= 20
    assert [number_in(frame) for frame in recorder.frames("steady")[:45]] == [*range(45)]
    assert recorder.shades().startswith("w" * 19) and recorder.shades().endswith("bbb")


def test_a_stall_that_brings_black_frames_loses_no_frame(spawn, serve, clip, tmp_path):
    white = encode(tmp_path / "white.mp4", 110, scene=WHITE.format(WIDTH, HEIGHT, RATE))
    shaky = serve(RtspCamera(white, due=lambda index: max(index, 100 * (index >= 25)) / RATE))
    recorder = Recorder(spawn, tmp_path, "mp4mux", serve(RtspCamera(clip)).uri, shaky.uri)
    recorder.wait("shaky", 105)
    recorder.wait("steady", 102)
    recorder.stop()
    assert re.match("w{25}b*w{80}", recorder.shades())
    assert [number_in(frame) for frame in recorder.frames("steady")[:100]] == [*range(100)]


def test_a_slow_camera_gets_no_black_frames_and_costs_the_others_no_frame(spawn, serve, clip, tmp_path):
    picture = ffmpeg("-f", "lavfi", "-i", WHITE.format(WIDTH, HEIGHT, 1), "-frames:v", 1, "-f", "mjpeg", "-")
    slow = serve(Server(lambda link, _method, _address, asked: slow.answer(link, asked, body=picture)))
    steady = serve(RtspCamera(clip))
    recorder = Recorder(spawn, tmp_path, "matroskamux", steady.uri, f"http://{slow.host}/ max-rate=0.55")
    recorder.wait("shaky", 5)
    recorder.wait("steady", 102)
    recorder.stop()
    assert set(recorder.shades()) == {"w"}
    assert [number_in(frame) for frame in recorder.frames("steady")[:100]] == [*range(100)]


@pytest.mark.parametrize("muxer", ["matroskamux", "mp4mux", "mp4mux fragment-duration=200", "mpegtsmux"])
def test_a_camera_that_comes_late_at_another_size_spoils_no_file(spawn, serve, clip, tmp_path, muxer):
    white = encode(tmp_path / "white.mp4", 20, scene=WHITE.format(96, 96, RATE))
    steady, shaky = serve(RtspCamera(clip)), serve(RtspCamera(white, transports=[]))
    recorder = Recorder(spawn, tmp_path, muxer, steady.uri, shaky.uri)
    recorder.wait("steady", 25)
    shaky.transports = ["TCP"]
    recorder.wait("shaky", 12)
    recorder.stop()
    assert {record["width"] for record in recorder.records("shaky")} == {96}
    assert recorder.shades().startswith("b") and "w" * 10 in recorder.shades()
    # A transport stream takes the new size. Elsewhere the square stands in the middle of the guessed size.
    picture = recorder.frames("shaky")[recorder.shades().index("w") + 5]
    row = np.frombuffer(picture, np.uint8)[HEIGHT // 2 * WIDTH :][:WIDTH]
    assert (row > 128).sum() == pytest.approx(WIDTH if muxer == "mpegtsmux" else HEIGHT, abs=2)
    assert (f"96x96 is scaled to {WIDTH}x{HEIGHT}" in recorder.log()) == (muxer != "mpegtsmux")


def test_sound_that_comes_late_at_another_rate_spoils_no_file(spawn, serve, clip, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=500:r=8000:d=60", "-c:a", "pcm_alaw", tmp_path / "sound.mka")
    steady, shaky = serve(RtspCamera(clip)), serve(ReplayCamera(packetize(tmp_path / "sound.mka")))
    shaky.transports = []
    recorder = Recorder(spawn, tmp_path, "matroskamux", steady.uri, shaky.uri, "! avenc_aac")
    recorder.wait("steady", 25)
    shaky.transports = ["TCP"]
    wait_for(lambda: "8000 Hz are resampled" in recorder.log() or recorder.process.poll() is not None)
    recorder.wait("steady", len(recorder.records("steady")) + 30)
    recorder.stop()
    sound = np.frombuffer(ffmpeg("-xerror", "-i", recorder.file, "-ar", 8000, "-f", "s16le", "-"), np.int16)
    assert not sound[:100].any() and np.abs(np.fft.rfft(sound[-4000:])).argmax() * 2 == 500


def test_a_muxer_goes_on_when_its_only_camera_changes_size(serve, gst_launch, tmp_path):
    small, large = (
        encode(tmp_path / f"{n}.mp4", 10, scene=WHITE.format(n * WIDTH, n * HEIGHT, RATE)) for n in (1, 2)
    )
    small.packets += [(10 + shown, units) for shown, units in large.packets]
    source = f"uri={serve(RtspCamera(small)).uri}"
    rest = f"max-lag=60 num-buffers=18 {ENCODE} ! matroskamux ! filesink"
    gst_launch("sluicesrc", source, *rest.split(), f"location={tmp_path}/all", timeout=60)
    assert len(frames_in(ffmpeg("-xerror", "-i", tmp_path / "all", "-vsync", 0, "-f", "rawvideo", "-"))) == 18


class Program:
    def __init__(self, spawn, uri, rest=""):
        command = ["/usr/bin/python3", Path(__file__).with_name("camera_program.py")]
        line = f"sluicesrc uri={uri} max-backoff=0.1 ! fakesink name=end {rest}"
        self.process = spawn([*command, line], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.lines = []
        threading.Thread(target=lambda: self.lines.extend(self.process.stdout), daemon=True).start()

    def enter(self, state):
        """Gives the place of the answer among the lines."""
        start = len(self.lines)
        print(state, file=self.process.stdin, flush=True)
        wait_for(lambda: "done\n" in self.lines[start:])
        return self.lines.index("done\n", start)

    def play(self, frames):
        """How far ahead of the running time the next frames are."""
        start = self.enter("PLAYING") + 1
        wait_for(lambda: len(self.lines) >= start + frames)
        return [float(line) for line in self.lines[start : start + frames]]


@pytest.mark.parametrize("camera_is", ["up", "back during the pause"])
@pytest.mark.alone
def test_frames_are_on_time_after_a_pause(spawn, serve, clip, camera_is):
    """A sink that keeps to the clock would wait for a frame that is ahead."""
    camera = serve(RtspCamera(clip, transports=["TCP"] * (camera_is == "up")))
    program = Program(spawn, camera.uri)
    program.play(10 * (camera_is == "up"))
    wait_for(lambda: camera.requests)
    program.enter("PAUSED")
    time.sleep(1)
    camera.transports, sent = ["TCP"], len(camera.sent)
    wait_for(lambda: len(camera.sent) > sent + RATE)
    assert max(program.play(15)) < 0.25


@pytest.mark.alone
def test_a_source_starts_again_and_again(spawn, serve, clip):
    camera = serve(RtspCamera(clip))
    program = Program(spawn, camera.uri)
    for frames, state in (3, "NULL"), (0, "NULL"), (1, "READY"), (0, "READY"), (3, "NULL"):
        assert max(program.play(frames), default=0) < 0.25
        program.enter(state)
    program.process.stdin.close()
    assert program.process.wait(timeout=60) == 0


@pytest.mark.parametrize("transports", [["TCP"], []], ids=["up", "down"])
def test_the_stream_can_be_ended_while_its_sink_waits_for_the_others(spawn, serve, clip, transports):
    """The appsrc gives nothing before its end, so the pipeline cannot play until then."""
    uri = serve(RtspCamera(clip, transports=transports)).uri
    program = Program(spawn, uri, "appsrc is-live=true format=time ! fakesink")
    program.enter("PLAYING")
    program.enter("EOS")
    program.process.stdin.close()
    assert program.process.wait(timeout=60) == 0
