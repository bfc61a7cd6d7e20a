"""ONNX files as exporters, converters and failed downloads leave them."""

import json
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnxruntime import quantization
from onnxruntime.transformers import float16

from samples import DEVICES, assert_close, convolution_model, noise, run_onnxruntime, save_model

PICTURE = {"x": noise(1, 3, 24, 20)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def refusal(sluice):
    """The one line with which a model is refused."""

    def refuse(model):
        (line,) = sluice("inspect", model, status=1, timeout=60).stderr.splitlines()
        assert model.name in line
        return line

    return refuse


def edit(path, change):
    model = onnx.load(path, load_external_data=False)
    change(model)
    path.write_bytes(model.SerializeToString())
    return path


def port(name, kind, shape):
    return helper.make_tensor_value_info(name, kind, shape)


@pytest.mark.parametrize("shape", [(1, 3, 8, 8), (3, 3, 10, 6)])
def test_symbolic_batch_height_and_width_reach_shape_arithmetic(infer, path, shape):
    nodes = [
        make_node("Conv", ["x", "w"], ["small"], strides=[2, 2]),
        make_node("Shape", ["x"], ["shape"]),
        make_node("Resize", ["small", "", "", "shape"], ["large"], mode="linear"),
        make_node("Gather", ["shape", "first"], ["batch"]),
        make_node("Concat", ["batch", "rest"], ["rows"], axis=0),
        make_node("Reshape", ["large", "rows"], ["y"]),
    ]
    constants = {"w": noise(3, 3, 2, 2), "first": np.array([0]), "rest": np.array([-1])}
    save_model(path, nodes, {"x": ["n", 3, "h", "w"]}, {"y": ["n", None]}, constants)
    inputs = {"x": noise(*shape)}
    assert_close(infer(path, inputs), run_onnxruntime(path, inputs))


def test_each_value_of_an_input_that_sets_a_size_gets_its_own_program(infer, path):
    save_model(path, [make_node("TopK", ["x", "k"], ["y", "where"])], {"x": [2, 9]}, {"y": [2, None]}, {})
    edit(path, lambda model: model.graph.input.append(port("k", TensorProto.INT64, [1])))
    for k in (4, 0, 9, 4):
        inputs = {"x": noise(2, 9), "k": np.array([k])}
        assert_close(infer(path, inputs), run_onnxruntime(path, inputs))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("threshold", [0.0, 1e9])
def test_suppression_and_top_k_inside_with_some_results_or_none(infer, path, threshold, device):
    nodes = [
        make_node("NonMaxSuppression", ["boxes", "scores", "most", "iou", "threshold"], ["kept"]),
        make_node("GatherND", ["scores", "kept"], ["kept_scores"]),
        make_node("Shape", ["kept_scores"], ["count"]),
        make_node("Min", ["count", "three"], ["k"]),
        make_node("TopK", ["kept_scores", "k"], ["best", "where"]),
    ]
    constants = {"most": np.array([9]), "iou": np.float32([0.5]), "threshold": np.float32([threshold])}
    inputs = {"boxes": noise(1, 20, 4), "scores": noise(1, 2, 20, seed=1)}
    shapes = {name: array.shape for name, array in inputs.items()}
    save_model(path, nodes, shapes, {"best": [None]}, constants | {"three": np.array([3])})
    (best,) = infer(path, inputs, "--device", device)
    assert len(best) == (0 if threshold else 3)
    assert_close([best], run_onnxruntime(path, inputs))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("ports", [np.float16, np.float32])
def test_half_precision_weights_and_ports(infer, path, ports, device):
    model = onnx.load(convolution_model(path))
    onnx.save(float16.convert_float_to_float16(model, keep_io_types=ports is np.float32), path)
    assert {tensor.data_type for tensor in onnx.load(path).graph.initializer} == {TensorProto.FLOAT16}
    inputs = {"x": PICTURE["x"].astype(ports)}
    assert_close(infer(path, inputs, "--device", device), run_onnxruntime(path, inputs), 2e-3)


def classifier(path):
    nodes = [
        make_node("Conv", ["x", "w1", "b1"], ["a"], pads=[1] * 4),
        make_node("Relu", ["a"], ["b"]),
        make_node("Conv", ["b", "w2"], ["c"], pads=[1] * 4, group=8),
        make_node("Sigmoid", ["c"], ["gate"]),
        make_node("Mul", ["c", "gate"], ["d"]),
        make_node("Add", ["d", "b"], ["e"]),
        make_node("Concat", ["e", "b"], ["f"], axis=1),
        make_node("MaxPool", ["f"], ["g"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("GlobalAveragePool", ["g"], ["h"]),
        make_node("Flatten", ["h"], ["i"]),
        make_node("Gemm", ["i", "w3", "b3"], ["j"], transB=1),
        make_node("MatMul", ["j", "w4"], ["y"]),
    ]
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (12, 16), "b3": (12,), "w4": (12, 10)}
    constants = {name: noise(*shape, seed=1, scale=0.3) for name, shape in shapes.items()}
    return save_model(path, nodes, {"x": [1, 3, 24, 20]}, {"y": [1, 10]}, constants)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.pictures = [PICTURE]

    def get_next(self):
        return self.pictures.pop() if self.pictures else None


@pytest.mark.parametrize("per_axis", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_what_the_quantiser_of_onnxruntime_writes(infer, tmp_path, path, form, per_axis):
    source, bytes_ = classifier(tmp_path / "float.onnx"), quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, per_channel=per_axis, weight_type=bytes_)
    else:
        layout = quantization.QuantFormat[form]
        quantization.quantize_static(
            source, path, Calibration(), layout, per_channel=per_axis, activation_type=bytes_
        )
    (expected,) = run_onnxruntime(path, PICTURE)
    step = np.ptp(np.append(expected, 0)) / 255  # a tie may round the other way
    for device in DEVICES:
        (output,) = infer(path, PICTURE, "--device", device)
        assert output.argmax() == expected.argmax()
        assert np.abs(output - expected).max() <= 1.01 * step


@pytest.fixture
def external(tmp_path):
    """A model in a folder of its own, with its weights in weights.bin."""
    (tmp_path / "folder").mkdir()
    storage = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    return convolution_model(tmp_path / "folder/model.onnx", **storage)


@pytest.mark.parametrize("where", [".", "folder", "folder/deeper"])
def test_external_weights_load_from_any_working_directory(infer, external, tmp_path, where):
    (tmp_path / where).mkdir(exist_ok=True)
    relative = {".": "folder/model.onnx", "folder": "model.onnx", "folder/deeper": "../model.onnx"}[where]
    assert_close(infer(relative, PICTURE, cwd=tmp_path / where), run_onnxruntime(external, PICTURE))


def test_missing_or_short_weights_are_named(refusal, external):
    weights = external.with_name("weights.bin")
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "'weights.bin' is too short" in refusal(external)
    weights.unlink()
    assert "weights.bin: No such file" in refusal(external)


@pytest.mark.parametrize("location", ["../weights.bin", "a/../../weights.bin", "{outside}/weights.bin"])
def test_weights_outside_the_models_folder_are_refused(refusal, external, tmp_path, location):
    external.with_name("weights.bin").rename(tmp_path / "weights.bin")
    location = location.format(outside=tmp_path)

    def relocate(model):
        for tensor in model.graph.initializer:
            next(entry for entry in tensor.external_data if entry.key == "location").value = location

    assert f"'{location}' is outside the model's folder" in refusal(edit(external, relocate))


def test_a_newer_format_and_opset_load(infer, path):
    expected = run_onnxruntime(convolution_model(path), PICTURE)

    def update(model):
        model.ir_version, model.opset_import[0].version = 99, 99

    unknown_field = b"\xfa\x3f\x03new"
    path.write_bytes(edit(path, update).read_bytes() + unknown_field)
    assert_close(infer(path, PICTURE), expected)


def test_one_error_lists_every_unsupported_op(refusal, path):
    nodes = [
        make_node("Det", ["x"], ["a"], "first"),
        make_node("Det", ["a"], ["b"], "second"),
        make_node("Plugin", ["b"], ["y"], "custom", domain="vendor"),
    ]
    save_model(path, nodes, {"x": [2, 2]}, {"y": []}, {})
    line = refusal(edit(path, lambda model: model.opset_import.append(helper.make_opsetid("vendor", 3))))
    assert "Det (opset 13, node 'first' and 1 more)" in line
    assert "vendor.Plugin (opset 3, node 'custom')" in line


def with_functions(path, call, bodies):
    """`bodies` maps names to the nodes of functions from "in" to "out", which have an attribute "slope"."""
    save_model(path, call, {"x": [2, 3]}, {"y": [2, 3]}, {})
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("local", 1)]

    def add(model):
        model.opset_import.append(opsets[1])
        for name, nodes in bodies.items():
            model.functions.append(
                helper.make_function("local", name, ["in"], ["out"], nodes, opsets, ["slope"])
            )

    return edit(path, add)


def test_functions_nest_and_pass_attributes_on(infer, path):
    leaky, inner = (
        make_node("LeakyRelu", ["in"], ["out"]),
        make_node("Inner", ["in"], ["out"], domain="local"),
    )
    for node, name in [(leaky, "alpha"), (inner, "slope")]:
        node.attribute.add(name=name, type=onnx.AttributeProto.FLOAT, ref_attr_name="slope")
    calls = [
        make_node("Outer", [x], [y], domain="local", slope=s)
        for x, y, s in [("x", "a", 0.5), ("a", "y", 3.0)]
    ]
    x = noise(2, 3)
    with_functions(path, calls, {"Inner": [leaky], "Outer": [inner]})
    assert_close(infer(path, {"x": x}), [np.where(x < 0, 1.5 * x, x)])


def one_node(path, node, **constants):
    return save_model(path, [node], {"x": [2, 3]}, {"y": None}, constants)


def doubling_functions(path, depth, last):
    def call(level, x, y):
        return make_node(f"F{level}", [x], [y], domain="local")

    bodies = {
        f"F{level}": [call(level + 1, "in", "a"), call(level + 1, "a", "out")] for level in range(depth)
    }
    bodies[f"F{depth}"] = [call(0, "in", "out") if last == "again" else make_node(last, ["in"], ["out"])]
    return with_functions(path, [call(0, "x", "y")], bodies)


def nested_branches(path):
    """Written by hand, since protobuf's own writer refuses to go as deep."""

    def field(number, payload):
        size, length = len(payload), b""
        while size >= 128:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + payload

    graph = b""
    for _ in range(5000):
        graph = field(1, field(4, b"If") + field(5, field(6, graph)))
    path.write_bytes(field(7, graph))


def lying_tensor(path):
    one_node(path, make_node("Add", ["x", "c"], ["y"]), c=noise(3))
    edit(path, lambda model: model.graph.initializer[0].dims.append(1 << 28))


BROKEN = {
    "the file is empty": lambda p: p.write_bytes(b""),
    "cut short": lambda p: p.write_bytes(convolution_model(p).read_bytes()[:900]),
    "git lfs pull": lambda p: p.write_text(
        "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
    ),
    "an HTML page": lambda p: p.write_text("\ufeff\r\n<!DOCTYPE HTML>\r\n<html>Not found</html>"),
    "a cycle through node": lambda p: one_node(p, make_node("Add", ["x", "y"], ["y"])),
    "nothing produces the value 'z'": lambda p: one_node(p, make_node("Add", ["x", "z"], ["y"])),
    "over the limit of 4 GiB": lambda p: one_node(
        p, make_node("Tile", ["x", "c"], ["y"]), c=np.array([1 << 20] * 2)
    ),
    "it holds 12 bytes": lying_tensor,
    "nested more than 32 deep": nested_branches,
    "functions and graphs are nested": lambda p: doubling_functions(p, 0, "again"),
    "expands to more than": lambda p: doubling_functions(p, 30, "Identity"),
    "index 7 is outside": lambda p: one_node(p, make_node("Gather", ["x", "c"], ["y"]), c=np.array(7)),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(refusal, path, cause):
    BROKEN[cause](path)
    assert cause in refusal(path)


def test_an_index_out_of_range_fails_when_it_is_met(sluice, path, tmp_path):
    graph = helper.make_graph(
        [make_node("Gather", ["table", "token"], ["y"], "embed")],
        "lookup",
        [port("token", TensorProto.INT64, [2])],
        [port("y", TensorProto.FLOAT, [2, 4])],
        [numpy_helper.from_array(noise(5, 4), "table")],
    )
    onnx.save(helper.make_model(graph), path)
    np.save(tmp_path / "token.npy", np.array([1, 5]))
    failed = sluice("infer", path, "--input", tmp_path / "token.npy", "--output-dir", tmp_path, status=1)
    assert "embed: the index 5 is outside an axis of size 5" in failed.stderr


def test_the_order_of_a_files_nodes_does_not_reach_the_program(sluice, path, tmp_path):
    def program(seed):
        def shuffle(model):
            draws = random.Random(seed)
            for items in (model.graph.node, model.graph.initializer):
                items.sort(key=lambda _: draws.random())

        cache = tmp_path / f"cache-{seed}"
        sluice("inspect", edit(classifier(path), shuffle), env={"SLUICE_CACHE_DIR": cache})
        (entry,) = (file for file in cache.rglob("*") if file.is_file())
        return entry.read_bytes()

    assert program(1) == program(2)


@pytest.mark.parametrize("widths", [(8, 16, 128), (128, 34, 10)])
def test_concats_with_squeezes_between_them_copy_nothing(sluice, infer, path, widths):
    nodes = [make_node("MatMul", ["x", f"w{i}"], [f"part{i}"]) for i in range(3)]
    nodes += [
        make_node("Concat", ["part0", "part1"], ["inner"], axis=1),
        make_node("Sigmoid", ["inner"], ["side"]),
        make_node("Unsqueeze", ["inner", "first"], ["lifted"]),
        make_node("Squeeze", ["lifted"], ["flat"]),
        make_node("Squeeze", ["part2", "first"], ["other"]),
        make_node("Concat", ["other", "flat"], ["y"], axis=0),
    ]
    constants = {f"w{i}": noise(5, width, seed=i) for i, width in enumerate(widths)} | {
        "first": np.array([0])
    }
    save_model(path, nodes, {"x": [1, 5]}, {"y": None, "side": None}, constants)
    assert {step["kind"] for step in json.loads(sluice("inspect", path, "--json").stdout)["commands"]} == {
        "compute"
    }
    assert_close(infer(path, {"x": noise(1, 5)}), run_onnxruntime(path, {"x": noise(1, 5)}))
