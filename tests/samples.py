"""Small generated models, and ways to compare results, for the Python tests."""

import json
import os
import wave

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from agreement import agreement as agreement

DEVICES = os.environ.get("SLUICE_TEST_DEVICES", "cpu reference").split()


def save_model(path, nodes, inputs, outputs, constants, **options):
    """`inputs` and `outputs` map names to the shapes of float tensors."""

    def ports(shapes):
        return [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in shapes.items()]

    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "sample", ports(inputs), ports(outputs), tensors)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path, **options
    )
    return path


def noise(*shape, seed=0, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def convolution_model(path, seed=0, size=(24, 20), **options):
    """From "x" [1, 3, *size] to "pooled" and "features", which are not in alphabetical order."""
    nodes = [
        helper.make_node("Conv", ["x", "dense", "bias"], ["a"], pads=[1] * 4),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "depthwise"], ["c"], pads=[1] * 4, group=16),
        helper.make_node("Conv", ["c", "pointwise"], ["d"]),
        helper.make_node("Add", ["d", "b"], ["features"]),
        helper.make_node("GlobalAveragePool", ["features"], ["pooled"]),
    ]
    shapes = {"dense": (16, 3, 3, 3), "bias": (16,), "depthwise": (16, 1, 3, 3), "pointwise": (16, 16, 1, 1)}
    constants = {name: noise(*shape, seed=seed, scale=0.3) for name, shape in shapes.items()}
    outputs = {"pooled": [1, 16, 1, 1], "features": [1, 16, *size]}
    return save_model(path, nodes, {"x": [1, 3, *size]}, outputs, constants, **options)


def brightness_detector(path):
    """Has YOLOX's ports, for 64x64 pixels and two classes. Each white 32x32 cell is an object of class 1."""
    nodes, constants = [], {"rows": np.array([1, 7, -1], np.int64)}
    for stride in (8, 16, 32):
        weights = np.zeros((7, 3, stride, stride), np.float32)
        if stride == 32:
            weights[4] = 1 / (255 * weights[4].size)
        constants[f"w{stride}"] = weights
        nodes += [
            helper.make_node(
                "Conv", ["images", f"w{stride}", "bias"], [f"cells{stride}"], strides=[stride] * 2
            ),
            helper.make_node("Reshape", [f"cells{stride}", "rows"], [f"rows{stride}"]),
        ]
    constants["bias"] = np.array([0.5, 0.5, 0, 0, 0, 0, 0.9], np.float32)
    nodes += [
        helper.make_node("Concat", ["rows8", "rows16", "rows32"], ["joined"], axis=2),
        helper.make_node("Transpose", ["joined"], ["output"], perm=[0, 2, 1]),
    ]
    return save_model(path, nodes, {"images": [1, 3, 64, 64]}, {"output": [1, 84, 7]}, constants)


def masking_detector(path):
    """Finds one object in any picture of 64x64, and gives its mask too: an L, as booleans."""
    mask = np.zeros((64, 64), bool)
    mask[8:56, 16:24] = mask[44:56, 16:48] = True
    nodes = [
        helper.make_node("ReduceMax", ["image"], ["most"], keepdims=0),
        helper.make_node("Sub", ["most", "most"], ["zero"]),
        helper.make_node("Add", ["row", "zero"], ["rows"]),
        helper.make_node("Add", ["plane", "zero"], ["planes"]),
    ]
    constants = {"row": np.float32([[[16, 8, 48, 56, 0.9, 0, 1]]]), "plane": np.float32([[20 * mask - 10]])}
    outputs = {"rows": [1, 1, 7], "planes": [1, 1, 64, 64]}
    path.with_suffix(".toml").write_text('[detect]\ndecoder = "list"\nextras = "mask"\nlabels = ["ell"]\n')
    return save_model(path, nodes, {"image": [1, 3, 64, 64]}, outputs, constants), mask


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1  # idle workers spin, which costs more than they save
    # On x86 without VNNI, its sums of unsigned times signed bytes saturate. This makes the weights unsigned.
    if all(tensor.dtype != np.int8 for tensor in inputs.values()):
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def assert_close(outputs, expected, tolerance=1e-4):
    """Each output is within a relative L2 error of what is expected."""
    assert [(o.shape, o.dtype) for o in outputs] == [(e.shape, e.dtype) for e in expected]
    for index, (output, wanted) in enumerate(zip(outputs, expected, strict=True)):
        error = np.linalg.norm(output.astype(np.float64) - wanted)
        assert error <= tolerance * np.linalg.norm(wanted.astype(np.float64)), f"output {index}"


def samples_of(path):
    """Of a 16-bit mono WAV file."""
    with wave.open(str(path)) as sound:
        return np.frombuffer(sound.readframes(sound.getnframes()), "<i2").astype(np.float32) / 32768


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def box(found):
    return [found[key] for key in "xywh"]


def assert_six_visits(records):
    """For the records of people.mp4 with the zones of core/media/tracking/table.toml."""
    visits = [(61, 194), (229, 442), (506, 694), (745, 864), (925, 1194), (1237, 1357)]
    frames = {}
    for record in records:
        for found in record["objects"]:
            if found["label"] == "person" and "track" in found:
                frames.setdefault(found["track"], []).append(record["frame"])
    assert len(frames) == len(visits)
    for (track, seen), (first, last) in zip(frames.items(), visits, strict=True):
        assert first - 5 <= seen[0] and seen[-1] <= last + 10
        assert len(seen) > last - first - 15, "the track has gaps"
        events = [e for record in records for e in record["events"] if e["track"] == track]
        dwell = ["zone-dwell"] if last - first > 170 else []
        assert [e["type"] for e in events if e["zone"] == "table"] == ["zone-enter", *dwell, "zone-leave"]
    assert records[-1]["counts"] == {"table": {"in": 6, "out": 6, "inside": 0}, "exit": {"in": 6, "out": 0}}
