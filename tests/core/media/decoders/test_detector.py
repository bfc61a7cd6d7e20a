"""Generated models with YOLOX's head, from the file to the records, with no description."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

FRAMES = 7
BOX = {"x": 16.0, "y": 8.0, "w": 8.0, "h": 8.0}


def save_head(
    path, classes=1, batch=1, side=64, element=TensorProto.FLOAT, mean_shape=(-1, 1, 1), mean_axes=(1, 2, 3)
):
    """At 64x64, reports one box of the last class, with the picture's brightness as its objectness."""
    rows = np.zeros((1, 84, 5 + classes), np.float32)
    slope = np.zeros_like(rows)
    rows[0, 10, [0, 1, -1]] = 0.5, 0.5, 0.75
    slope[0, 10, 4] = 1 / 255
    constants = {"rows": rows, "slope": slope, "shape": np.array(mean_shape, np.int64)}
    nodes = [
        helper.make_node("Cast", ["images"], ["levels"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["levels"], ["mean"], axes=mean_axes),
        helper.make_node("Reshape", ["mean", "shape"], ["brightness"]),
        helper.make_node("Mul", ["brightness", "slope"], ["objectness"]),
        helper.make_node("Add", ["objectness", "rows"], ["head"]),
        helper.make_node("Cast", ["head"], ["output"], to=element),
    ]
    graph = helper.make_graph(
        nodes,
        "head",
        [helper.make_tensor_value_info("images", element, [batch, 3, side, side])],
        [helper.make_tensor_value_info("output", element, [batch, 84, 5 + classes])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


@pytest.fixture
def detect(gst_launch):
    """Gives the objects of each of the frames, which are black and white in turn."""

    def run(model, *properties):
        result = gst_launch(
            f"videotestsrc pattern=blink num-buffers={FRAMES}",
            "! video/x-raw,format=RGB,width=64,height=64 ! sluicedetect",
            f"model={model}",
            *properties,
            "! sluicepublish uri=- ! fakesink",
        )
        return [json.loads(line)["objects"] for line in result.stdout.splitlines()]

    return run


def assert_box_on_white_frames(frames, label):
    assert [len(objects) for objects in frames] == [index % 2 for index in range(FRAMES)]
    for (found,) in frames[1::2]:
        assert (found["label"], found["confidence"]) == (label, 0.75)
        assert {key: found[key] for key in BOX} == BOX


@pytest.mark.parametrize(("classes", "label"), [(1, "0"), (2, "1"), (80, "toothbrush")])
def test_any_number_of_classes_works_with_the_model_alone(detect, tmp_path, classes, label):
    assert_box_on_white_frames(detect(save_head(tmp_path / "m.onnx", classes)), label)


def test_inputs_and_outputs_may_be_f16(detect, tmp_path):
    assert_box_on_white_frames(detect(save_head(tmp_path / "m.onnx", element=TensorProto.FLOAT16)), "0")


@pytest.mark.parametrize(
    "export",
    [
        pytest.param({"batch": "n"}, id="open"),
        pytest.param({"batch": 1}, id="fixed-at-1"),
        pytest.param({"batch": 2}, id="fixed-at-2"),
        pytest.param({"batch": "n", "mean_shape": (1, 1, 1)}, id="reshapes-to-1"),
        pytest.param({"batch": "n", "mean_axes": (0, 1, 2, 3)}, id="merges-the-batch"),
    ],
)
def test_batches_give_the_results_of_single_frames(detect, tmp_path, export):
    assert_box_on_white_frames(detect(save_head(tmp_path / "m.onnx", **export), "batch-size=4"), "0")


def test_a_blob_keeps_the_size_it_was_compiled_for(detect, sluice, tmp_path):
    model = save_head(tmp_path / "open.onnx", side="side")
    (tmp_path / "open.toml").write_text("[input]\nwidth = 64\nheight = 64\n")
    sluice("compile", model, "-o", tmp_path / "saved.slb")
    assert_box_on_white_frames(detect(tmp_path / "saved.slb"), "0")


def test_classes_and_threshold_filter(detect, tmp_path):
    model = save_head(tmp_path / "m.onnx", 80)
    assert_box_on_white_frames(detect(model, "classes=person,toothbrush"), "toothbrush")
    assert detect(model, "classes=person") == [[]] * FRAMES
    assert detect(model, "threshold=0.8") == [[]] * FRAMES


def test_yunet_of_open_size_finds_a_face_and_its_keypoints(gst_launch, data):
    result = gst_launch(
        "filesrc",
        f"location={data / 'media/astronaut.png'}",
        "! pngdec ! sluicedetect",
        f"model={data / 'models/yunet_n_dynamic.onnx'}",
        "! sluicepublish uri=- ! fakesink",
    )
    face = json.loads(result.stdout)["objects"][0]
    (expected,) = json.loads((data / "expected/stills.json").read_text())["yunet_n_320"]["astronaut.png"]
    assert {key: face[key] for key in BOX} == pytest.approx({key: expected[key] for key in BOX}, abs=12)
    left_eye, right_eye, nose, left_mouth, right_mouth = face["keypoints"]
    assert face["x"] < left_eye["x"] < nose["x"] < right_eye["x"] < face["x"] + face["w"]
    assert face["y"] < left_eye["y"] < nose["y"] < left_mouth["y"] < face["y"] + face["h"]
    assert left_mouth["x"] < right_mouth["x"]
