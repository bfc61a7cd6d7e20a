"""The ready-made pipelines of pipelines/launch."""

import json
import os
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from elements.marker_model import write_marker
from samples import assert_six_visits

ROOT = Path(__file__).parents[3]
FOLDER = ROOT / "pipelines/launch"


@pytest.fixture
def pipeline(gst_env):
    """pipeline("count-people", model, ...) gives the records, or the message if a status is expected."""

    def run(name, *words, status=0):
        command = [FOLDER / f"{name}.sh", *words]
        done = subprocess.run(command, env=os.environ | gst_env, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stderr
        return done.stderr if status else [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture
def marker(tmp_path):
    return write_marker(tmp_path / "marker.onnx")


def write_clip(path, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def read_clip(path):
    capture = cv2.VideoCapture(str(path))
    return [capture.read()[1] for _ in range(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))]


def detail(frame, x, y, w, h):
    """How sharp that part is."""
    return cv2.Laplacian(cv2.cvtColor(frame[y : y + h, x : x + w], cv2.COLOR_BGR2GRAY), cv2.CV_32F).std()


def walker(bottoms):
    """A red box whose lower edge is at each of these rows."""
    blank = np.zeros((128, 128, 3), np.uint8)
    return [cv2.rectangle(blank.copy(), (48, y - 32), (72, y), (0, 0, 255), cv2.FILLED) for y in bottoms]


def test_six_visits_to_a_table_with_every_third_frame_detected(pipeline, data):
    model, zones = data / "models/yolox_nano_416.onnx", ROOT / "tests/core/media/tracking/table.toml"
    records = pipeline("count-people", model, data / "media/people.mp4", zones, "inference-interval=3")
    assert [record["inferred"] for record in records] == [frame % 3 == 0 for frame in range(1394)]
    assert_six_visits(records)


def test_people_are_counted_through_the_sample_door(pipeline, tmp_path):
    model = write_marker(tmp_path / "people.onnx", labels=["person", "b", "c", "d"])
    source = write_clip(tmp_path / 'a "hall" ! b.avi', walker([*range(40, 120, 4), *range(120, 40, -4)]))
    records = pipeline("count-people", model, source, FOLDER / "door.toml", tmp_path / "out.mp4")
    events = [(e["type"], e.get("direction")) for record in records for e in record["events"]]
    assert events == [("zone-enter", None), ("line-cross", "in"), ("zone-leave", None), ("line-cross", "out")]
    assert len(read_clip(tmp_path / "out.mp4")) == 40


def test_a_moving_face_is_blurred_in_every_frame(pipeline, data, tmp_path):
    astronaut = cv2.imread(str(data / "media/astronaut.png"))
    frames = [np.roll(astronaut, 3 * frame, axis=1) for frame in range(9)]
    source, out = write_clip(tmp_path / "in.avi", frames), tmp_path / "out.mp4"
    pipeline("blur-faces", data / "models/yunet_n_320.onnx", source, out, "inference-interval=2")
    for frame, (before, after) in enumerate(zip(frames, read_clip(out), strict=True)):
        face, badge = (185 + 3 * frame, 70, 80, 100), (130 + 3 * frame, 310, 80, 80)
        assert detail(after, *face) < 0.15 * detail(before, *face)
        # The whole picture moves, so a frame that the detector skips could hold a new face anywhere.
        assert (detail(after, *badge) > 0.5 * detail(before, *badge)) == (frame % 2 == 0)


def test_faces_of_32_pixels_are_blurred_all_over_a_1080p_frame(pipeline, data, tmp_path):
    head = cv2.resize(
        cv2.imread(str(data / "media/astronaut.png"))[:256, 100:356], (74, 74), None, 0, 0, cv2.INTER_AREA
    )
    frame = cv2.resize(cv2.imread(str(data / "media/coffee.png")), (1920, 1080))
    corners = [(x, y) for x in range(3, 1840, 203) for y in range(5, 1000, 197)]
    for x, y in corners:
        frame[y : y + 74, x : x + 74] = head
    out = tmp_path / "out.mp4"
    pipeline("blur-faces", data / "models/yunet_n_320.onnx", write_clip(tmp_path / "in.avi", [frame]), out)
    (after,) = read_clip(out)
    faces = [(x + 26, y + 22, 20, 26) for x, y in corners]
    assert [face for face in faces if detail(after, *face) > 0.2 * detail(frame, *face)] == []


def test_the_background_is_blurred_and_the_person_is_not(pipeline, data, tmp_path):
    source, out = data / "media/astronaut.png", tmp_path / "out.mp4"
    before = cv2.imread(str(source))
    pipeline(
        "blur-background",
        data / "models/deeplabv3_257.onnx",
        write_clip(tmp_path / "in.avi", [before] * 2),
        out,
    )
    after, face, shuttle = read_clip(out)[-1], (185, 70, 80, 100), (370, 120, 90, 100)
    assert detail(after, *shuttle) < 0.3 * detail(before, *shuttle)
    assert detail(after, *face) > 0.5 * detail(before, *face)


def test_what_is_not_a_person_is_background(pipeline, data, tmp_path):
    cat, out = cv2.imread(str(data / "media/cat.png"))[:, :450], tmp_path / "out.mp4"
    model, source, eyes = (
        data / "models/deeplabv3_257.onnx",
        write_clip(tmp_path / "in.avi", [cat]),
        (130, 80, 220, 90),
    )
    pipeline("blur-background", model, source, out)
    assert detail(read_clip(out)[0], *eyes) < 0.2 * detail(cat, *eyes)
    pipeline("blur-background", model, source, out, "keep=cat")
    assert detail(read_clip(out)[0], *eyes) > 0.5 * detail(cat, *eyes)


def test_text_is_read_on_a_moving_plate(pipeline, data, marker, tmp_path):
    still = np.zeros((128, 320, 3), np.uint8)
    still[40:88, 20:220] = 255
    cv2.putText(still, "KT4729", (34, 78), cv2.FONT_HERSHEY_DUPLEX, 1.3, (0, 0, 0), 2, cv2.LINE_AA)
    source = write_clip(tmp_path / "in.avi", [np.roll(still, 5 * frame, axis=1) for frame in range(12)])
    records = pipeline("read-text", marker, "white", data / "models/ppocr_rec_en_lstm.onnx", source)
    found = [
        (o["track"], a["text"].strip())
        for r in records
        for o in r["objects"]
        for a in o["attributes"].values()
    ]
    assert found == [(1, "KT4729")] * 12


def test_many_streams_keep_their_own_frames_and_tracks(pipeline, marker, tmp_path):
    clips = {str(n): write_clip(tmp_path / f"{n}.avi", walker([32 + 10 * n] * (3 + n))) for n in range(1, 9)}
    records = pipeline("many-streams", marker, *clips.values(), "batch-size=4")
    for name in clips:
        own = [found for record in records if record["stream"] == name for found in record["objects"]]
        assert [found["track"] for found in own] == [1] * (3 + int(name))
        assert [found["y"] for found in own] == pytest.approx([10 * int(name)] * len(own), abs=2)


@pytest.mark.parametrize("name", sorted({path.stem for path in FOLDER.glob("*.sh")} - {"common"}))
def test_each_explains_itself(pipeline, name):
    assert f"Usage: {name}.sh" in pipeline(name, "--help", status=2)


def test_a_source_is_never_overwritten(pipeline, marker, tmp_path):
    source = write_clip(tmp_path / "in.avi", walker([64]))
    assert "would be overwritten" in pipeline("blur-faces", marker, source, source, status=1)
    assert len(read_clip(source)) == 1
