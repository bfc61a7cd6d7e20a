"""PyTorch's exports of large models, against ONNX Runtime. scripts/test-exports runs this; CI does not."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from oracle.test_real_models import IMAGENET_DEVIATION, IMAGENET_MEAN, planar, rgb, speech
from samples import assert_close, run_onnxruntime


def picture(data, width=224, height=224):
    return planar((rgb(data, width, height) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION)


def log_mel(data):
    """30 seconds in 80 bands, scaled as Whisper expects."""
    frames = np.lib.stride_tricks.sliding_window_view(speech(data, "speech_60s.wav", 480240)[0], 400)[::160]
    power = np.abs(np.fft.rfft(frames * np.hanning(400))) ** 2
    corners = 700 * np.expm1(np.linspace(0, np.log1p(8000 / 700), 82))
    bands = [np.interp(np.arange(201) * 40, corners[i : i + 3], [0, 0.025, 0]) for i in range(80)]
    levels = np.log10(np.maximum(bands @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4)[None].astype(np.float32)


INPUTS = {
    "resnet50": picture,
    "mobilenet_v2": picture,
    "vit": picture,
    "detr": lambda data: picture(data, 512, 384),
    "whisper_tiny_encoder": log_mel,
}


@pytest.mark.parametrize("name", INPUTS)
def test_matches_onnxruntime(infer, sluice, data, name):
    path, inputs = Path(os.environ["SLUICE_EXPORTS"]) / f"{name}.onnx", {"input": INPUTS[name](data)}
    expected = run_onnxruntime(path, inputs)
    outputs = infer(path, inputs)
    print(
        "relative errors:",
        [f"{np.linalg.norm(o - e) / np.linalg.norm(e):.1e}" for o, e in zip(outputs, expected, strict=True)],
    )
    assert_close(outputs, expected)
    report = json.loads(sluice("inspect", path, "--json").stdout)
    assert report["arena_bytes"] <= 1.15 * report["arena_lower_bound_bytes"]
