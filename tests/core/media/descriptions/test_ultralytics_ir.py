"""Models saved by OpenVINO with the `model_info` and the metadata.yaml that Ultralytics' exporter writes."""

import json

import numpy as np
import openvino as ov
import pytest
from openvino import opset13 as op

from samples import box

NAMES = ["hard hat", "fork_lift", "vélo"]
SIDE, CELLS = 64, 84
# On a 128x64 frame, a box of (24, 20) to (40, 44) in the model's pixels.
LETTERBOXED, STRETCHED = [48, 8, 32, 48], [48, 20, 32, 24]


def rows(count, *first):
    table = np.zeros((1, count, len(first[0])), np.float32)
    table[0, : len(first)] = first
    return table


def by_column(*first):
    return rows(CELLS, *first).transpose(0, 2, 1)


# The task, the head, the output, and the boxes that it means. Heads without NMS keep overlapping boxes.
EXPORTS = {
    "yolo11": ("detect", "Detect", by_column([32, 32, 16, 24, 0.9, 0, 0]), [LETTERBOXED]),
    "yolo26": ("detect", "Detect", rows(300, *[[24, 20, 40, 44, 0.9, 0]] * 2), [LETTERBOXED] * 2),
    "rt-detr": ("detect", "RTDETRDecoder", rows(300, [0.5, 0.5, 0.25, 0.375, 0.9, 0]), [STRETCHED]),
    "old-rt-detr": ("detect", "RTDETRDecoder", rows(300, [0.5, 0.5, 0.25, 0.375, 0.9, 0, 0]), [STRETCHED]),
    "pose": ("pose", "Pose", by_column([32, 32, 16, 24, 0.9, 0, 0, 30, 31, 1]), [LETTERBOXED]),
    "obb": ("obb", "OBB", by_column([32, 32, 24, 16, 0.9, 0, 0, np.pi / 2]), [LETTERBOXED]),
}


def export(folder, name, names=NAMES, yaml_names=NAMES):
    task, head, output, _ = EXPORTS[name]
    picture = op.parameter([1, 3, SIDE, SIDE], np.float32, name="x")
    nothing = op.multiply(op.reduce_mean(picture, [0, 1, 2, 3]), np.float32(0))
    model = ov.Model([op.add(nothing, np.ascontiguousarray(output))], [picture])
    info = {
        "model_type": "YOLO",
        "reverse_input_channels": True,
        "pad_value": 114,
        "scale_values": [255.0],
        "iou_threshold": 0.7,
        "labels": [label.replace(" ", "_") for label in names],
        "resize_type": "fit_to_window_letterbox",
    }
    for key, value in info.items():
        model.set_rt_info(value, ["model_info", key])
    folder /= "best_openvino_model"
    ov.save_model(model, folder / "best.xml", compress_to_fp16=False)
    if yaml_names:
        lines = [
            "description: Ultralytics best model trained on data.yaml",
            "author: Ultralytics",
            f"task: {task}\nhead: {head}\nbatch: 1\nimgsz:\n- {SIDE}\n- {SIDE}\nnames:",
            *(f"  {number}: {label}" for number, label in enumerate(yaml_names)),
            "args:\n  nms: false\nchannels: 3" + "\nkpt_shape:\n- 1\n- 3" * (task == "pose"),
        ]
        (folder / "metadata.yaml").write_text("\n".join(lines) + "\n")
    return folder


@pytest.fixture
def detect(gst_launch):
    def run(model):
        source = "videotestsrc num-buffers=1 ! video/x-raw,width=128,height=64 ! sluicedetect"
        return json.loads(gst_launch(source, f"model={model}", "! sluicepublish ! fakesink").stdout)[
            "objects"
        ]

    return run


@pytest.mark.parametrize("has_yaml", [True, False])
@pytest.mark.parametrize("name", EXPORTS)
def test_each_head_is_read_with_its_yaml_or_without(detect, tmp_path, name, has_yaml):
    objects = detect(export(tmp_path, name, yaml_names=NAMES if has_yaml else None))
    assert np.allclose([box(found) for found in objects], EXPORTS[name][3], atol=0.1)
    assert len(objects) == len(EXPORTS[name][3])
    assert objects[0]["label"] == ("hard hat" if has_yaml else "hard_hat")
    assert [(point["x"], point["y"]) for point in objects[0]["keypoints"]] == [(60, 30)] * (name == "pose")
    assert ("rotated" in objects[0]) == (name == "obb")


def test_a_saved_model_needs_no_yaml(detect, sluice, tmp_path):
    sluice("compile", export(tmp_path, "rt-detr") / "best.xml", "-o", tmp_path / "saved.slb")
    assert [box(found) for found in detect(tmp_path / "saved.slb")] == [STRETCHED]


def test_cocos_labels_get_their_spaces_back(sluice, tmp_path):
    names = [f"thing {number}" for number in range(80)]
    names[9] = "traffic light"
    report = json.loads(sluice("inspect", export(tmp_path, "yolo26", names, None), "--json").stdout)
    assert '"traffic light"' in report["description"]


def test_the_yaml_of_another_model_is_not_believed(detect, sluice, tmp_path):
    model = export(tmp_path, "yolo11", yaml_names=["cat", "dog", "bird"])
    assert detect(model)[0]["label"] == "hard_hat"
    assert "metadata.yaml is not read" in sluice("inspect", model).stderr
