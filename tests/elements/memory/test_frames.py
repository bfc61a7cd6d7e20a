"""Frames in other memory than the system's give the same results, and are mapped only if need be."""

import cv2
import numpy as np
import pytest

from elements.marker_model import write_colour_meter
from pipelines.run.recording.footage import ffmpeg, save
from samples import read_records

IN_SOFTWARE = {"GST_PLUGIN_FEATURE_RANK": "standindec:NONE"}


@pytest.fixture
def found(gst_launch, card, tmp_path):
    """found("sluicesrc ...", "! sluicedetect ...") gives each frame's objects, and their kind of memory."""

    def launch(*parts, end="! fakesink", env=None):
        path = tmp_path / "records.jsonl"
        path.unlink(missing_ok=True)
        debug = {"GST_DEBUG": "sluicepublish:4", "GST_DEBUG_NO_COLOR": "1"}
        log = gst_launch(
            *parts, f"! sluicepublish uri={path}", end, env=card.env | debug | (env or {})
        ).stderr
        assert "WARNING" not in log and "CRITICAL" not in log, log
        caps = log.rpartition(" caps video/x-raw")[2].partition(",")[0]
        return [record["objects"] for record in read_records(path)], caps.strip("()").removeprefix("memory:")

    return launch


@pytest.fixture
def cascade(marker, tmp_path):
    meter = write_colour_meter(tmp_path / "meter.onnx")
    return lambda device: (
        f"! sluicedetect model={marker} device={device} tiles=2x1"
        f" ! sluicedetect model={meter} device={device} object-class=red"
    )


@pytest.mark.parametrize(
    "source", ["sluicesrc uri={}", "filesrc location={} ! qtdemux ! h264parse ! standindec"]
)
def test_tiles_and_crops_read_cuda_frames_where_they_are(found, card, video, cascade, source):
    expected, memory = found(source.format(video), "! video/x-raw", cascade("opencl"))
    assert memory == "" and any(one["children"] for objects in expected for one in objects)
    card.calls()
    assert found(source.format(video), cascade("opencl")) == (expected, "CUDAMemory")
    calls = card.calls()
    assert calls["download"] == []
    assert calls["flags"] == [4, 4], "each stage has the decoder wait without spinning"
    assert len(calls["allocation"]) < 30, "buffers go back to the decoder's pool"


@pytest.mark.parametrize(
    ("device", "fault"), [("cpu", ""), ("opencl", "cuda-full"), ("opencl", "cuda-elsewhere")]
)
def test_what_cannot_be_imported_is_mapped_once(found, card, video, cascade, device, fault):
    expected, _ = found(f"sluicesrc uri={video} ! video/x-raw", cascade(device))
    (card.folder / (fault or "nothing")).touch()
    assert found(f"sluicesrc uri={video}", cascade(device)) == (expected, "CUDAMemory")
    assert len(card.calls()["download"]) == 80


def test_a_frame_that_nothing_reads_is_not_mapped(found, card, video, marker):
    found(f"sluicesrc uri={video} ! sluicedetect model={marker} inference-interval=10")
    assert len(card.calls()["download"]) == 8


def test_the_tracker_follows_a_shaking_camera_from_a_few_rows(found, card, tmp_path, marker):
    rng = np.random.default_rng(0)
    ground = cv2.resize(rng.integers(0, 90, (50, 90), np.uint8), (1800, 1000))[..., None].repeat(3, axis=2)
    ground[400:432, 800:832] = (255, 0, 0)
    corners = [(100, 200)] * 6 + [(100 + 80 * (n % 2), 200 - 120 * (n % 2)) for n in range(10)]
    frames = np.stack([ground[y : y + 720, x : x + 1280] for y, x in corners])
    source = f"sluicesrc uri={save(frames, tmp_path / 'shaking.mp4', '-c:v libx264 -crf 16')}"
    # On the frames between, only the camera's motion moves the box.
    stages = f"! sluicedetect model={marker} device=opencl inference-interval=2 ! sluicetrack min-hits=1"
    expected, _ = found(source, "! video/x-raw", stages)
    assert expected != found(source, "! video/x-raw", stages, "camera-motion=false")[0]
    card.calls()
    assert found(source, stages) == (expected, "CUDAMemory")
    assert card.calls()["download"] == [1280 * 720 // 2] * len(frames)


@pytest.mark.parametrize("memory", ["CUDAMemory", "VAMemory", "DMABuf"])
def test_blurring_and_drawing_reach_the_frame_in_its_own_memory(found, card, video, marker, tmp_path, memory):
    card.gives(memory)
    # The second detector tells what the overlay has left to see.
    stages = f"! sluicedetect model={marker} ! sluiceoverlay {{}} ! sluicedetect model={marker}"
    for drawing in ("blur=red draw=none", "draw=boxes"):
        expected, _ = found(f"sluicesrc uri={video} ! video/x-raw", stages.format(drawing))
        assert expected != found(f"sluicesrc uri={video} ! video/x-raw", stages.format("draw=none"))[0]
        only = f"! video/x-raw(memory:{memory})"
        assert found(f"sluicesrc uri={video}", only, stages.format(drawing)) == (expected, memory)


def test_gl_memory_passes_through(found, video, cascade):
    line = [f"sluicesrc uri={video} ! videoconvert ! video/x-raw,format=RGBA"]
    env = IN_SOFTWARE | {"GST_GL_WINDOW": "egl-device", "GST_GL_PLATFORM": "egl"}
    expected, _ = found(*line, cascade("opencl"), env=env)
    # The flips make it a texture that has never been on the host.
    flip = "! glvideoflip method=horizontal-flip"
    on_gl = found(
        *line, "! glupload", flip, flip, cascade("opencl"), end="! glcolorconvert ! fakesink", env=env
    )
    assert on_gl == (expected, "GLMemory")


@pytest.mark.parametrize(
    "source", ["sluicesrc uri={}", "filesrc location={} ! qtdemux ! h264parse ! standindec"]
)
@pytest.mark.parametrize(
    ("before", "after"), [("", "! filesink location=/dev/null"), ("! videocrop left=16", "! fakesink")]
)
def test_elements_that_might_misread_a_devices_memory_get_the_systems(
    found, video, marker, source, before, after
):
    objects, memory = found(source.format(video), before, f"! sluicedetect model={marker} ! queue", end=after)
    assert memory == "" and sum(map(bool, objects)) == 10


def test_a_turned_video_is_brought_upright_on_the_host(found, video, marker, tmp_path):
    ffmpeg("-i", video, "-c", "copy", "-metadata:s:v", "rotate=90", tmp_path / "turned.mp4")
    line = f"sluicesrc uri={tmp_path}/turned.mp4 ! sluicedetect model={marker} device=opencl"
    objects, memory = found(line)
    assert memory == "" and sum(map(bool, objects)) == 10
    assert objects == found(line, env=IN_SOFTWARE)[0]
