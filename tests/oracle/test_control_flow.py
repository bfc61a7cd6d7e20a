"""ONNX loops, branches and recurrent layers against ONNX Runtime, and the programs that they compile to."""

import itertools
import json

import numpy as np
import onnx
import pytest
from onnx import helper

from graphs import commands_of, kernels, text_model
from samples import DEVICES, assert_close, noise, run_onnxruntime

WEIGHTS = {"w": noise(6, 6, scale=0.4), "u": noise(6, 6, seed=1, scale=0.4)}


@pytest.fixture
def check(infer, sluice, tmp_path):
    """Compares both devices with ONNX Runtime, and gives the CPU's commands."""

    def run(text, inputs, constants=None):
        model = text_model(tmp_path / "model.onnx", text, inputs, constants or {})
        expected = run_onnxruntime(model, inputs)
        for device in DEVICES:
            assert_close(infer(model, inputs, "--device", device), expected)
        return commands_of(sluice, model, inputs)

    return run


def body_of(commands):
    (loop,) = [command for command in commands if command["kernel"] == "control"]
    return loop["bodies"][0]


@pytest.mark.parametrize("turns", [0, 1, 3, 40])
def test_counted_loop_with_index_outer_values_and_stacked_results(check, turns):
    commands = check(
        """(last, all) { last, all = Loop(turns, "", x)
            <body = b (int64 i, bool go, float[2,6] h) => (on, next, float[2,6] seen) {
            on = Identity(go)
            outer = Sigmoid(y)
            index = Cast<to = 1>(i)
            product = MatMul(h, w)
            mixed = Sum(product, outer, index)
            next = Sin(mixed)
            seen = Tanh(product) }> }""",
        {"x": noise(2, 6), "y": noise(6, seed=2), "turns": np.array(turns)},
        WEIGHTS,
    )
    assert kernels(commands).count("control") == (turns == 40)
    if turns == 40:
        assert kernels(commands) == ["elementwise", "control"], "the sigmoid is hoisted"
        assert kernels(body_of(commands)).count("matmul") == 1


@pytest.mark.parametrize("limit", [-1.0, 5.0, 1e6])
@pytest.mark.parametrize("trips", ['""', "trips"])
def test_the_turn_that_yields_false_still_counts(check, limit, trips):
    commands = check(
        f"""(last) {{ peak = ReduceMax<keepdims = 0>(x)
            start = Less(peak, limit)
            last = Loop({trips}, start, x) <body = b (int64 i, bool go, float[3] h) => (on, next) {{
                next = Add(h, h)
                top = ReduceMax<keepdims = 0>(next)
                on = Less(top, limit) }}> }}""",
        {"x": np.float32([0.5, 1, 0.25]), "limit": np.array(limit, np.float32)},
        {"trips": np.array(9)},
    )
    assert "elementwise" in kernels(body_of(commands))


@pytest.mark.parametrize("limit", [-1.0, 5.0])
def test_a_loop_that_stacks_until_its_condition_ends_it(check, limit):
    check(
        """(last, all) { start = Less(x, limit)
            last, all = Loop("", start, x) <body = b (int64 i, bool go, float h) => (on, next, float seen) {
                next = Add(h, h)
                seen = Neg(h)
                on = Less(next, limit) }> }""",
        {"x": np.array(0.5, np.float32), "limit": np.array(limit, np.float32)},
    )


@pytest.mark.parametrize("turns", [2, 3, 100, 101])
def test_back_edges_assign_at_once_and_one_value_gives_two_results(check, turns):
    check(
        """(p, q, r, s) { p, q, r, s = Loop(turns, "", x, y, x)
            <body = b (int64 i, bool go, float[4] a, float[4] b, float[4] c) => (on, a2, b2, c2, seen) {
                on = Identity(go)
                a2 = Identity(b)
                b2 = Identity(a)
                c2 = Sub(a, c)
                seen = Identity(c2) }> }""",
        {"x": noise(4), "y": noise(4, seed=1)},
        {"turns": np.array(turns)},
    )


def test_nested_loops_with_the_same_names_and_a_branch_on_the_index(check):
    commands = check(
        """(out) { out = Loop(turns, "", x) <body = b (int64 i, bool go, float[2,6] h) => (on, result) {
            result = Loop(i, "", h) <body = b (int64 j, bool go, float[2,6] h) => (on2, next) {
                on2 = Identity(go)
                early = Less(j, three)
                next = If(early) <
                    then_branch = t () => (value) { p = MatMul(h, w) value = Tanh(p) },
                    else_branch = e () => (value) { value = Add(h, x) }> }>
            on = Identity(go) }> }""",
        {"x": noise(2, 6)},
        WEIGHTS | {"turns": np.array(50), "three": np.array(3)},
    )
    assert kernels(body_of(body_of(body_of(commands)))) == ["matmul"]


@pytest.mark.parametrize("turns", [4, 1100])
def test_a_carried_value_that_grows_and_a_slice_by_the_index(check, turns):
    commands = check(
        """(out) { out = Loop(turns, "", seed) <body = b (int64 i, bool go, float[?] h) => (on, next) {
            on = Identity(go)
            begin = Unsqueeze(i, zero)
            end = Add(begin, two)
            piece = Slice(x, begin, end)
            next = Concat<axis = 0>(h, piece) }> }""",
        {"x": noise(1200), "seed": noise(1)},
        {"turns": np.array(turns), "zero": np.array([0]), "two": np.array([2])},
    )
    assert (set(kernels(commands)) == {"copy"}) == (turns == 4), "a short loop is unrolled to stay static"


@pytest.mark.parametrize("steps", [2, 30])
@pytest.mark.parametrize(("axis", "reads", "writes"), [(0, 0, 0), (1, 1, 0), (-2, 0, 1), (0, 1, 1)])
def test_scan_multiplies_all_of_its_input_at_once(check, steps, axis, reads, writes):
    commands = check(
        f"""(last, all) {{ last, all = Scan(h0, x) <num_scan_inputs = 1, scan_input_axes = [{axis}],
            scan_input_directions = [{reads}], scan_output_axes = [{axis}],
            scan_output_directions = [{writes}],
            body = b (float[3,6] h, float[3,6] now) => (next, seen) {{
                given = MatMul(now, w)
                past = MatMul(h, u)
                both = Add(given, past)
                next = Tanh(both)
                seen = Mul(next, now) }}> }}""",
        {"h0": noise(3, 6), "x": np.moveaxis(noise(steps, 3, 6, seed=1), 0, axis).copy()},
        WEIGHTS,
    )
    assert kernels(commands).count("matmul") == (1 if steps == 30 else 3)
    if steps == 30:
        assert kernels(body_of(commands)).count("matmul") == 1


BRANCHES = """out = If(flag) <then_branch = t () => (a) { a = MatMul(x, w) },
                              else_branch = e () => (b) { b = OTHER }> }"""


@pytest.mark.parametrize("rate", [8000, 16000])
def test_a_branch_on_an_integer_input_is_chosen_when_compiling(check, rate):
    commands = check(
        "(out) { flag = Equal(rate, high)\n" + BRANCHES.replace("OTHER", "Tanh(x)"),
        {"x": noise(2, 6), "rate": np.array(rate)},
        WEIGHTS | {"high": np.array(16000)},
    )
    assert kernels(commands) == ["matmul" if rate == 16000 else "elementwise"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("other", ["Tanh(x)", "Concat<axis = 0>(x, x)"])
def test_a_branch_on_the_data(check, sign, other):
    commands = check(
        "(out) { total = ReduceSum(x) flag = Less(total, zero)\n" + BRANCHES.replace("OTHER", other),
        {"x": sign * abs(noise(2, 6))},
        WEIGHTS | {"zero": np.array(0, np.float32)},
    )
    assert ("control" in kernels(commands)) == (other == "Tanh(x)")


def test_an_endless_loop_on_constants_compiles(sluice, tmp_path):
    text = """(out) { spun = Loop("", "", w) <body = b (int64 i, bool go, float[6,6] h) => (on, next) {
        on = Identity(go) next = Tanh(h) }> out = Add(spun, x) }"""
    model = text_model(tmp_path / "model.onnx", text, {"x": noise(6)}, WEIGHTS)
    assert "control" in kernels(json.loads(sluice("inspect", model, "--json", timeout=60).stdout)["commands"])


CELLS = {"LSTM": (4, {}), "GRU": (3, {}), "GRU-linear": (3, {"linear_before_reset": 1}), "RNN": (1, {})}


def layer(path, cell, direction="forward", steps=30, batch=3, hidden=20, extra=(), **attributes):
    """A model of one layer, and its inputs. `extra` may name "lengths" and "peepholes"."""
    gates, own = CELLS[cell]
    sets = 2 if direction == "bidirectional" else 1
    constants = {
        "w": noise(sets, gates * hidden, 5, scale=0.4),
        "r": noise(sets, gates * hidden, hidden, seed=1, scale=0.7 / hidden**0.5),
        "b": noise(sets, 2 * gates * hidden, seed=2, scale=0.3),
    }
    inputs = {"x": noise(steps, batch, 5, seed=3), "h": noise(sets, batch, hidden, seed=4)}
    names, outputs = ["x", "w", "r", "b", "lengths" if "lengths" in extra else "", "h"], ["y", "last"]
    if cell == "LSTM":
        inputs["c"] = noise(sets, batch, hidden, seed=5)
        names, outputs = [*names, "c"], [*outputs, "memory"]
    if "peepholes" in extra:
        constants["p"] = noise(sets, 3 * hidden, seed=6)
        names.append("p")
    if attributes.get("layout"):
        inputs = {name: value.swapaxes(0, 1).copy() for name, value in inputs.items()}
    if "lengths" in extra:
        inputs["lengths"] = np.int32([steps, 1, steps // 2])
    text_model(path, f"({', '.join(outputs)}) {{}}", inputs, constants)
    model = onnx.load(path)
    model.graph.node.append(
        helper.make_node(
            cell.partition("-")[0],
            names,
            outputs,
            hidden_size=hidden,
            direction=direction,
            **own,
            **attributes,
        )
    )
    onnx.save(model, path)
    return path, inputs


@pytest.mark.parametrize(
    ("cell", "shape"),
    list(
        itertools.product(
            CELLS, [("forward", 1, 1, 128), ("reverse", 9, 50, 4), ("bidirectional", 30, 3, 20)]
        )
    ),
)
def test_recurrent_layers_run_on_the_fused_kernel(infer, sluice, tmp_path, cell, shape):
    model, inputs = layer(tmp_path / "model.onnx", cell, *shape)
    expected = run_onnxruntime(model, inputs)
    assert_close(infer(model, inputs, "--device", "reference"), expected)
    for isa in ["", "avx2", "baseline"]:
        assert_close(infer(model, inputs, env={"SLUICE_CPU_ISA": isa}), expected)
    used = [kernel for kernel in kernels(commands_of(sluice, model, inputs)) if kernel != "copy"]
    assert used == ["matmul", "recurrent"] * (2 if shape[0] == "bidirectional" else 1)


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        *[(cell, {"extra": ["lengths"]}) for cell in CELLS],
        *[(cell, {"clip": 0.8}) for cell in CELLS],
        ("LSTM", {"extra": ["peepholes"]}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Softsign", "LeakyRelu", "Sigmoid", "ScaledTanh", "Elu"],
                "activation_alpha": [0.3, 0.1, 0.9, 0.7],
                "activation_beta": [0.4, 1.1],
            },
        ),
        ("GRU", {"activations": ["Sigmoid", "Relu"] * 2}),
        ("RNN", {"activations": ["Relu", "Sigmoid"]}),
    ],
)
def test_unusual_cells_run_as_compiled_loops(infer, sluice, tmp_path, cell, options):
    model, inputs = layer(tmp_path / "model.onnx", cell, "bidirectional", **options)
    for device in DEVICES:
        assert_close(infer(model, inputs, "--device", device), run_onnxruntime(model, inputs))
    loops = [command for command in commands_of(sluice, model, inputs) if command["kernel"] == "control"]
    assert len(loops) == 2
    assert all("matmul" in kernels(loop["bodies"][0]) for loop in loops)


@pytest.mark.parametrize("cell", CELLS)
def test_batch_first_layers(infer, tmp_path, cell):
    """ONNX Runtime lacks this layout, so it runs the same layer time first."""
    model, inputs = layer(tmp_path / "batch.onnx", cell, "bidirectional", layout=1)
    y, *states = run_onnxruntime(*layer(tmp_path / "time.onnx", cell, "bidirectional"))
    assert_close(infer(model, inputs), [y.transpose(2, 0, 1, 3), *[state.swapaxes(0, 1) for state in states]])
