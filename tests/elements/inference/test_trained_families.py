"""Trained detectors with `model=` alone, against their publishers' recipes on ONNX Runtime or LiteRT."""

import functools

import cv2
import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

from agreement import agreement, iou
from elements.inference.exports import with_circle
from samples import run_onnxruntime

THRESHOLD = 0.2


@pytest.fixture(scope="module")
def pictures(data):
    """RGB: people from near and far, one and several, in wide and tall pictures."""
    stills = [cv2.imread(str(data / f"media/{name}.png")) for name in ("astronaut", "coffee")]
    clip = cv2.VideoCapture(str(data / "media/people.mp4"))
    frames = [
        frame for number in range(151) if (frame := clip.read()[1]) is not None and number in (110, 150)
    ]
    face = stills[0][:256, 100:356]
    crops = [np.hstack([face, face[:, ::-1]]), stills[0][:400, 110:350], frames[1][:, 200:632]]
    return [np.ascontiguousarray(picture[..., ::-1]) for picture in stills + frames + crops]


def letterbox(picture, side, colour=0):
    """Also gives the function that takes points back to the picture."""
    scale = side / max(picture.shape[:2])
    size = np.round(np.array(picture.shape[1::-1]) * scale).astype(int)
    square = np.full((side, side, 3), colour, np.float32)
    square[: size[1], : size[0]] = cv2.resize(picture, size)
    return square, lambda points: points / scale


def centred_warp(picture, side):
    """MediaPipe's letterbox, which maps the corners of a square around the picture to those of the input."""
    scale = side / max(picture.shape[:2])
    start = (side - scale * np.array(picture.shape[1::-1])) / 2
    square = cv2.warpAffine(picture, np.column_stack([scale * np.eye(2), start]), (side, side))
    return square, lambda points: (points - start) / scale


def cells(side, strides, counts):
    """The column and row, and the stride, of every anchor."""
    rows = [
        (x, y, stride)
        for stride, count in zip(strides, counts, strict=True)
        for y in range(-(-side // stride))
        for x in range(-(-side // stride))
        for _ in range(count)
    ]
    return np.hsplit(np.array(rows), [2])


def planes(picture):
    return np.float32(picture).transpose(2, 0, 1)[None]


def objects(points, scores, limit, label, weighted=False):
    """Suppresses overlaps. Each row of `points` is a box's two corners, then its keypoints."""

    def described(row):
        return dict(zip("xywh", [*row[0], *(row[1] - row[0])], strict=True))

    left = [index for index in np.argsort(-scores) if scores[index] > THRESHOLD]
    found = []
    while left:
        near = [index for index in left if iou(described(points[index]), described(points[left[0]])) > limit]
        row = np.average(points[near], 0, scores[near]) if weighted else points[left[0]]
        found.append(described(row) | {"confidence": scores[left[0]], "label": label, "keypoints": row[2:]})
        left = [index for index in left if index not in near]
    return found


def picodet(model, picture, labels):
    pixels = cv2.resize(picture, (320, 320), interpolation=cv2.INTER_CUBIC) / 255
    outputs = run_onnxruntime(
        model, {"image": planes((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])}
    )
    scores, logits = (np.concatenate(part, 1)[0] for part in (outputs[:4], outputs[4:]))
    weights = np.exp(logits.reshape(-1, 2, 2, 8))
    distances = weights @ np.arange(8) / weights.sum(-1) * [[-1], [1]]
    cell, stride = cells(320, (8, 16, 32, 64), (1, 1, 1, 1))
    points = (cell[:, None] + 0.5 + distances) * stride[:, None] / 320 * picture.shape[1::-1]
    return [found for i, label in enumerate(labels) for found in objects(points, scores[:, i], 0.5, label)]


def retinaface(model, picture):
    square, back = letterbox(picture[..., ::-1], 320, (104, 117, 123))
    offsets, scores, marks = (
        o[0] for o in run_onnxruntime(model, {"input0": planes(square - [104, 117, 123])})
    )
    cell, stride = cells(320, (8, 16, 32), (2, 2, 2))
    prior = stride**2 / 4 * np.resize([1, 2], stride.shape)
    moves = np.hstack([offsets[:, :2], offsets[:, :2], marks]).reshape(-1, 7, 2)
    points = ((cell + 0.5) * stride)[:, None] + 0.1 * moves * prior[:, None]
    points[:, :2] += (prior * np.exp(0.2 * offsets[:, 2:]))[:, None] * [[-0.5], [0.5]]
    return objects(back(points), scores[:, 1], 0.4, "face")


def centerface(model, picture):
    square, back = letterbox(picture, 640)
    outputs = run_onnxruntime(model, {"input.1": planes(square)})
    heat, size, offset, marks = (output[0].reshape(-1, 160 * 160).T for output in outputs)
    size = 4 * np.exp(size[:, ::-1])
    corner = 4 * (cells(640, (4,), (1,))[0] + 0.5 + offset[:, ::-1]) - size / 2
    shares = np.hstack([np.tile([0, 0, 1, 1], (len(marks), 1)), marks]).reshape(-1, 7, 2)[..., ::-1]
    return objects(back(corner[:, None] + shares * size[:, None]), heat[:, 0], 0.3, "face")


def mediapipe(model, picture, strides, counts, black, label):
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    (port,) = interpreter.get_input_details()
    side = port["shape"][1]
    square, back = centred_warp(picture, side)
    interpreter.set_tensor(port["index"], np.float32(black + square[None] / 255 * (1 - black)))
    interpreter.invoke()
    rows, logits = (interpreter.get_tensor(port["index"])[0] for port in interpreter.get_output_details())
    cell, stride = cells(side, strides, counts)
    points = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2, rows[:, 4:]])
    points = points.reshape(len(rows), -1, 2) + ((cell + 0.5) * stride)[:, None]
    found = objects(back(points), 1 / (1 + np.exp(-logits[:, 0].clip(-50))), 0.3, label, weighted=True)
    if label == "person":
        for one in found:
            one |= zip("xywh", with_circle([one[key] for key in "xywh"], *one["keypoints"][:2]), strict=True)
    return found


def clipped(found, picture, with_keypoints):
    corners = np.clip(
        np.cumsum([[found["x"], found["y"]], [found["w"], found["h"]]], 0), 0, picture.shape[1::-1]
    )
    keypoints = np.clip(found["keypoints"], 0, picture.shape[1::-1]) if with_keypoints else found["keypoints"]
    return found | dict(
        zip("xywh", [*corners[0], *(corners[1] - corners[0])], strict=True), keypoints=keypoints
    )


@pytest.fixture
def check(show, pictures):
    """check(model, reference) holds Sluice's boxes and keypoints against those of reference(picture)."""

    def run(model, reference, shown=pictures, clips_keypoints=True):
        showing = show(shown, f"sluicedetect threshold={THRESHOLD}", f"model={model}")
        assert "WARN" not in showing.log
        expected = [
            {"objects": [clipped(found, picture, clips_keypoints) for found in reference(picture)]}
            for picture in shown
        ]
        assert agreement(showing.records, expected) >= 0.98
        pairs = [
            (max(ours["objects"], key=functools.partial(iou, wanted)), wanted)
            for ours, theirs in zip(showing.records, expected, strict=True)
            for wanted in theirs["objects"]
            if wanted["confidence"] >= 0.5
        ]
        assert len(pairs) >= 3
        for found, wanted in pairs:
            points = np.reshape([[point["x"], point["y"]] for point in found.get("keypoints", [])], (-1, 2))
            assert points == pytest.approx(wanted["keypoints"], abs=1 + 0.04 * wanted["h"])

    return run


def test_picodet(check, data):
    model = data / "models/picodet_s_320.onnx"
    labels = (data / "labels/coco_80.txt").read_text().splitlines()
    check(model, lambda picture: picodet(model, picture, labels))


@pytest.mark.parametrize("has_softmax", [True, False])
def test_retinaface(check, data, tmp_path, has_softmax):
    model = data / "models/retinaface_320.onnx"
    export = onnx.load(model)
    if not has_softmax:
        (softmax,) = (node for node in export.graph.node if node.op_type == "Softmax")
        softmax.CopyFrom(onnx.helper.make_node("Identity", softmax.input, softmax.output))
    onnx.save(export, tmp_path / "export.onnx")
    check(tmp_path / "export.onnx", functools.partial(retinaface, model))


def test_centerface(check, wheels, pictures, tmp_path):
    unsized = onnx.load(wheels / "centerface.onnx")
    for port in (unsized.graph.input[0], *unsized.graph.output):
        port.type.tensor_type.ClearField("shape")
    check(
        wheels / "centerface.onnx", functools.partial(centerface, unsized.SerializeToString()), pictures[3:6]
    )


@pytest.mark.parametrize(
    ("name", "strides", "counts", "black", "label"),
    [
        ("face_detection_short_range", (8, 16), (2, 6), -1, "face"),
        ("face_detection_full_range_sparse", (4,), (1,), -1, "face"),
        ("pose_detection", (8, 16, 32), (2, 2, 6), -1, "person"),
    ],
)
def test_mediapipe(check, wheels, name, strides, counts, black, label):
    model = wheels / f"{name}.tflite"
    check(
        model, lambda picture: mediapipe(model, picture, strides, counts, black, label), clips_keypoints=False
    )
