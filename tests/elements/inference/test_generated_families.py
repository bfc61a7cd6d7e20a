"""Each detector family is told from the others and finds its object, on generated outputs."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from elements.inference.exports import CONFIDENCE, KEYPOINTS, OBJECT, Export, all_exports, with_circle
from samples import box

EXPORTS = all_exports()


def save(export, path):
    """A model that gives these outputs whatever the picture."""
    width, height = map(int, export.size)
    shape = [1, height, width, 3] if export.is_nhwc else [1, 3, height, width]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(export.dtype))
    inputs = [helper.make_tensor_value_info(export.input, element, shape)]
    inputs += [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 2]) for name in export.constants
    ]
    nodes = [
        helper.make_node("Cast", [export.input], ["pixels"], to=onnx.TensorProto.FLOAT),
        helper.make_node("ReduceMax", ["pixels"], ["most"], keepdims=0),
        helper.make_node("Sub", ["most", "most"], ["zero"]),
    ]
    constants, outputs = [], []
    for name, values in export.outputs.items():
        constant = numpy_helper.from_array(
            np.float32(values) if values.dtype.kind == "f" else values, f"{name}/c"
        )
        nodes += [
            helper.make_node("Cast", ["zero"], [f"{name}/zero"], to=constant.data_type),
            helper.make_node("Add", [constant.name, f"{name}/zero"], [name]),
        ]
        constants.append(constant)
        outputs.append(helper.make_tensor_value_info(name, constant.data_type, values.shape))
    graph = helper.make_graph(nodes, "export", inputs, outputs, constants)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


def of_family(name):
    return next(export for export in EXPORTS if export.family == name)


def warnings_in(text):
    return re.findall(r"export\.onnx (?:is taken for|does not say) .*", text)


@pytest.fixture
def detect(show, tmp_path):
    """detect(export) gives the showing of one picture of the model's size."""

    def run(export, **options):
        picture = np.zeros((export.size[1], export.size[0], 3), np.uint8)
        return show([picture], "sluicedetect", f"model={save(export, tmp_path / 'export.onnx')}", **options)

    return run


@pytest.mark.parametrize("export", EXPORTS, ids=lambda export: export.family)
def test_the_family_is_chosen_and_finds_the_object(detect, sluice, tmp_path, export):
    (found,) = detect(export).records[0]["objects"]
    size = OBJECT[2:] * export.size
    corner = OBJECT[:2] * export.size - size / 2
    assert found["label"] == export.label
    assert found["confidence"] == pytest.approx(CONFIDENCE, abs=0.001)
    expected = [*corner, *size]
    if export.family == "mediapipe-pose":
        expected = with_circle(expected, *(corner + KEYPOINTS[:2] * size))
    assert box(found) == pytest.approx(expected, abs=0.1)
    points = np.reshape([[point["x"], point["y"]] for point in found.get("keypoints", [])], (-1, 2))
    assert points == pytest.approx(corner + KEYPOINTS[: export.keypoints] * size, abs=0.1)

    report = sluice("inspect", tmp_path / "export.onnx")
    assert f'is the shipped description "{export.family}"' in report.stdout
    for warning, phrase in zip(warnings_in(report.stdout + report.stderr), export.doubts, strict=True):
        assert phrase in warning


@pytest.mark.parametrize("family", ["yolov5-raw", "tf-ssd-raw", "efficientdet-lite-raw"])
def test_guessed_anchors_warn_until_they_are_written_down(detect, sluice, tmp_path, family):
    guessed = detect(of_family(family))
    assert warnings_in(guessed.log)
    (tmp_path / "export.toml").write_text("[input]\nchannels = 'rgb'\nrange = [0, 255]\nmean = 0\nstd = 1")
    report = sluice("inspect", tmp_path / "export.onnx")
    advice = re.search(
        r"need be:\s+(\[detect\]\s+anchor-s\w+ = (\[[^\]]*\]|\S+))", report.stdout + report.stderr
    )
    (tmp_path / "export.toml").write_text(advice[1])
    confirmed = detect(of_family(family))
    assert confirmed.boxes == guessed.boxes and not warnings_in(confirmed.log)


def test_yolov7_is_yolov5_with_other_anchors(detect, tmp_path):
    ((ours,),) = detect(of_family("yolov5-raw")).boxes
    (tmp_path / "export.toml").write_text('family = "yolov7-raw"\n[detect]\nmax-objects = 1')
    ((theirs,),) = detect(of_family("yolov5-raw")).boxes
    # The object's best anchor is the second of stride 8: 16x30 for YOLOv5, and 19x36 for YOLOv7.
    assert theirs[2:] == pytest.approx([ours[2] * 19 / 16, ours[3] * 36 / 30], abs=0.1)


def test_values_do_not_overrule_the_user(detect, tmp_path):
    (tmp_path / "export.toml").write_text('[detect]\nactivation = "softmax"')
    assert 'activation = "none"' in detect(of_family("retinaface"), status=None).log


def test_a_model_that_takes_bytes_gets_them_as_they_are(sluice, tmp_path):
    report = sluice("inspect", save(of_family("yolo-nas-nms"), tmp_path / "export.onnx")).stdout
    assert "range = [0, 255]" in report


def test_features_at_stride_16_are_not_taken_for_fastestdet(detect, show, tmp_path):
    features = Export("", {"features": np.random.default_rng(0).normal(0, 3, (1, 21, 8, 10))})
    log = detect(features, status=None).log
    assert "no shipped description fits" in log and "fastestdet: " in log
    showing = show([np.zeros((128, 160, 3), np.uint8)], "sluiceinfer", f"model={tmp_path}/export.onnx")
    assert "fastestdet" not in showing.log


@pytest.mark.parametrize(
    "family", ["scrfd-keypoints", "retinaface", "picodet", "blazeface", "tf-ssd", "yolo-nas"]
)
def test_an_output_that_is_not_explained_rules_the_family_out(detect, family):
    export = of_family(family)
    outputs = export.outputs | {"more": np.ones((1, 7, 5))}
    log = detect(Export(**vars(export) | {"outputs": outputs}), status=None).log
    assert "no shipped description fits" in log
    assert re.search(rf"{family}: .*more", log)
