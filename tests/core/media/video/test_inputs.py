"""Inputs of one channel, of open width, or that are a guess, through the elements and the command."""

import base64
import json
import os
import subprocess

import cv2
import numpy as np
import onnx
import pytest

from graphs import text_model
from samples import assert_close, noise, run_onnxruntime

ALPHABET = "abc"


@pytest.fixture
def play(gst_launch, tmp_path):
    """play(rgb_pictures, "sluiceinfer", ...) gives the records."""

    def run(pictures, *elements):
        np.stack(pictures).tofile(tmp_path / "in.raw")
        height, width, _ = pictures[0].shape
        source = (
            "filesrc",
            f"location={tmp_path}/in.raw",
            f"! rawvideoparse format=rgb width={width} height={height} !",
        )
        lines = gst_launch(*source, *elements, "! sluicepublish ! fakesink").stdout.splitlines()
        return [json.loads(line) for line in lines]

    return run


@pytest.mark.parametrize("device", ["cpu", "reference", "opencl", "lowpower"])
@pytest.mark.parametrize("shape", [(1, 1, 224, 224), (1, 224, 224, 1)], ids=["nchw", "nhwc"])
def test_a_grey_model_needs_no_description(play, tmp_path, device, shape):
    text = "(y) { planes = Reshape(x, nchw) y = Conv<strides = [8, 8]>(planes, weights) }"
    constants = {"nchw": np.array([-1, 1, 224, 224]), "weights": noise(4, 1, 8, 8)}
    model = text_model(tmp_path / "grey.onnx", text, {"x": np.zeros(shape, np.float32)}, constants)
    picture = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    (record,) = play([picture], "sluiceinfer", f"model={model}", f"device={device}")
    output = record["tensors"]["y"]
    grey = cv2.cvtColor(picture.astype(np.float32), cv2.COLOR_RGB2GRAY)
    assert_close(
        [np.frombuffer(base64.b64decode(output["data"]), np.float32).reshape(output["shape"])],
        run_onnxruntime(model, {"x": grey.reshape(shape)}),
    )


def test_grey_models_detect_classify_and_segment(play, tmp_path):
    picture = np.zeros((64, 64, 3), np.uint8)
    picture[:, 32:, 1] = 255
    brightness = 0.587 / 2
    image = {"images": np.zeros((1, 1, 64, 64), np.float32)}

    rows, slope = np.zeros((2, 1, 84, 6), np.float32)
    rows[0, 10, [0, 1, 5]], slope[0, 10, 4] = (0.5, 0.5, 1), 1 / 255
    text = """(output) { mean = ReduceMean<keepdims = 0>(images)
        sure = Mul(mean, slope) output = Add(sure, rows) }"""
    yolox = text_model(tmp_path / "yolox.onnx", text, image, {"rows": rows, "slope": slope})
    for changes in ("off", "auto"):
        (record,) = play(
            [picture], "sluicedetect threshold=0.1", f"model={yolox}", f"change-tolerance={changes}"
        )
        assert [found["confidence"] for found in record["objects"]] == pytest.approx([brightness], abs=0.002)

    text = "(y) { y = ReduceMean<axes = [1, 2], keepdims = 0>(x) }"
    level = text_model(tmp_path / "level.onnx", text, {"x": image["images"][0]}, {})
    (tmp_path / "level.toml").write_text(
        "[input]\nlayout = 'nhw'\nrange = [0, 1]\n[classify]\ndecoder = 'values'"
    )
    records = play([picture] * 2, "sluiceclassify batch-size=2", f"model={level}")
    assert [record["attributes"]["level"]["values"] for record in records] == [
        pytest.approx([brightness], abs=0.002)
    ] * 2

    bright = text_model(tmp_path / "bright.onnx", "(y) { y = Identity(images) }", image, {})
    (tmp_path / "bright.toml").write_text("[input]\nrange = [0, 1]\n[segment]\nthreshold = 0.5")
    (record,) = play([picture], "sluicesegment", f"model={bright}")
    assert record["masks"]["bright"]["runs"] == [0, 32, 1, 32] * 64


def colour_reader(path, ending="steps = Identity(scores)"):
    """Reads each 8 columns as a step: red, green and blue are a, b and c, and black is the blank."""
    text = f"""(steps) {{ cells = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(x)
        planes = Conv(cells, weights, bias) flat = Squeeze(planes, rows)
        scores = Transpose<perm = [0, 2, 1]>(flat) {ending} }}"""
    constants = {
        "weights": np.eye(4, 3, -1, dtype=np.float32).reshape(4, 3, 1, 1),
        "bias": np.array([127, 0, 0, 0], np.float32),
        "rows": np.array([2]),
        "fixed": np.array([-1, 8, 4]),
    }
    model = onnx.load(text_model(path, text, {"x": np.zeros((1, 3, 8, 1), np.float32)}, constants))
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_param = "width"
    onnx.save(model, path)
    path.with_suffix(".toml").write_text(
        f"[input]\nwidth = 64\nresize = 'fit-height'\n[classify]\ndecoder = 'text'\nlabels = {list(ALPHABET)}"
    )
    return path


def written(text, width):
    """A line for colour_reader, 8 pixels high."""
    line = np.zeros((8, width, 3), np.uint8)
    for place, letter in enumerate(text):
        line[:, 16 * place : 16 * place + 8, ALPHABET.index(letter)] = 255
    return line


def random_text(length):
    return "".join(np.random.default_rng(length).choice(list(ALPHABET), length))


@pytest.mark.parametrize(("device", "batch"), [("cpu", 1), ("cpu", 4), ("opencl,cpu", 3)])
def test_each_line_is_read_at_its_own_width(play, tmp_path, cache_dir, device, batch):
    # The finder boxes one line in each 8 rows, whatever the picture.
    lengths = [2, 4, 3, 1, 5, 128, 9, 4, 33, 17, 64, 65, 8, 2, 100]
    texts = [random_text(length) for length in lengths]
    page = np.vstack([written(text, 2048) for text in texts])
    boxes = [
        [0, row / len(texts), length / 128, (row + 1) / len(texts)] for row, length in enumerate(lengths)
    ]
    finder = text_model(
        tmp_path / "finder.onnx",
        """(boxes, scores) { mean = ReduceMean<keepdims = 0>(x) zero = Sub(mean, mean)
            boxes = Add(zero, lines) scores = Add(zero, ones) }""",
        {"x": np.zeros((1, 3, 8, 8), np.float32)},
        {"lines": np.array([boxes], np.float32), "ones": np.ones((1, len(texts), 1), np.float32)},
    )
    (tmp_path / "finder.toml").write_text(
        "[input]\nrange = [0, 1]\n[detect]\ndecoder = 'boxes'\nlabels = ['text']"
    )
    reader = (f"model={colour_reader(tmp_path / 'reader.onnx')}", f"device={device}", f"batch-size={batch}")
    records = play(
        [page] * 3, "sluicedetect", f"model={finder}", "! sluiceclassify object-class=text", *reader
    )
    assert [[line["attributes"]["text"]["text"] for line in record["objects"]] for record in records] == [
        texts
    ] * 3
    if device == "cpu":
        # The finder, the nine widths that these lines need, and a batch of the narrowest. A batch of the two
        # widest lines is made in the background, and may be ready too.
        assert len(list((cache_dir / "compiled").iterdir())) in ({10} if batch == 1 else {11, 12})


def test_a_saved_reader_takes_long_lines_too(play, sluice, tmp_path):
    model = colour_reader(tmp_path / "reader.onnx")
    sluice("compile", model, "-o", tmp_path / "reader.slb")
    text = random_text(20)
    (record,) = play(
        [written(text, 320)], "sluiceclassify change-tolerance=auto", f"model={tmp_path}/reader.slb"
    )
    assert record["attributes"]["text"]["text"] == text


def test_a_reader_that_only_claims_an_open_width_keeps_its_own(play, tmp_path):
    model = colour_reader(tmp_path / "reader.onnx", "steps = Reshape(scores, fixed)")
    (record,) = play([written("cab", 48).repeat(2, 1)[:, :96]], "sluiceclassify", f"model={model}")
    assert record["attributes"]["text"]["text"] == "cab"


def test_a_guessed_input_is_a_warning_until_it_is_confirmed(sluice, gst_env, tmp_path):
    text = "(y) { means = ReduceMean<axes = [2, 3], keepdims = 0>(x) y = MatMul(means, weights) }"
    inputs = {"x": np.zeros((1, 3, 224, 224), np.float32)}
    model = text_model(tmp_path / "net.onnx", text, inputs, {"weights": noise(3, 1000)})

    def messages():
        line = ["videotestsrc", "num-buffers=1", "!", "sluiceclassify", f"model={model}", "!", "fakesink"]
        played = subprocess.run(
            ["gst-launch-1.0", *line], env=os.environ | gst_env, capture_output=True, text=True, check=True
        )
        compiled = sluice("compile", model, "-o", tmp_path / "other.slb")
        return played.stdout + played.stderr, compiled.stderr, sluice("inspect", model).stderr

    bus, *printed = messages()
    assert "WARNING: from element" in bus and '"imagenet" by its shapes alone' in bus
    assert all("sluice: warning:" in text for text in printed)
    (warning,) = json.loads(sluice("inspect", model, "--json").stdout)["warnings"]
    (tmp_path / "net.toml").write_text(warning[warning.index("\n[input]") :])
    assert not any("warning" in text.lower().replace(str(tmp_path).lower(), "") for text in messages())
