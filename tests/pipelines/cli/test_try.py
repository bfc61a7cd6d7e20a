"""`sluice inspect --try`, on trained models that no shipped description knows any more."""

import json
import subprocess
import tomllib

import cv2
import numpy as np
import onnx
import pytest

from agreement import iou
from graphs import text_model


def disguised(model, path):
    """The same network with other names for its ports."""
    export = onnx.load(model)
    weights = {tensor.name for tensor in export.graph.initializer}
    ports = [port for port in (*export.graph.input, *export.graph.output) if port.name not in weights]
    names = {port.name: f"port_{number}" for number, port in enumerate(ports)}
    for port in ports:
        port.name = names[port.name]
    for node in export.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    onnx.save(export, path)
    return path


@pytest.fixture
def record(gst_launch):
    def run(picture, element, model):
        parts = (
            "sluicesrc",
            f"uri={picture}",
            f"! {element}",
            f"model={model}",
            "! sluicepublish ! fakesink",
        )
        return json.loads(gst_launch(*parts).stdout)

    return run


@pytest.fixture
def best(sluice, tmp_path):
    """best(model, picture) disguises the model, and keeps the best description as the command advises."""

    def run(model, picture):
        model = disguised(model, tmp_path / "my model.onnx")
        said = sluice("inspect", model.name, "--try", picture, cwd=tmp_path).stdout
        assert cv2.imread(str(tmp_path / "my model-tried/1.jpg")).shape == cv2.imread(str(picture)).shape
        subprocess.run(said.splitlines()[-1], shell=True, cwd=tmp_path, check=True)
        return model

    return run


@pytest.mark.parametrize("name", ["yunet_n_320", "nanodet_m_320"])
def test_the_best_description_finds_what_the_shipped_one_does(best, record, data, name):
    model, picture = data / f"models/{name}.onnx", data / "media/astronaut.png"
    found, expected = (
        record(picture, "sluicedetect", one)["objects"][0] for one in (best(model, picture), model)
    )
    assert found["label_id"] == expected["label_id"] and iou(found, expected) > 0.8
    assert len(found.get("keypoints", [])) == len(expected.get("keypoints", []))


def test_a_classifier(best, record, data):
    model, picture = data / "models/shufflenet_v2_int8.onnx", data / "media/coffee.png"
    (found,), (expected,) = (
        record(picture, "sluiceclassify", one)["attributes"].values() for one in (best(model, picture), model)
    )
    assert found["label_id"] == expected["label_id"]


def test_the_users_keys_and_size_are_kept(sluice, data, tmp_path):
    model = disguised(data / "models/yunet_n_dynamic.onnx", tmp_path / "faces.onnx")
    (tmp_path / "faces.toml").write_text('[input]\nchannels = "bgr"\n[detect]\nlabels = ["head"]\n')
    folder = tmp_path / "out"
    words = ("--try", data / "media/astronaut.png", "--input-size", "256x192", "--output-dir", folder)
    assert "finds head" in sluice("inspect", model, *words).stdout
    for path in folder.glob("*.toml"):
        keys = tomllib.loads(path.read_text())["input"]
        assert (keys["channels"], keys["width"], keys["height"]) == ("bgr", 256, 192)


def test_a_model_that_ignores_the_picture_gets_no_description(sluice, tmp_path):
    graph = "(y) { m = ReduceMean<keepdims=0>(x) z = Mul(m, zero) y = Add(z, logits) }"
    constants = {"zero": np.float32(0), "logits": np.float32([np.arange(20) == 3]) * 30}
    model = text_model(tmp_path / "m.onnx", graph, {"x": np.zeros((1, 3, 32, 32), np.float32)}, constants)
    cv2.imwrite(str(tmp_path / "p.png"), np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8))
    message = sluice("inspect", model, "--try", "p.png", cwd=tmp_path, status=1).stderr
    assert "gave a result that moves with the picture" in message and not (tmp_path / "m-tried").exists()
