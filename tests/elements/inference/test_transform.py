"""sluicetransform, against ONNX Runtime on whole pictures with plain conversions."""

import json
import subprocess

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from graphs import text_model
from samples import noise, run_onnxruntime


def psnr(ours, theirs):
    assert ours.shape == theirs.shape
    return 10 * np.log10(255**2 / max(np.mean((ours.astype(float) - theirs) ** 2), 1e-9))


def to_bytes(values):
    return np.rint(values * 255).clip(0, 255).astype(np.uint8)


def at_any_size(path, planes, folder):
    """What the network gives for [channels, height, width], whatever size its file declares."""
    model = onnx.load(path)
    del model.graph.value_info[:]
    for port in (*model.graph.input, *model.graph.output):
        if port.name in ("input", "output"):
            port.type.tensor_type.ClearField("shape")
    onnx.save(model, folder / "open.onnx")
    return run_onnxruntime(folder / "open.onnx", {"input": planes[None].astype(np.float32)})[0][0]


def espcn_reference(data, picture, folder):
    """Its pixel shuffle is fixed at 224x224, so that is done here."""
    model = onnx.load(data / "models/espcn_x3.onnx")
    last = [node for node in model.graph.node if node.op_type == "Conv"][-1]
    del model.graph.node[list(model.graph.node).index(last) + 1 :]
    last.output[0] = "output"
    onnx.save(model, folder / "unshuffled.onnx")
    luma, *chroma = cv2.split(cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_RGB2YCrCb))
    height, width = luma.shape
    phases = at_any_size(folder / "unshuffled.onnx", luma[None], folder).reshape(3, 3, height, width)
    planes = [
        np.asarray(Image.fromarray(plane).resize((3 * width, 3 * height), Image.BICUBIC)) for plane in chroma
    ]
    large = phases.transpose(2, 0, 3, 1).reshape(3 * height, 3 * width)
    return to_bytes(cv2.cvtColor(np.dstack([large, *planes]), cv2.COLOR_YCrCb2RGB))


@pytest.fixture(scope="module")
def cat(data):
    return cv2.imread(str(data / "media/cat.png"))[..., ::-1]


def described(path, text):
    path.with_suffix(".toml").write_text(text)
    return f"sluicetransform model={path}"


@pytest.fixture
def blurrer(tmp_path):
    """blurrer(taps) is a network of open size that gives each channel's mean over taps by taps pixels."""

    def make(
        taps,
        description='[input]\nwidth = 64\nheight = 48\nrange = [0, 1]\n[transform]\ndecoder = "picture"\n',
    ):
        text = f"(float[1,3,h,w] output) {{ output = Conv<group=3, pads={[taps // 2] * 4}>(input, weights) }}"
        weights = {"weights": np.full((3, 1, taps, taps), taps**-2, np.float32)}
        path = text_model(tmp_path / f"blur{taps}.onnx", text, {"input": noise(1, 3, 8, 8)}, weights)
        model = onnx.load(path)
        for axis, name in ((2, "h"), (3, "w")):
            model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
        onnx.save(model, path)
        return described(path, description)

    return make


@pytest.mark.parametrize(
    "size", [(224, 224), (451, 300), (301, 120)], ids=["one tile", "tiled", "under a tile high"]
)
def test_super_resolution_of_luma(show, data, cat, tmp_path, size):
    picture = cat[: size[1], : size[0]]
    showing = show([picture], f"sluicetransform model={data}/models/espcn_x3.onnx")
    assert "WARN" not in showing.log
    expected = espcn_reference(data, picture, tmp_path)
    assert psnr(showing.pictures[0], expected) > 45
    # The network's own padding darkens the picture's lower edge, unless its tile reaches beyond that.
    assert np.abs(showing.pictures[0].astype(int) - expected)[:-18].max() <= 4, "a seam"


@pytest.mark.parametrize("setting", ["device=cpu", "input-size=451x300", "device=opencl"])
def test_low_light(show, data, cat, tmp_path, setting):
    model, dark = data / "models/sci_lowlight.onnx", cat // 6
    (picture,) = show([dark], f"sluicetransform model={model}", setting).pictures
    expected = to_bytes(at_any_size(model, dark.transpose(2, 0, 1) / 255, tmp_path).transpose(1, 2, 0))
    assert picture.mean() > 2 * dark.mean() and psnr(picture, expected) > 45
    assert np.abs(picture.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("taps", [1, 15, 41], ids=["a pixel", "nearby", "so far that frames run whole"])
def test_tiles_overlap_as_far_as_the_model_looks(show, blurrer, cat, taps):
    pictures = [cat[:height, :width] for width, height in ((451, 300), (65, 49), (30, 200), (1, 1))]
    showing = show(pictures, blurrer(taps))
    assert "WARN" not in showing.log
    for picture, shown in zip(pictures, showing.pictures, strict=True):
        expected = cv2.blur(picture.astype(np.float32), (taps, taps), borderType=cv2.BORDER_CONSTANT)
        assert np.abs(shown - expected).max() < 1.1, picture.shape


def test_seams_that_cannot_be_avoided_are_told_of(gst_launch, blurrer):
    source = "videotestsrc num-buffers=1 ! video/x-raw,width=2600,height=1600 !"
    assert (
        "seams may show"
        in gst_launch(source, blurrer(27), "! fakesink", env={"GST_DEBUG": "sluice:2"}).stderr
    )


@pytest.mark.parametrize("given", ["I420", "NV12", "BGRx", "YUY2", "P010_10LE", "GRAY8"])
def test_every_format_in_and_out(show, blurrer, cat, given):
    picture = cv2.GaussianBlur(cat[:101, :151], (0, 0), 3)
    convert = f"videoconvert ! video/x-raw,format={given} !"
    (expected,) = show([picture], convert, "identity").pictures
    for wanted in (
        ("YV12", "NV21", "Y42B", "Y444", "BGR", "RGBA", "BGRx")
        if given == "I420"
        else ("I420", "NV12", "RGB")
    ):
        (shown,) = show([picture], convert, blurrer(1), f"! video/x-raw,format={wanted}").pictures
        assert psnr(shown, expected) > 38, wanted


def test_caps_keep_format_colours_and_rate(gst_env, data):
    line = "videotestsrc num-buffers=1"
    line += " ! video/x-raw,format=NV12,width=300,height=240,framerate=7/1,colorimetry=bt601"
    line += f" ! sluicetransform model={data}/models/espcn_x3.onnx ! fakesink"
    said = subprocess.run(
        ["gst-launch-1.0", "-v", *line.split()], env=gst_env, capture_output=True, text=True
    ).stdout
    (caps,) = [line for line in said.splitlines() if "fakesink0.GstPad:sink: caps" in line]
    assert all(part in caps for part in ("NV12", "width=(int)900", "height=(int)720", "7/1", "bt601"))


def test_colours_of_yuv_video_survive_a_luma_model(show, data, cat):
    enlarge = f"sluicetransform model={data}/models/espcn_x3.onnx"
    picture = cat[:224, :224]
    (direct,) = show([picture], enlarge).pictures
    for colours in ("bt601", "bt709"):
        (through,) = show(
            [picture], f"videoconvert ! video/x-raw,format=I420,colorimetry={colours} !", enlarge
        ).pictures
        assert psnr(through, direct) > 36


def test_results_grow_with_the_picture(show, detect, data):
    picture = np.zeros((128, 192, 3), np.uint8)
    picture[20:60, 30:90, 0] = 255
    showing = show([picture], detect, f"! sluicetransform model={data}/models/espcn_x3.onnx ! sluicetrack")
    assert showing.boxes == [[[90, 60, 180, 120]]] and showing.records[0]["objects"][0]["track"] == 1


@pytest.mark.parametrize("decoder", ["depth", "inverse-depth"])
def test_depth_is_coloured_and_is_a_result(show, detect, tmp_path, decoder):
    text = "(float[1,32,32] depth) { depth = ReduceMax<axes=[1], keepdims=0>(input) }"
    path = text_model(tmp_path / "depth.onnx", text, {"input": noise(1, 3, 32, 32)}, {})
    element = described(
        path, f'[input]\nresize = "letterbox"\nrange = [0, 1]\n[transform]\ndecoder = "{decoder}"\n'
    )
    picture = np.full((128, 192, 3), 51, np.uint8)
    picture[24:104, 24:96] = (255, 0, 0)
    showing = show([picture], detect, "!", element)
    (record,) = showing.records
    assert record["objects"][0]["attributes"][decoder]["values"] == pytest.approx([1], abs=1e-3)
    grid = record["maps"][decoder]
    cells = np.reshape(grid["values"], (grid["rows"], grid["columns"]))
    assert (grid["w"], grid["h"]) == (192, 128) and len(json.dumps(record)) < 8000
    assert cells[10, 10] == pytest.approx(1, abs=1e-3) and cells[10, 25] == pytest.approx(0.2, abs=1e-3)
    mark, wall = (showing.pictures[0][64, x].mean() for x in (60, 150))
    assert mark > wall + 150 if decoder == "inverse-depth" else wall > mark + 150


def test_a_model_that_gives_no_picture_is_refused(show, blurrer, tmp_path, cat, data):
    wrong = '[input]\nwidth = 64\nheight = 48\n[transform]\ndecoder = "picture"\nrange = [0, 1]\n'
    assert "above white" in show([cat], blurrer(1, wrong), status=255).log
    text = "(float[1,3,32,32] output) { output = Softmax<axis=1>(input) }"
    path = text_model(tmp_path / "classes.onnx", text, {"input": noise(1, 3, 32, 32)}, {})
    assert "sluicesegment" in show([cat], f"sluicetransform model={path}", status=255).log
    assert (
        "is for sluicedetect"
        in show([cat], f"sluicetransform model={data}/models/yunet_n_320.onnx", status=255).log
    )


def test_a_live_stream_drops_what_there_is_no_time_for(gst_launch, data):
    source = "videotestsrc is-live=true num-buffers=60 ! video/x-raw,width=640,height=480,framerate=200/1"
    said = gst_launch(
        source, f"! sluicetransform model={data}/models/espcn_x3.onnx ! sluicepublish ! fakesink"
    ).stdout
    records = [json.loads(line) for line in said.splitlines()]
    assert records and all(record["inferred"] and record["width"] == 1920 for record in records)


def test_a_model_that_nothing_describes_gets_a_description_to_start_from(show, tmp_path, cat):
    text = """(float[1,1,16,16] near) {
        red = Slice(input, zero, one, one) near = MaxPool<kernel_shape=[2,2], strides=[2,2]>(red) }"""
    numbers = {"zero": np.array([0]), "one": np.array([1])}
    path = text_model(tmp_path / "net.onnx", text, {"input": noise(1, 3, 32, 32)}, numbers)
    log = show([cat], f"sluicetransform model={path}", status=255).log
    (record,) = show([cat], described(path, log[log.index("[input]") : log.index('"near"\n') + 7])).records
    assert list(record["maps"]) == ["inverse-depth"]


def test_another_element_points_to_this_one(show, cat, data):
    log = show([cat], f"sluicedetect model={data}/models/espcn_x3.onnx", status=255).log
    assert "fits, but is for sluicetransform" in log
