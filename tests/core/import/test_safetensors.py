"""Networks that are built from their weights, against what transformers and timm computed with the same."""

import json

import ml_dtypes
import numpy as np
import pytest

from hugging_face import recorded, safetensors, seeded, weights_of, write_folder
from samples import DEVICES, assert_close

NETWORKS = recorded("networks")


def folder_of(tmp_path, name, tensors=None, **changes):
    network = NETWORKS[name]
    return write_folder(tmp_path / name, tensors or weights_of(network), config=network["config"] | changes)


def pixels_for(name):
    return {"pixel_values": seeded("pixels", [2, 3, *NETWORKS[name]["size"]])}


def outputs_of(name):
    return [np.float32(output["values"]).reshape(output["shape"]) for output in NETWORKS[name]["outputs"]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_computes_what_its_publishers_code_does(infer, tmp_path, name, device):
    assert_close(infer(folder_of(tmp_path, name), pixels_for(name), "--device", device), outputs_of(name))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_weights_of_other_widths_are_computed_in_f32(infer, tmp_path, dtype):
    stored = {name: tensor.astype(dtype) for name, tensor in weights_of(NETWORKS["vit"]).items()}
    widened = {name: tensor.astype(np.float32) for name, tensor in stored.items()}
    outputs = [infer(folder_of(tmp_path, "vit", tensors), pixels_for("vit")) for tensors in (stored, widened)]
    assert np.array_equal(*outputs)


def test_a_saved_model_needs_no_folder(sluice, infer, tmp_path):
    folder, saved = folder_of(tmp_path, "detr-dilated"), tmp_path / "saved.slb"
    sluice("compile", folder, "--shape", "pixel_values=1x3x32x32", "-o", saved)
    (folder / "config.json").unlink()
    assert_close(infer(saved, pixels_for("detr-dilated")), outputs_of("detr-dilated"))


def test_detr_alone_runs_small_with_cocos_labels(sluice, tmp_path):
    tensors = weights_of(NETWORKS["detr"])
    tensors |= {
        f"class_labels_classifier.{p}": seeded(p, s) for p, s in (("weight", [92, 16]), ("bias", [92]))
    }
    result = sluice("inspect", write_folder(tmp_path, tensors) / "model.safetensors", "--json")
    description = json.loads(result.stdout)["description"]
    assert all(part in description for part in ("width = 512", "height = 384", '"person"', '"toothbrush"'))
    assert "taken for a DETR with 8 heads" in result.stderr


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("vit", {"model_type": "whisper"}, 'weights for "whisper"'),
        ("vit", {"model_type": None}, "weights without a network"),
        ("vit", {"num_hidden_layers": 1}, "there are 2 of vit.encoder.layer, and config.json says 1"),
        ("vit", {"num_attention_heads": 5}, "cannot be shared among 5 heads"),
        ("vit", {"num_attention_heads": 0}, "num_attention_heads must be a whole number"),
        ("vit", {"hidden_act": "mish"}, 'hidden_act is "mish"'),
        ("vit", {"model_type": "resnet"}, "embedder.embedder.convolution.weight is missing"),
        ("detr", {"position_embedding_type": "learned"}, "position_embedding_type"),
        ("detr-dilated", {"backbone": "resnetblur50"}, "backbone is not a plain ResNet"),
        ("timm-basic", {"architecture": "resnetblur18"}, 'weights for "resnetblur18"'),
        ("timm-basic", {"global_pool": "max"}, "global_pool"),
    ],
)
def test_what_is_not_built_is_refused_with_the_way_on(sluice, tmp_path, name, changes, cause):
    shape = "pixel_values=1x3x32x32"
    error = sluice("inspect", folder_of(tmp_path, name, **changes), "--shape", shape, status=1).stderr
    assert cause in error
    assert error.count("optimum-cli export onnx") == 1


def test_weights_that_no_layer_takes_are_refused(sluice, tmp_path):
    tensors = weights_of(NETWORKS["vit"]) | {"vit.embeddings.distillation_token": seeded("token", [1, 1, 12])}
    error = sluice("inspect", folder_of(tmp_path, "vit", tensors), status=1).stderr
    assert "distillation_token belongs to no layer" in error


def with_index(index, data=bytes(8)):
    text = index if isinstance(index, bytes) else json.dumps(index).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(shape=(2,), offsets=(0, 8), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


DAMAGED = {
    "cut short, within its index": with_index({"a": entry()})[:20],
    "cut short: its tensors take 8 bytes": with_index({"a": entry()})[:-1],
    "too long": with_index({"a": entry()}, bytes(9)),
    "is not valid JSON": with_index(b'{"a": '),
    "a must be an object": with_index(b'{"a": ' + b"[" * 20000 + b"]" * 20000 + b"}"),
    "do not span": with_index({"a": entry(shape=[3])}),
    "does not start where": with_index({"a": entry(), "b": entry()}),
    "shape must hold sizes": with_index({"a": entry(shape=[-1, -2])}),
    "a: ": with_index({"a": entry(shape=[2**40, 2**40])}),
    "data_offsets is missing": with_index({"a": entry(offsets=None)}),
    '"I8", and weights must be': safetensors({"a": np.zeros(2, np.int8)}),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_file_is_refused(sluice, tmp_path, cause):
    (tmp_path / "model.safetensors").write_bytes(DAMAGED[cause])
    assert cause in sluice("inspect", tmp_path, status=1).stderr


@pytest.mark.parametrize("seed", range(12))
def test_a_tensor_of_any_other_shape_gives_an_error_or_a_result(sluice, tmp_path, seed):
    random = np.random.default_rng(seed)
    name = list(NETWORKS)[seed % len(NETWORKS)]
    tensors = weights_of(NETWORKS[name])
    tensors[random.choice(list(tensors))] = np.ones(random.integers(0, 4, random.integers(5)), np.float32)
    shape = "pixel_values=1x3x{}x{}".format(*NETWORKS[name]["size"])
    result = sluice("inspect", folder_of(tmp_path, name, tensors), "--shape", shape, status=None)
    assert result.returncode == 0 or (result.returncode == 1 and "model.safetensors: " in result.stderr)
