"""Whole IR models, and IR files as converters, editors and failed downloads leave them."""

import json
import random
import re

import cv2
import numpy as np
import pytest
from openvino import opset15 as op

from ir import core, run_openvino, save_ir
from samples import DEVICES, assert_close, noise

INPUTS = {"x": noise(1, 3, 8, 8)}


def picture_for(data, model, name):
    (port,) = core().read_model(model).inputs
    picture = cv2.resize(cv2.imread(str(data / "media" / name)), (port.shape[3], port.shape[2]))
    return {port.any_name: picture.transpose(2, 0, 1)[None].astype(port.element_type.to_dtype(), order="C")}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("face_detection_0004_fp16", "astronaut.png"),
        ("landmarks_0009_fp32", "astronaut.png"),
        ("vehicle_attributes_0039_fp16", "vehicle.png"),
    ],
)
def test_real_models_match_openvino(infer, data, name, picture, device):
    model = data / f"models/{name}.xml"
    inputs = picture_for(data, model, picture)
    assert_close(infer(model, inputs, "--device", device), run_openvino(model, inputs))


@pytest.mark.parametrize("device", DEVICES)
def test_the_quantised_detector_finds_the_same_face(infer, data, device):
    model = data / "models/face_detection_0004_int8.xml"
    inputs = picture_for(data, model, "astronaut.png")
    found, expected = (
        rows[rows[..., 2] > 0.5]
        for (rows,) in (infer(model, inputs, "--device", device), run_openvino(model, inputs))
    )
    assert len(expected) == 1
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_the_quantised_detector_multiplies_integers_where_the_cpu_can(sluice, data):
    report = json.loads(sluice("inspect", data / "models/face_detection_0004_int8.xml", "--json").stdout)
    # Of its 33 layers, the first has no step at 0, and 11 follow a join of bytes with unequal scales.
    narrow = sum(command["op"] == "NarrowConv" for command in report["commands"])
    assert narrow >= 21 or "vnni" not in report["target"]


@pytest.fixture
def model(tmp_path):
    def build(x):
        return [
            op.relu(
                op.convolution(x, op.constant(noise(4, 3, 3, 3)), [1, 1], [0, 0], [0, 0], [1, 1]), name="last"
            )
        ]

    return save_ir(tmp_path / "model.xml", build, INPUTS)


@pytest.fixture
def refusal(sluice):
    """The one line with which a model is refused."""

    def refuse(path):
        (line,) = sluice("inspect", path, status=1, timeout=60).stderr.splitlines()
        assert path.name in line
        return line

    return refuse


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count > 0
    path.write_text(text, newline="")
    return path


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ('version="11"', 'version="10"'),
        ('version="11"', 'version="12"'),
        ('version="opset1"', 'version="opset99"'),
        ("\n", "\r\n"),
        ("^", "\ufeff"),
        ('shape="1,3,8,8"', 'shape="?, 3, 1..16, -1"'),
        ('shape="1,3,8,8"', 'shape="..."'),
        ('auto_pad="explicit"', 'auto_pad="EXPLICIT"'),
    ],
)
def test_other_spellings_give_the_same_result(infer, model, pattern, replacement):
    expected = run_openvino(model, INPUTS)
    assert_close(infer(edit(model, pattern, replacement), INPUTS, cwd="/"), expected)


def test_a_saved_blob_carries_the_weights(infer, sluice, model, tmp_path):
    expected = run_openvino(model, INPUTS)
    sluice("compile", model, "-o", tmp_path / "saved.slb")
    model.with_suffix(".bin").unlink()
    assert_close(infer(tmp_path / "saved.slb", INPUTS, "--device", "reference"), expected)


def test_tensor_names_name_the_ports(sluice, model):
    edit(model, r'names="x"', r'names="z,a\\,b"')
    report = json.loads(sluice("inspect", model, "--json").stdout)
    assert report["inputs"][0]["name"] == "a,b"


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ('version="11"', 'version="7"', "version 7"),
        (
            r'type="(ReLU|Convolution)"',
            r'type="Odd\1"',
            r"OddConvolution \(opset1, layer .*OddReLU \(opset1, layer 'last'\)",
        ),
        (r'from-layer="0" from-port="0"', 'from-layer="3" from-port="1"', "cycle"),
        (r'from-layer="0"', 'from-layer="77"', "77"),
        (r'<edge from-layer="0"[^>]*>', "", "not connected"),
        ('shape="1,3,8,8"', 'shape="1,3,4000000000,4000000000"', "limit"),
        ('offset="0"', 'offset="-5"', "model.bin"),
        ('size="432"', 'size="431"', "431"),
        ('strides="1, 1"', 'strides="1, x"', "strides"),
        ('strides="1, 1"', 'strides="0, 0"', "Convolution"),
        ('element_type="f32"', 'element_type="f8e4m3"', "f8e4m3"),
        (r"(?s)<net.*", "<annotation/>", "not an OpenVINO model"),
        (r"(?s)<edges.*", "", "cut short"),
        (
            "<layers>",
            "<layers>"
            + '<layer id="9" type="Loop"><body><layers>' * 9999
            + "</layers></body></layer>" * 9999,
            "nested",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_gets_one_message(refusal, model, pattern, replacement, message):
    assert re.search(message, refusal(edit(model, pattern, replacement)))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "model.bin"),
        (b"\0" * 100, "'model.bin' is too short"),
        (b"version https://git-lfs" + b" " * 999, "Git LFS"),
    ],
    ids=["missing", "short", "pointer"],
)
def test_a_bad_weights_file_is_named(refusal, model, contents, message):
    model.with_suffix(".bin").unlink()
    if contents:
        model.with_suffix(".bin").write_bytes(contents)
    assert message in refusal(model)


def test_changed_numbers_never_crash(sluice, model):
    text, choose = model.read_text(), random.Random(0)
    numbers = list(re.finditer(r'(?<=[" ,])\d+(?=[",])', text))
    for number in choose.sample(numbers, 40):
        value = choose.choice([-1, 0, 2, 3, 2**31, 2**63 - 1, -(2**63)])
        model.write_text(f"{text[: number.start()]}{value}{text[number.end() :]}")
        assert sluice("inspect", model, status=None, timeout=60).returncode in (0, 1)
