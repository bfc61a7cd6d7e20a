"""How pictures are resized for a model, and at which sizes a model may run."""

import base64
import json

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from graphs import text_model
from samples import assert_close, noise


@pytest.fixture
def infer_on(gst_launch, tmp_path):
    """infer_on(rgb, model, "property=value", ...) gives the output "y", or with a status the errors."""

    def run(picture, model, *properties, status=0):
        picture.tofile(tmp_path / "in.raw")
        height, width, _ = picture.shape
        done = gst_launch(
            "filesrc",
            f"location={tmp_path}/in.raw",
            f"! rawvideoparse format=rgb width={width} height={height} plane-strides=<{3 * width}>",
            f"frame-size={picture.size}",
            "! sluiceinfer",
            f"model={model}",
            *properties,
            "! sluicepublish ! fakesink",
            status=status,
        )
        if status:
            return done.stderr
        output = json.loads(done.stdout)["tensors"]["y"]
        return np.frombuffer(base64.b64decode(output["data"]), np.float32).reshape(output["shape"])

    return run


def described(tmp_path, text, shape, keys="", constants=None):
    model = text_model(tmp_path / "model.onnx", text, {"x": np.zeros(shape, np.float32)}, constants or {})
    (tmp_path / "model.toml").write_text(f"[input]\nrange = [0, 255]\n{keys}\n")
    return model


def harsh_picture(width, height):
    """Blocks of saturated colours, at whose edges a bicubic filter overshoots, beside noise."""
    random = np.random.default_rng(width)
    picture = (random.integers(0, 2, (height, width, 3)) * 255).astype(np.uint8).repeat(5, 0).repeat(4, 1)
    picture = picture[:height, :width].copy()
    picture[:, : width // 2] = random.integers(0, 256, (height, width // 2, 3))
    return picture


PILLOWS = {
    "antialiased-bilinear": Image.BILINEAR,
    "antialiased-bicubic": Image.BICUBIC,
    "nearest": Image.NEAREST,
}


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("name", PILLOWS)
def test_filters_are_pillows(infer_on, tmp_path, name, device):
    model = described(tmp_path, "(y) { y = Identity(x) }", (1, 32, 64, 3), f"filter = '{name}'")
    for size in [(333, 205), (23, 90), (1, 7)]:
        picture = harsh_picture(*size)
        # Across and then down, as torchvision does, and Pillow unless it is new and the picture is tall.
        across = Image.fromarray(picture).resize((64, size[1]), PILLOWS[name])
        expected = np.array(across.resize((64, 32), PILLOWS[name]))
        difference = np.abs(infer_on(picture, model, f"device={device}")[0] - expected)
        assert difference.max() <= 1 and difference.mean() < 0.01, size


@pytest.mark.parametrize(
    ("properties", "keys", "left"),
    [
        ([], "", 18),
        (["device=lowpower"], "", 18),
        (["change-tolerance=auto"], "", 18),
        ([], "crop-rounding = 'transformers'", 17),
    ],
)
def test_the_whole_picture_is_resized_and_then_cropped(infer_on, tmp_path, properties, keys, left):
    keys += "\nresize = 'crop'\ncrop-share = 0.875\nfilter = 'antialiased-bicubic'"
    model = described(tmp_path, "(y) { y = Identity(x) }", (1, 3, 28, 28), keys)
    picture = harsh_picture(299, 150)  # 63.8 wide at a height of 32
    expected = np.array(Image.fromarray(picture).resize((63, 32), Image.BICUBIC))[2:30, left : left + 28]
    assert np.abs(infer_on(picture, model, *properties)[0].transpose(1, 2, 0) - expected).max() <= 1


FEATURES = "f = Conv<strides = [8, 8]>(x, weights)"
WEIGHTS = {"weights": noise(4, 3, 8, 8, scale=0.01)}


def features(picture, size):
    pixels = cv2.resize(picture.astype(np.float32), size).reshape(size[1] // 8, 8, size[0] // 8, 8, 3)
    return np.einsum("yixjc,ocij->oyx", pixels, WEIGHTS["weights"])


@pytest.mark.parametrize(
    ("batch", "keys", "properties"),
    [
        (1, "width = 96\nheight = 40", []),
        (1, "width = 8\nheight = 8", ["input-size=96x40"]),
        (10, "", ["input-size=96x40"]),
    ],
)
def test_a_declared_size_is_overridden(infer_on, tmp_path, batch, keys, properties):
    text = f"(y) {{ {FEATURES} y = Reshape(f, flat) }}"
    model = described(tmp_path, text, (batch, 3, 64, 64), keys, WEIGHTS | {"flat": np.array([0, 4, -1])})
    picture = harsh_picture(120, 70)
    expected = features(picture, (96, 40)).reshape(1, 4, -1).astype(np.float32)
    assert_close([infer_on(picture, model, *properties)], [expected])


@pytest.mark.parametrize(("first", "batch"), [(0, 1), (10, 10)])
def test_a_declared_batch_stays_only_where_the_graph_needs_it(sluice, tmp_path, first, batch):
    text = f"(y) {{ {FEATURES} y = Reshape(f, flat) }}"
    model = described(
        tmp_path,
        text,
        (10, 3, 32, 32),
        "[classify]\ndecoder = 'values'",
        WEIGHTS | {"flat": np.array([first, -1])},
    )
    sluice("compile", model, "--input-size", "80x40", "-o", tmp_path / "model.slb")
    assert f"[{batch},3,40,80]" in sluice("inspect", tmp_path / "model.slb").stdout


@pytest.mark.parametrize(
    ("ending", "constants", "size", "cause"),
    [
        ("y = Reshape(f, k)", [1, 4, 96], "128x128", "fails at that size"),
        ("y = Reshape(f, k)", [1, 4, 8, 12], "64x96", "only by chance"),
        ("y = Add(f, k)", np.zeros((8, 12), np.float32), "192x64", "fails at that size"),
        ("y = Reshape(f, k)", [-1, 384], "192x64", "reshapes to fixed sizes"),
        ("y = Reshape(f, k)", [1, -1, 8, 12], "192x64", "reshapes to fixed sizes"),
        ("y = Reshape(f, k)", [1, 4, -1, 12], "192x64", "reshapes to fixed sizes"),
        ("g = Flatten<axis = 2>(f) y = Reshape(g, k)", [4, -1, 12], "192x64", "reshapes to fixed sizes"),
        ("y = Resize(f, , , k)", [1, 4, 16, 24], "192x64", "always gives [1,4,16,24]"),
        ("y = Resize(f, , , k)", [1, 4, 8, 12], "192x64", "always gives [1,4,8,12]"),
        ("y = Gather<axis = 3>(f, k)", [0, 11], "192x64", "always gives"),
        ("y = AveragePool<kernel_shape = [8, 12], strides = [8, 12]>(f)", [0], "112x64", "fixed window"),
        ("y = Mul(f, k)", np.float32([96]), "192x64", "the size 96 as a constant"),
        ("y = Mul(f, k)", np.float32([1 / 64]), "96x32", "the size 64 as a constant"),
    ],
)
def test_a_graph_with_constants_for_its_size_is_refused(sluice, tmp_path, ending, constants, size, cause):
    model = described(
        tmp_path, f"(y) {{ {FEATURES} {ending} }}", (1, 3, 64, 96), "", WEIGHTS | {"k": np.array(constants)}
    )
    message = sluice("inspect", model, "--input-size", size, status=1).stderr
    assert "fixed at 96x64" in message and f"cannot run at {size}" in message
    assert cause in message and "node '" in message


@pytest.mark.parametrize("size", ["640*384", "0", "640x", "99999x4"])
def test_a_bad_input_size_is_refused(infer_on, tmp_path, size):
    model = described(tmp_path, "(y) { y = Identity(x) }", (1, 3, 8, 8))
    assert "input-size must be like 640x384" in infer_on(
        harsh_picture(8, 8), model, f"input-size={size}", status=255
    )


def test_a_mask_of_ones_follows_the_size(infer_on, tmp_path):
    inputs = {"x": np.zeros((1, 3, 8, 8), np.float32), "mask": np.zeros((1, 1, 1), np.float32)}
    path = text_model(
        tmp_path / "model.onnx",
        "(y) { grey = ReduceMax<axes = [1], keepdims = 0>(x) y = Max(grey, mask) }",
        inputs,
        {},
    )
    model = onnx.load(path)
    for axis in model.graph.input[1].type.tensor_type.shape.dim:
        axis.dim_param = "open"
    onnx.save(model, path)
    (tmp_path / "model.toml").write_text("[input]\nrange = [0, 255]\n[constants]\nmask = 'ones'")
    assert np.array_equal(infer_on(np.zeros((4, 4, 3), np.uint8), path, "input-size=6x5"), np.ones((1, 5, 6)))
