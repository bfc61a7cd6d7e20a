"""change-tolerance, against dense inference on the same frames."""

import json

import cv2
import numpy as np
import pytest

from agreement import agreement
from scenes import SENSOR_NOISE, Scenes, write_clip

BALL = "videotestsrc num-buffers=12 pattern=ball foreground-color=0xffff0000 ! video/x-raw,width=96,height=64"


@pytest.fixture
def marker(build_dir):
    return build_dir / "tests/elements/marker.onnx"


@pytest.fixture(scope="module")
def scenes(data):
    return Scenes(data / "media/people.mp4")


@pytest.fixture
def objects_of(gst_launch):
    def run(*parts):
        lines = gst_launch(*parts, "! sluicepublish ! fakesink").stdout.splitlines()
        return [{"objects": json.loads(line)["objects"]} for line in lines]

    return run


@pytest.fixture
def bench(sluice, data):
    def run(clip, *flags, model="nanodet_m_320.onnx"):
        return json.loads(sluice("bench", data / "models" / model, "--video", clip, "--json", *flags).stdout)

    return run


@pytest.mark.parametrize("options", ["tiles=1", "tiles=2x2", "inference-interval=2", "batch-size=4"])
def test_tolerance_zero_equals_dense(objects_of, marker, options):
    line = (BALL, "! sluicedetect", f"model={marker}", options)
    dense = objects_of(*line)
    assert len({json.dumps(record) for record in dense}) > 3
    assert objects_of(*line, "change-tolerance=0") == dense


def test_new_caps_start_afresh(objects_of, marker):
    """The two pictures fill the model's input alike, and differ by less than the tolerance."""
    sources = [
        f"videotestsrc num-buffers=2 pattern=solid-color foreground-color=0xff{red:x}0000 "
        f"! video/x-raw,format=RGB,width={side},height={side} ! c."
        for red, side in [(125, 64), (130, 32)]
    ]
    records = objects_of(*sources, "concat name=c ! sluicedetect change-tolerance=0.9", f"model={marker}")
    assert [len(record["objects"]) for record in records] == [0, 0, 1, 1]


@pytest.mark.parametrize("value", ["fast", "-0.1", "2", "0,05", "nan"])
def test_a_bad_tolerance_is_named(gst_launch, marker, value):
    line = (BALL, "! sluicedetect", f"model={marker}", f"change-tolerance={value}", "! fakesink")
    assert f"change-tolerance is '{value}': use off, auto or a number" in gst_launch(*line, status=255).stderr


@pytest.mark.parametrize(
    ("option", "cause"),
    [("device=reference", "on device reference"), ("object-class=red", "with object-class")],
)
def test_where_it_cannot_apply_it_says_so(gst_launch, marker, option, cause):
    line = (BALL, "! sluicedetect change-tolerance=Auto", f"model={marker}", option, "! fakesink")
    result = gst_launch(*line, env={"GST_DEBUG": "2"})
    assert f"change-tolerance has no effect {cause}" in result.stdout + result.stderr


def test_the_overlay_tints_only_what_was_recomputed(gst_launch, data, scenes, tmp_path):
    clip = write_clip(tmp_path / "clip.y4m", [scenes.room, scenes.room, scenes.with_person(0.3, 40)])
    gst_launch(
        *("filesrc", f"location={clip}", "! decodebin ! sluicedetect change-tolerance=auto"),
        *(f"model={data}/models/yolox_nano_416.onnx", "! sluiceoverlay draw=recomputed ! videoconvert"),
        *("! pngenc compression-level=1 ! multifilesink", f"location={tmp_path}/%d.png"),
    )
    first, still, entered = (cv2.imread(f"{tmp_path}/{n}.png") - scenes.room for n in range(3))
    assert np.abs(first).mean() > 30
    assert np.abs(still).mean() < 8
    assert np.abs(entered[:, :120]).mean() > 2 * np.abs(entered[:, -200:]).mean()


@pytest.mark.parametrize(
    ("scene", "frames", "noise"),
    [
        ("fade", 80, 0),
        ("creep", 80, 0),
        ("small", 80, 0),
        ("small", 200, SENSOR_NOISE),
        ("standing", 80, SENSOR_NOISE),
    ],
)
def test_slow_and_small_things_are_found_as_dense_inference_finds_them(
    objects_of, data, scenes, tmp_path, scene, frames, noise
):
    clip = write_clip(tmp_path / "clip.y4m", getattr(scenes, scene)(frames), noise)
    line = ("filesrc", f"location={clip}", "! decodebin ! sluicedetect threshold=0.2")
    line += (f"model={data}/models/yolox_nano_416.onnx",)
    assert agreement(objects_of(*line, "change-tolerance=auto"), objects_of(*line)) >= 0.99


def test_a_very_slow_fade_is_not_lost_layer_by_layer(objects_of, data, scenes, tmp_path):
    clip = write_clip(tmp_path / "clip.y4m", scenes.fade(200))
    line = ("filesrc", f"location={clip}", "! decodebin ! sluicedetect threshold=0.5 classes=person")
    line += (f"model={data}/models/yolox_nano_416.onnx",)
    dense, sparing = (
        [bool(record["objects"]) for record in objects_of(*line, f"change-tolerance={value}")].index(True)
        for value in ("off", "auto")
    )
    assert dense > 100
    assert abs(sparing - dense) <= 8


def test_auto_on_real_footage(bench, data):
    report = bench(data / "media/people.mp4", "--frames", 200)
    assert report["frames"] == 200
    assert report["compared"] > 100
    assert report["agreement"] >= 0.99
    assert report["work"] < 0.35


def test_noise_costs_only_the_checks(bench, scenes, tmp_path):
    report = bench(write_clip(tmp_path / "clip.y4m", scenes.empty(100), SENSOR_NOISE))
    assert report["work"] == pytest.approx((1 + report["checks"]) / 100, abs=0.005)


def test_a_panning_camera_goes_dense(bench, scenes, tmp_path):
    report = bench(write_clip(tmp_path / "clip.y4m", scenes.pan(120)), "--change-tolerance", "0.002")
    assert report["checks"] <= 2  # of 4, if every frame were change-aware
    assert report["agreement"] == 1


def test_a_tolerance_past_the_cliff_is_reported(gst_launch, data):
    result = gst_launch(
        *(
            "filesrc",
            f"location={data}/media/people.mp4",
            "! decodebin ! video/x-raw ! identity eos-after=200",
        ),
        *("! sluicedetect change-tolerance=0.9", f"model={data}/models/yolox_nano_416.onnx", "! fakesink"),
        env={"GST_DEBUG": "2"},
    )
    assert "of the results that were checked agree with dense inference" in result.stdout + result.stderr


@pytest.mark.parametrize(
    "model",
    ["deeplabv3_257.onnx", "deimv2_atto_320.onnx", "shufflenet_v2_int8.onnx", "face_detection_0004_int8.xml"],
)
def test_other_kinds_of_model_at_tolerance_zero(gst_launch, data, scenes, tmp_path, model):
    clip = write_clip(tmp_path / "clip.y4m", [scenes.room, scenes.visited, scenes.with_person(1, 100)])
    task = {"deep": "segment", "shuf": "classify"}.get(model[:4], "detect")
    line = ("filesrc", f"location={clip}", f"! decodebin ! sluice{task}", f"model={data}/models/{model}")

    def records(*options):
        lines = gst_launch(*line, *options, "! sluicepublish ! fakesink").stdout.splitlines()
        return [
            json.loads(line, parse_float=lambda text: round(float(text), 1)) | {"utc": ""} for line in lines
        ]

    assert records("change-tolerance=0") == records()
