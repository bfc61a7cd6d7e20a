"""Whole pipelines on real clips and pictures, against detections recorded with ONNX Runtime and OpenCV."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from agreement import agreement, iou
from samples import assert_six_visits, box, read_records


def frames_of(video):
    capture = cv2.VideoCapture(str(video))
    while (frame := capture.read()[1]) is not None:
        yield frame


@pytest.mark.parametrize(("clip", "frames"), [("people", 1394), ("cars", 377)])
def test_clip_is_detected_tracked_published_and_drawn(gst_launch, data, tmp_path, clip, frames):
    source, annotated = data / f"media/{clip}.mp4", tmp_path / "out.mp4"
    gst_launch(
        *("filesrc", f"location={source}", "! decodebin"),
        *("! sluicedetect threshold=0.2", f"model={data}/models/yolox_nano_416.onnx"),
        *(
            "! sluicetrack ! sluicezones",
            f"config={Path(__file__).parents[1]}/core/media/tracking/table.toml",
        ),
        *("! sluicepublish", f"uri={tmp_path}/out.jsonl"),
        "! sluiceoverlay ! videoconvert ! x264enc speed-preset=ultrafast ! mp4mux",
        *("! filesink", f"location={annotated}"),
    )

    records = read_records(tmp_path / "out.jsonl")
    assert [record["frame"] for record in records] == list(range(frames))
    assert np.all(np.diff([record["pts"] for record in records]) > 0)
    assert {(r["width"], r["height"], r["inferred"]) for r in records} == {(768, 432, True)}
    # The tracker merges boxes and votes on labels, and keeps the detector's own beside them.
    own = [{"objects": [one for o in r["objects"] for one in o.get("detections", [o])]} for r in records]
    assert agreement(own, read_records(data / f"expected/{clip}_yolox_nano.jsonl")) >= 0.98
    if clip == "people":
        assert_six_visits(records)

    # FFmpeg plays every frame, and each has changed along the bottom edges of its own boxes.
    drawn = []
    for record, before, after in zip(records, frames_of(source), frames_of(annotated), strict=True):
        for x, y, w, h in (map(int, box(found)) for found in record["objects"]):
            edge = np.s_[y + h - 3 : y + h + 2, x : x + w]
            drawn.append(cv2.absdiff(before[edge], after[edge]).max(axis=(0, 2)).mean() > 25)
    assert np.mean(drawn) > 0.95


def detect_in_picture(gst_launch, data, tmp_path, model, picture, *properties):
    gst_launch(
        *("filesrc", f"location={data}/media/{picture}", "! decodebin"),
        *("! sluicedetect", f"model={data}/models/{model}.onnx", *properties),
        *("! sluicepublish", f"uri={tmp_path}/out.jsonl", "! fakesink"),
    )
    [record] = read_records(tmp_path / "out.jsonl")
    return record["objects"]


@pytest.mark.parametrize(
    ("model", "picture"),
    [
        ("yolox_nano_416", "astronaut.png"),
        ("yolox_nano_416", "cat.png"),
        ("yolox_nano_416", "coffee.png"),
        ("yunet_n_320", "astronaut.png"),
    ],
)
def test_picture_gives_the_expected_objects(gst_launch, data, tmp_path, model, picture):
    expected = json.loads((data / "expected/stills.json").read_text())[model][picture]
    objects = detect_in_picture(gst_launch, data, tmp_path, model, picture, "threshold=0.5")
    assert [found["label"] for found in objects] == [wanted["label"] for wanted in expected]
    for found, wanted in zip(objects, expected, strict=True):
        assert found["confidence"] == pytest.approx(wanted["confidence"], abs=0.02)
        assert box(found) == pytest.approx(box(wanted), abs=2)


def test_ultraface_finds_the_face_that_yunet_does(gst_launch, data, tmp_path):
    [wanted] = json.loads((data / "expected/stills.json").read_text())["yunet_n_320"]["astronaut.png"]
    [found] = detect_in_picture(gst_launch, data, tmp_path, "ultraface_rfb_320", "astronaut.png")
    assert found["label"] == "face"
    assert iou(found, wanted) > 0.7
