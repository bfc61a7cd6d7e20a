"""Sizes that depend on the data, against ONNX Runtime, with no results too."""

import numpy as np
import pytest

from graphs import commands_of, text_model
from samples import DEVICES, assert_close, noise, run_onnxruntime

CONSTANTS = {f"i{n}".replace("-", "m"): np.array([n]) for n in (-1, 0, 1, 2, 3, 4, 7, 30, 40)}
CONSTANTS["square"] = np.array([2, 2])
CONSTANTS |= {"zero": np.array(0), "one": np.array(1), "half": np.array(0.5, np.float32), "w": noise(4, 3)}

# `rows` is f32[?, 4], `count` its first size and `n` the same as a scalar.
PROLOGUE = """peak = ReduceMax<axes = [1], keepdims = 0>(x)
    kept = Greater(peak, threshold)
    rows = Compress<axis = 0>(x, kept)
    sizes = Shape(rows)
    count = Slice(sizes, i0, i1)
    n = Gather(sizes, zero)
"""
TAILS = {
    "non-zero": "p = Greater(x, threshold) a = NonZero(p) t = Transpose(a) b = GatherND(x, t)",
    "arithmetic": "m = MatMul(rows, w) a = Softmax(m) b = ReduceSum(rows, i0)",
    "reshape": """s = Concat<axis = 0>(count, i2, i2) a = Reshape<allowzero = 1>(rows, s)
        b = Reshape(rows, im1)""",
    "unit axes": "u = Unsqueeze(rows, i0) a = Transpose<perm = [2, 0, 1]>(u) b = Squeeze(a, i1)",
    "two dynamic axes": """t = Transpose(rows) m = MatMul(rows, t) a = Unsqueeze(m, i1)
        b = Flatten<axis = 2>(a)""",
    "static size of it": """c = Slice(sizes, i1, i2) s = Concat<axis = 0>(c, im1) a = Reshape(x, s)
        b = Size(rows)""",
    "slice": "a = Slice(x, i1, count) b = Slice(rows, im1, i0, i0, im1)",
    "columns": "a = Gather<axis = 1>(rows, one) p, b = Split<axis = 1>(rows)",
    "expand": "s = Concat<axis = 0>(count, i1, i1) a = Expand(w, s) b = ConstantOfShape(sizes)",
    "range": "a = Range(zero, n, one) s = Concat<axis = 0>(i2, count) b = Tile(w, s)",
    "top k": "k = Min(count, i3) a, b = TopK<axis = 0>(rows, k)",
    "top k of a static tensor": "a, b = TopK(peak, count)",
    "join": "a = Concat<axis = 0>(rows, x, rows) r = Range(zero, n, one) b = Gather(x, r)",
    "pad to a fixed size": """room = Sub(i40, count) pairs = Concat<axis = 0>(i0, room, i0, i1)
        grid = Reshape(pairs, square) turned = Transpose(grid) pads = Reshape(turned, im1)
        a = Pad(rows, pads, half) tail = Concat<axis = 0>(i0, i0, count, i1)
        b = Pad<mode = "edge">(x, tail)""",
    "split": "rest = Sub(i30, count) s = Concat<axis = 0>(count, rest) a, b = Split(x, s)",
    "unique": "r = Round(rows) a, first, b, counts = Unique(r)",
    "unique rows": "r = Sign(x) values, a, inverse, b = Unique<axis = 0, sorted = 0>(r)",
    "branch": """some = Less(zero, n) b = Identity(n)
        a = If(some) <then_branch = t () => (p) { p = Neg(rows) },
        else_branch = e () => (q) { q = Identity(x) }>""",
    "loop": """a = Loop(n, "", half) <body = l (int64 i, bool go, float h) => (on, next) {
        on = Identity(go) p = Gather(peak, i) next = Add(h, p) }> b = Identity(n)""",
}


@pytest.mark.parametrize("threshold", [1.0, 99.0])
@pytest.mark.parametrize("tail", TAILS)
def test_ops_after_a_size_that_depends_on_the_data(infer, tmp_path, tail, threshold):
    inputs = {"x": noise(30, 4), "threshold": np.array(threshold, np.float32)}
    model = text_model(tmp_path / "model.onnx", f"(a, b) {{ {PROLOGUE} {TAILS[tail]} }}", inputs, CONSTANTS)
    assert_close(infer(model, inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("threshold", [0.5, 2.0])
@pytest.mark.parametrize("centred", [0, 1])
def test_only_suppression_and_what_follows_run_on_the_host(infer, sluice, tmp_path, centred, threshold):
    text = f"""(picked, found) {{
        scores = Sigmoid(logits)
        picked = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, i7, half, threshold)
        which = Gather<axis = 1>(picked, columns)
        found = GatherND(boxes, which) }}"""
    inputs = {
        "boxes": abs(noise(2, 80, 4)),
        "logits": noise(2, 3, 80, seed=1),
        "threshold": np.float32([threshold]),
    }
    model = text_model(tmp_path / "model.onnx", text, inputs, CONSTANTS | {"columns": np.array([0, 2])})
    expected = run_onnxruntime(model, inputs)
    assert (len(expected[0]) == 0) == (threshold > 1)
    for device in DEVICES:
        assert_close(infer(model, inputs, "--device", device), expected)
    devices = [(command["op"], command["device"]) for command in commands_of(sluice, model, inputs)]
    assert devices[0] == ("Unary", "cpu")
    assert [op for op, device in devices if device == "host"] == ["NonMaxSuppression", "Gather", "GatherND"]
