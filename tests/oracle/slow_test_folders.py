"""Published folders, against transformers and timm. scripts/test-exports runs this; CI does not."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from samples import assert_close

FOLDER = Path(os.environ["SLUICE_EXPORTS"])
REPORT = json.loads((FOLDER / "pipelines.json").read_text())


@pytest.fixture
def results(gst_launch, data):
    """Pairs of Sluice's attribute and the pipeline's result, for each picture."""

    def run(name, kind):
        for picture, expected in REPORT[name]["results"].items():
            model = f"model={REPORT[name]['folders'][kind]}"
            source = ("sluicesrc", f"uri={data}/media/{picture}")
            output = gst_launch(*source, "! sluiceclassify", model, "! sluicepublish ! fakesink").stdout
            [attribute] = json.loads(output)["attributes"].values()
            yield attribute, expected

    return run


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("google/vit-base-patch16-224", "safetensors"),
        ("google/vit-base-patch16-224", "onnx"),
        ("microsoft/resnet-50", "safetensors"),
        ("microsoft/resnet-50", "onnx"),
        ("timm/resnet18.a1_in1k", "safetensors"),
    ],
)
def test_a_classifier_gives_the_same_five_labels(results, name, kind):
    for found, expected in results(name, kind):
        guesses = [found, *found["runners_up"]]
        assert [guess["label"] for guess in guesses] == [guess["label"] for guess in expected]
        error = max(abs(a["confidence"] - b["score"]) for a, b in zip(guesses, expected, strict=True))
        print(f"{found['label']}: confidences within {error:.4f}")
        assert error < 0.01


@pytest.mark.parametrize("kind", ["safetensors", "onnx"])
def test_dinov2_gives_the_same_embedding(results, kind):
    for found, expected in results("facebook/dinov2-small", kind):
        cosine = (
            np.dot(found["values"], expected) / np.linalg.norm(found["values"]) / np.linalg.norm(expected)
        )
        print(f"cosine {cosine:.6f}")
        assert cosine >= 0.999


def test_detr_gives_the_same_outputs(infer):
    saved = np.load(FOLDER / "detr.npz")
    outputs = infer(
        REPORT["facebook/detr-resnet-50"]["folders"]["safetensors"], {"pixel_values": saved["pixels"]}
    )
    expected = [saved["logits"], saved["boxes"]]
    print(
        [f"{np.linalg.norm(o - e) / np.linalg.norm(e):.1e}" for o, e in zip(outputs, expected, strict=True)]
    )
    assert_close(outputs, expected)
