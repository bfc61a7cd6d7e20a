"""Trained keypoint models with `model=` alone, against LiteRT with their publishers' recipes."""

import json

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from graphs import text_model
from samples import box

PEOPLE = "sluicedetect model=yolox_nano_416.onnx classes=person"
FACES = "sluicedetect model=yunet_n_320.onnx"


@pytest.fixture
def look(gst_launch, data, tmp_path):
    """look(rgb, "sluiceclassify", "model=x.tflite") gives the record."""

    def run(picture, *elements):
        cv2.imwrite(str(tmp_path / "picture.png"), picture[..., ::-1])
        source = ("sluicesrc", f"uri={tmp_path}/picture.png", "!")
        return json.loads(
            gst_launch(*source, *elements, "! sluicepublish ! fakesink", cwd=data / "models").stdout
        )

    return run


@pytest.fixture(scope="module")
def astronaut(data):
    return cv2.imread(str(data / "media/astronaut.png"))[..., ::-1]


@pytest.fixture(scope="module")
def room(data):
    """The room when it is empty, and with someone in it."""
    video = cv2.VideoCapture(str(data / "media/people.mp4"))
    frames = [video.read()[1] for _ in range(131)]
    return frames[5][..., ::-1], frames[130][..., ::-1]


class Square:
    """A square crop around a box, shown to a model in LiteRT."""

    def __init__(self, model, picture, area, scale=1.0):
        x, y, w, h = area
        self.side = max(w, h) * scale
        self.corner = np.array([x + w / 2, y + h / 2]) - self.side / 2
        interpreter = Interpreter(str(model), num_threads=1)
        interpreter.allocate_tensors()
        (port,) = interpreter.get_input_details()
        self.size = int(port["shape"][1])
        step = self.side / self.size
        left, top = self.corner + step / 2 - 0.5
        crop = cv2.warpAffine(
            picture,
            np.array([[step, 0, left], [0, step, top]]),
            (self.size, self.size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        pixels = crop if port["dtype"] == np.uint8 else np.float32(crop / 255)
        interpreter.set_tensor(port["index"], pixels[None])
        interpreter.invoke()
        self.outputs = [interpreter.get_tensor(port["index"])[0] for port in interpreter.get_output_details()]

    def errors(self, found, points, picture):
        """From points in the model's pixels, in shares of the crop's side."""
        expected = np.clip(self.corner + points[:, :2] * self.side / self.size, 0, picture.shape[1::-1])
        ours = np.column_stack([column(found, "x"), column(found, "y")])
        return np.linalg.norm(ours - expected, axis=1) / self.side

    def depth_errors(self, found, depths):
        return np.abs(column(found, "z") / self.side - depths / self.size)


def column(found, key):
    return np.array([point[key] for point in found["keypoints"]])


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.float64(logits)))


@pytest.mark.parametrize("on_objects", [False, True])
def test_movenet(look, data, room, on_objects):
    model = data / "models/movenet_lightning_int8.tflite"
    line = ["sluiceclassify", f"model={model}"]
    if on_objects:
        line = [PEOPLE, "!", *line, "object-class=person"]
    empty, occupied = room
    assert look(empty, *line)["objects"] == []
    (found,) = look(occupied, *line)["objects"]
    square = Square(model, occupied, box(found), 1.25 if on_objects else 1)
    points = square.outputs[0][0]
    sure = points[:, 2] > 0.5
    assert sure.sum() >= 6
    # In this int8 model, LiteRT's own two sets of kernels differ by a median of 1%, and at times by far more.
    assert np.median(square.errors(found, points[:, [1, 0]] * 192, occupied)[sure]) < 0.02
    assert np.abs(column(found, "confidence") - points[:, 2]).mean() < 0.1
    assert "z" not in found["keypoints"][0]


def test_face_mesh(look, wheels, astronaut, room):
    model = wheels / "face_landmark.tflite"
    (face,) = look(astronaut, FACES, "! sluiceclassify object-class=face", f"model={model}")["objects"]
    square = Square(model, astronaut, box(face), 1.5)
    points = square.outputs[0].reshape(468, 3)
    assert square.errors(face, points, astronaut).max() < 0.01
    assert square.depth_errors(face, points[:, 2]).max() < 0.01
    assert face["attributes"]["presence"]["values"] == pytest.approx([1], abs=0.01)
    assert look(room[0], "sluiceclassify", f"model={model}")["objects"] == []


def test_face_mesh_follows_a_turned_frame(look, wheels, astronaut):
    line = ("sluiceclassify", f"model={wheels}/face_landmark.tflite")
    face = astronaut[30:220, 140:310]
    (upright,) = look(face, *line)["objects"]
    (turned,) = look(np.rot90(face), "taginject tags=image-orientation=rotate-90 !", *line)["objects"]
    assert column(turned, "x") == pytest.approx(column(upright, "y"), abs=0.3)
    assert column(turned, "y") == pytest.approx(170 - column(upright, "x"), abs=0.3)
    assert column(turned, "z") == pytest.approx(column(upright, "z"), abs=0.3)


@pytest.mark.parametrize("name", ["hand_landmark_lite", "hand_landmark_full"])
def test_hand_landmarks(look, wheels, astronaut, name):
    """The test pictures show no hand, so the points are compared with the threshold turned off."""
    model = wheels / f"{name}.tflite"
    picture = astronaut[:448, :448]
    record = look(picture, "sluiceclassify", f"model={model}")
    assert (record["objects"], list(record["attributes"])) == ([], ["presence"])
    record = look(picture, "sluiceclassify threshold=0", f"model={model}")
    square = Square(model, picture, (0, 0, 448, 448))
    points, presence, right, _ = square.outputs
    points = points.reshape(21, 3)
    assert square.errors(record["objects"][0], points, picture).max() < 0.01
    assert square.depth_errors(record["objects"][0], points[:, 2] / 0.4).max() < 0.01
    assert record["attributes"]["presence"]["values"] == pytest.approx(presence, abs=0.01)
    assert record["attributes"]["handedness"]["label"] == ("right" if right > 0.5 else "left")


def test_pose_landmarks(look, wheels, room):
    model = wheels / "pose_landmark_full.tflite"
    empty, occupied = room
    assert look(empty, "sluiceclassify", f"model={model}")["objects"] == []
    (person,) = look(occupied, PEOPLE, "! sluiceclassify object-class=person", f"model={model}")["objects"]
    square = Square(model, occupied, box(person), 1.25)
    points = square.outputs[0].reshape(39, 5)[:33]
    moved = 0
    for point, heat in zip(points, sigmoid(square.outputs[3]).transpose(2, 0, 1), strict=False):
        cells = np.stack(np.meshgrid(range(64), range(64)), axis=-1)
        near = np.abs(cells - point[:2] // 4).max(axis=-1) <= 3
        if heat[near].max() >= 0.5:
            point[:2] = 4 * np.average(cells[near], axis=0, weights=heat[near])
            moved += 1
    assert moved >= 10
    confidences = sigmoid(points[:, 3:].min(axis=1))
    assert square.errors(person, points, occupied)[confidences > 0.5].max() < 0.01
    assert np.median(square.depth_errors(person, points[:, 2])) < 0.03
    assert column(person, "confidence") == pytest.approx(confidences, abs=0.1)


def test_movenet_as_onnx_takes_integers(look, tmp_path):
    """Here each point's y, x and confidence are the picture's mean red, green and blue."""
    graph = """(float[1,1,17,3] output_0) {
        pixels = Cast<to=1>(input)
        mean = ReduceMean<axes=[1,2]>(pixels)
        output_0 = Mul(mean, shares)
    }"""
    model = text_model(
        tmp_path / "thunder.onnx",
        graph,
        {"input": np.zeros((1, 256, 256, 3), np.int32)},
        {"shares": np.full((1, 1, 17, 3), 1 / 200, np.float32)},
    )
    picture = np.full((100, 100, 3), (50, 100, 150), np.uint8)
    (found,) = look(picture, "sluiceclassify", f"model={model}")["objects"]
    assert found["keypoints"] == [{"x": 50, "y": 25, "confidence": 0.75}] * 17
