"""Pretrained models on a real picture, against ONNX Runtime."""

import cv2
import numpy as np
import pytest

from samples import DEVICES, assert_close, run_onnxruntime

# File, input name, width and height, and how its publisher turns BGR bytes into values.
MODELS = [
    ("yolox_nano_416", "images", (416, 416), lambda bgr: bgr),
    ("yunet_n_320", "input", (320, 320), lambda bgr: bgr),
    ("yunet_n_dynamic", "input", (224, 160), lambda bgr: bgr),
    ("ultraface_rfb_320", "input", (320, 240), lambda bgr: (bgr[..., ::-1] - 127) / 128),
]


@pytest.fixture(params=MODELS, ids=lambda row: row[0])
def job(request, data):
    name, port, size, normalise = request.param
    picture = cv2.resize(cv2.imread(str(data / "media/astronaut.png")), size).astype(np.float32)
    return data / f"models/{name}.onnx", {
        port: np.ascontiguousarray(normalise(picture).transpose(2, 0, 1)[None])
    }


@pytest.mark.parametrize("device", DEVICES)
def test_matches_onnxruntime(infer, job, device):
    assert_close(infer(*job, "--device", device), run_onnxruntime(*job))


def test_matches_onnxruntime_with_the_baseline_instruction_set(infer, job):
    assert_close(infer(*job, env={"SLUICE_CPU_ISA": "baseline"}), run_onnxruntime(*job))
