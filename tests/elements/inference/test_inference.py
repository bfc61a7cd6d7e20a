"""sluiceclassify, sluicesegment, sluiceinfer and tiles, on generated models whose answers are known."""

import base64
import json
import os

import numpy as np
import pytest

from elements.marker_model import write_marker
from graphs import text_model
from measuring import measure
from samples import assert_close, box, convolution_model, run_onnxruntime

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
IMAGE = {"image": np.zeros((1, 3, 32, 32), np.float32)}


def painted(width, height, *marks):
    """Each mark is a colour, x, y, w and h."""
    pixels = np.zeros((height, width, 3), np.uint8)
    for colour, x, y, w, h in marks:
        pixels[y : y + h, x : x + w] = COLOURS[colour]
    return pixels


def cells_of(mask):
    runs = np.reshape(mask["runs"], (-1, 2))
    return np.repeat(runs[:, 0], runs[:, 1]).reshape(mask["rows"], mask["columns"])


@pytest.fixture
def play(gst_launch, tmp_path):
    """play(pictures, "sluicedetect", ...) gives the records, and leaves the frames in out.raw."""

    def run(pictures, *elements, status=0):
        np.stack(pictures).tofile(tmp_path / "in.raw")
        height, width, _ = pictures[0].shape
        result = gst_launch(
            *("filesrc", f"location={tmp_path}/in.raw"),
            f"! rawvideoparse format=rgb width={width} height={height} !",
            *elements,
            *("! sluicepublish ! filesink", f"location={tmp_path}/out.raw"),
            status=status,
        )
        return [json.loads(line) for line in result.stdout.splitlines()] if status == 0 else result.stderr

    return run


@pytest.fixture
def marker(tmp_path):
    return f"model={write_marker(tmp_path / 'marker.onnx')}"


@pytest.fixture
def colour(tmp_path):
    """Names the commonest colour. It declares a batch of 1."""
    text = "(means) { means = ReduceMean<axes = [2, 3], keepdims = 0>(image) }"
    (tmp_path / "colour.toml").write_text(f"[classify]\nlabels = {list(COLOURS)}")
    return f"model={text_model(tmp_path / 'colour.onnx', text, IMAGE, {})}"


@pytest.fixture
def paint(tmp_path):
    """Gives each pixel the class of its colour, and "none" to black."""
    text = "(planes) { planes = Conv(image, weights, bias) }"
    constants = {
        "weights": np.eye(4, 3, -1, dtype=np.float32).reshape(4, 3, 1, 1),
        "bias": np.array([127, 0, 0, 0], np.float32),
    }
    description = f"[input]\nresize = 'letterbox'\n[segment]\nlabels = {['none', *COLOURS]}"
    (tmp_path / "paint.toml").write_text(description)
    return f"model={text_model(tmp_path / 'paint.onnx', text, IMAGE, constants)}"


@pytest.mark.parametrize("batch", [1, 2, 8])
def test_each_object_is_classified_by_its_own_crop(play, marker, colour, batch):
    marks = [("red", 8, 8, 16, 32), ("green", 64, 0, 64, 8), ("blue", 40, 40, 80, 24)]
    frames = [painted(128, 64, *marks[:count]) for count in (3, 0, 1, 2, 3)]
    classify = ("! sluiceclassify object-class=red,green,2", colour, f"batch-size={batch}")
    records = play(frames, "sluicedetect", marker, *classify)
    assert [len(record["objects"]) for record in records] == [3, 0, 1, 2, 3]
    for record in records:
        assert "attributes" not in record
        assert all(found["attributes"]["colour"]["label"] == found["label"] for found in record["objects"])


def test_a_frame_is_classified_on_the_frames_that_are_not_skipped(play, colour):
    frames = [painted(8, 8, (name, 0, 0, 8, 8)) for name in COLOURS]
    first, skipped, last = play(frames, "sluiceclassify inference-interval=2 top=2", colour)
    assert [record["attributes"]["colour"]["label"] for record in (first, last)] == ["red", "blue"]
    assert len(first["attributes"]["colour"]["runners_up"]) == 1
    assert not skipped["inferred"] and "attributes" not in skipped


def test_a_model_that_mixes_the_pictures_of_a_batch_is_given_one_at_a_time(play, tmp_path):
    text = """(means) { own = ReduceMean<axes = [2, 3], keepdims = 0>(image)
        all = ReduceMean<axes = [0]>(own) means = Max(own, all) }"""
    model = text_model(tmp_path / "mixing.onnx", text, IMAGE, {})
    (tmp_path / "mixing.toml").write_text("[classify]\ndecoder = 'values'")
    frames = [painted(8, 8, (name, 0, 0, 8, 8)) for name in COLOURS]
    records = play(frames, "sluiceclassify batch-size=3 batch-timeout=60000", f"model={model}")
    assert [tuple(record["attributes"]["mixing"]["values"]) for record in records] == list(COLOURS.values())


@pytest.mark.parametrize("tag", ["rotate-0", "rotate-90", "flip-rotate-180", "flip-rotate-270"])
def test_a_class_mask_lies_on_the_stored_frame_without_the_padding(play, paint, tag):
    frame = painted(64, 32, ("red", 0, 0, 16, 8), ("blue", 40, 16, 24, 16))
    (record,) = play([frame], f"taginject tags=image-orientation={tag} ! sluicesegment", paint)
    mask = record["masks"]["paint"]
    assert box(mask) == [0, 0, 64, 32]
    assert np.array_equal(cells_of(mask), frame[::2, ::2] // 255 @ [1, 2, 3])
    assert [(entry["label"], entry["share"]) for entry in mask["classes"]][1:] == [
        ("red", 0.0625),
        ("blue", 0.1875),
    ]


@pytest.mark.parametrize("layout", ["A420", "AYUV", "BGRA", "ABGR", "GBRA"])
def test_chosen_classes_become_the_alpha_channel(play, paint, tmp_path, layout):
    marks = [("red", 0, 0, 16, 8), ("green", 20, 4, 8, 8), ("blue", 40, 16, 24, 16)]
    frames = [painted(64, 32, *marks), painted(64, 32), painted(64, 32, marks[2])]
    play(
        frames,
        f"videoconvert ! video/x-raw,format={layout} ! sluicesegment alpha=red,blue inference-interval=2",
        *(paint, "! videoconvert ! video/x-raw,format=RGBA"),
    )
    first, skipped, last = np.fromfile(tmp_path / "out.raw", np.uint8).reshape(3, 32, 64, 4).astype(int)
    for result, frame in ((first, frames[0]), (last, frames[2])):
        assert np.array_equal(result[..., 3] > 127, frame[..., 0::2].any(2))
        assert np.abs(result[..., :3] - frame).mean() < 6
    assert (first[0, 0, 3], first[31, 0, 3]) == (255, 0)
    assert np.array_equal(skipped[..., 3], first[..., 3])


def test_alpha_of_objects_leaves_the_rest_clear_and_another_branch_alone(play, marker, paint, tmp_path):
    frame = painted(128, 64, ("red", 8, 8, 32, 32), ("green", 16, 16, 8, 8), ("green", 80, 16, 8, 8))
    (record,) = play(
        [frame],
        *("videoconvert ! video/x-raw,format=RGBA ! sluicedetect classes=red", marker, "! tee name=both"),
        *("! queue ! filesink", f"location={tmp_path}/other.raw", "both. ! queue"),
        *("! sluicesegment object-class=red alpha=green", paint),
    )
    assert box(record["objects"][0]["masks"]["paint"]) == [8, 8, 32, 32]
    alpha = np.fromfile(tmp_path / "out.raw", np.uint8).reshape(64, 128, 4)[..., 3]
    assert np.array_equal(alpha, painted(128, 64, ("red", 16, 16, 8, 8))[..., 0])
    assert np.all(np.fromfile(tmp_path / "other.raw", np.uint8)[3::4] == 255)


def test_a_converter_in_front_picks_a_format_with_alpha(play, paint, tmp_path):
    play([painted(8, 8)], "videoconvert ! sluicesegment alpha=red", paint)
    assert (tmp_path / "out.raw").stat().st_size == 8 * 8 * 4


def test_raw_outputs_are_those_of_onnxruntime(play, tmp_path):
    model = convolution_model(tmp_path / "any.onnx")
    frames = list(np.random.default_rng(0).integers(0, 256, (3, 24, 20, 3), np.uint8))
    for frame, record in zip(frames, play(frames, "sluiceinfer batch-size=2", f"model={model}"), strict=True):
        assert [(name, tensor["type"]) for name, tensor in record["tensors"].items()] == [
            ("pooled", "f32"),
            ("features", "f32"),
        ]
        outputs = [
            np.frombuffer(base64.b64decode(tensor["data"]), np.float32).reshape(tensor["shape"])
            for tensor in record["tensors"].values()
        ]
        assert_close(
            outputs, run_onnxruntime(model, {"x": frame.transpose(2, 0, 1)[None].astype(np.float32)})
        )


@pytest.mark.parametrize("tiles", ["tiles=auto", "tiles=9x5 tile-overlap=0.25 batch-size=8"])
def test_tiles_find_what_is_too_small_and_join_what_they_cut(play, marker, tiles):
    # The whole frame is sampled at every eighth column, which misses both of these.
    marks = [("red", 102, 50, 3, 3), ("green", 326, 20, 3, 200), ("blue", 140, 120, 150, 100)]
    frame = painted(512, 256, *marks)
    assert [found["label"] for found in play([frame], "sluicedetect", marker)[0]["objects"]] == ["blue"]
    (record,) = play([frame], "sluicedetect", marker, *tiles.split())
    objects = sorted(record["objects"], key=lambda found: found["label_id"])
    assert [found["label"] for found in objects] == list(COLOURS)
    for found, (_, *expected), tolerance in zip(objects, marks, (1.5, 1.5, 8), strict=True):
        assert box(found) == pytest.approx(expected, abs=tolerance)


def test_mistakes_are_refused_before_the_first_frame(play, marker, colour, paint):
    for line, message in [
        (("sluicedetect tiles=2by2", marker), "it must be COLUMNSxROWS"),
        (("sluicesegment", colour), "is for sluiceclassify, not sluicesegment"),
        (
            ("videoconvert ! sluicesegment alpha=purple", paint),
            'no class "purple"; its 4 classes are none, red',
        ),
    ]:
        assert message in play([painted(8, 8)], *line, status=None)


def test_streams_hold_their_weights_once(gst_env, tmp_path):
    megabytes, streams = 12, 8
    weights = {"weights": np.ones((3 * 32 * 32, megabytes * 1024 // 12), np.float32)}
    model = text_model(
        tmp_path / "heavy.onnx", "(y) { x = Flatten(image) y = MatMul(x, weights) }", IMAGE, weights
    )

    def peak_megabytes(count):
        line = "videotestsrc num-buffers=2 ! video/x-raw,width=32,height=32 ! sluiceinfer"
        words = [*line.split(), f"model={model}", "!", "fakesink"] * count
        return measure(["gst-launch-1.0", "--no-fault", "-q", *words], os.environ | gst_env, 0).megabytes

    peak_megabytes(1)  # fills the cache
    assert peak_megabytes(2 * streams) - peak_megabytes(streams) < 3 * megabytes
