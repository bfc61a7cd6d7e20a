"""Elements whose model is a catalogue name that has not been pulled."""

import json
import subprocess
from pathlib import Path

import pytest

from samples import brightness_detector

AUTO = {"SLUICE_AUTO_PULL": "1"}
DETECT = (
    "videotestsrc num-buffers=3 pattern=white ! video/x-raw,width=64,height=64 ! sluicedetect model=sample"
)


@pytest.fixture
def detector(publisher, tmp_path):
    publisher.publish(brightness_detector(tmp_path / "detector.onnx").read_bytes())


@pytest.fixture
def stalled_app(publisher, spawn):
    """Gives an application whose change of state has returned while its download stands halfway."""

    def start(launch):
        publisher.flowing.clear()
        command = ["/usr/bin/python3", "-u", Path(__file__).with_name("download_app.py"), launch]
        app = spawn(command, AUTO, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert app.stdout.readline() == "start\n"
        while (line := app.stdout.readline()) == "continue\n":
            pass
        assert line == "started async\n"
        return app

    return start


def rest_of(app):
    return [line for line in app.stdout.read().splitlines() if line != "continue"]


def test_several_elements_download_once(gst_launch, publisher, detector):
    result = gst_launch(*[f"{DETECT} ! sluicepublish ! fakesink"] * 3, env=AUTO)
    assert [len(json.loads(line)["objects"]) for line in result.stdout.splitlines()] == [4] * 9
    assert result.stderr.count("Downloading sample") == 1 and publisher.requests == 2


def test_a_slow_download_loses_no_frame(stalled_app, publisher, detector, tmp_path):
    app = stalled_app(f"{DETECT} ! sluicepublish uri={tmp_path}/out.jsonl ! fakesink")
    publisher.flowing.set()
    assert rest_of(app) == ["complete", "ended", "stopped"]
    records = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [len(json.loads(line)["objects"]) for line in records] == [4] * 3


def test_audio_is_negotiated_with_the_model_that_is_still_to_come(stalled_app, publisher, data):
    publisher.publish((data / "models/gtcrn_stream.onnx").read_bytes())
    source = "audiotestsrc num-buffers=3 ! audio/x-raw,rate=44100 ! audioconvert ! audioresample ! queue"
    app = stalled_app(f"{source} ! sluiceaudiofilter model=sample ! fakesink")
    publisher.flowing.set()
    assert rest_of(app) == ["complete", "ended", "stopped"]


def test_a_stop_interrupts_the_download(stalled_app, detector, cache_dir):
    app = stalled_app(f"{DETECT} ! fakesink")
    app.stdin.close()
    assert rest_of(app) == ["canceled", "stopped"]
    assert not list((cache_dir / "models").iterdir())


def test_a_late_failure_is_an_error_on_the_bus(stalled_app, publisher, detector):
    publisher.cut = 100
    app = stalled_app(f"{DETECT} ! fakesink")
    publisher.flowing.set()
    progress, error, _ = rest_of(app)
    assert progress == "error" and error.startswith("cannot pull sample") and "bytes remaining" in error
    assert publisher.requests == 2
