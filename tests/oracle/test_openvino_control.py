"""OpenVINO's loops, branches, recurrent layers and variables, against OpenVINO."""

import numpy as np
import openvino as ov
import pytest
from openvino import opset6
from openvino import opset15 as op

from graphs import commands_of, kernels, text_model
from ir import core, openvino_request, run_openvino, save_ir
from samples import DEVICES, assert_close, noise, run_onnxruntime


@pytest.fixture
def check(infer, sluice, tmp_path):
    """Compares both devices with OpenVINO, and gives the CPU's commands."""

    def run(build, inputs):
        model = save_ir(tmp_path / "model.xml", build, inputs)
        expected = run_openvino(model, inputs)
        for device in DEVICES:
            assert_close(infer(model, inputs, "--device", device), expected)
        return commands_of(sluice, model, inputs)

    return run


def weights(*shape):
    return op.constant(noise(*shape, seed=sum(shape), scale=0.3))


def parameter(*shape, kind=np.float32):
    return op.parameter(list(shape), kind, name="twin")


def slices(width, backwards):
    """start, stride, part_size and end."""
    return (-1, -width, width, 0) if backwards else (0, width, width, -1)


def iterator(sequence, state, scale, width=1, reads_backwards=False, writes_backwards=False):
    part, carried, fixed = parameter(2, width, 6), parameter(2, width, 6), parameter(6)
    step = op.tanh(op.matmul(part, weights(6, 6), False, False) + carried * op.sigmoid(fixed))
    result = op.result(step)
    layer = op.tensor_iterator()
    layer.set_function(ov.Model([result], [part, carried, fixed]))
    layer.set_sliced_input(part, sequence.output(0), *slices(width, reads_backwards), 1)
    layer.set_merged_input(carried, state.output(0), result.output(0))
    layer.set_invariant_input(fixed, scale.output(0))
    joined = layer.get_concatenated_slices(result.output(0), *slices(width, writes_backwards), 1)
    return [layer.get_iter_value(result.output(0), -1), joined]


@pytest.mark.parametrize("turns", [1, 3, 40])
@pytest.mark.parametrize(
    ("width", "reads", "writes"), [(1, False, False), (1, True, True), (3, False, True), (2, True, False)]
)
def test_tensor_iterator(check, turns, width, reads, writes):
    inputs = {"x": noise(2, turns * width, 6), "h": noise(2, width, 6, seed=1), "scale": noise(6)}
    commands = check(lambda *values: iterator(*values, width, reads, writes), inputs)
    bodies = [kernels(command["bodies"][0]) for command in commands if command["kernel"] == "control"]
    assert len(bodies) == (turns == 40)
    if turns == 40 and not (reads and width > 1):
        assert kernels(commands).count("matmul") == 1
        assert bodies == [["elementwise"] * 3]


def test_an_iterator_over_a_cell_keeps_the_fused_kernel(check):
    def build(x, h, c):
        part, state, memory = parameter(3, 1, 5), parameter(3, 8), parameter(3, 8)
        cell = op.lstm_cell(
            op.squeeze(part, [1]), state, memory, weights(32, 5), weights(32, 8), weights(32), 8
        )
        results = [op.result(value) for value in (*cell.outputs(), op.unsqueeze(cell.output(0), [1]))]
        layer = op.tensor_iterator()
        layer.set_function(ov.Model(results, [part, state, memory]))
        layer.set_sliced_input(part, x.output(0), *slices(1, False), 1)
        layer.set_merged_input(state, h.output(0), results[0].output(0))
        layer.set_merged_input(memory, c.output(0), results[1].output(0))
        return [layer.get_concatenated_slices(results[2].output(0), *slices(1, False), 1)]

    commands = check(build, {"x": noise(3, 40, 5), "h": noise(3, 8), "c": noise(3, 8, seed=1)})
    assert kernels(commands) == ["matmul", "control"]
    assert kernels(commands[1]["bodies"][0]) == ["recurrent"]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [[7, 7, 7], [7, 2, 5]])
def test_sequences(check, direction, lengths):
    sets = 2 if direction == "bidirectional" else 1

    def build(x, h):
        def rest(gates, biases):
            sizes = [(sets, 8 * gates, 5), (sets, 8 * gates, 8), (sets, 8 * biases)]
            return [op.constant(np.int32(lengths)), *[weights(*size) for size in sizes], 8, direction]

        layers = [
            op.lstm_sequence(x, h, op.tanh(h), *rest(4, 4)),
            op.gru_sequence(x, h, *rest(3, 3)),
            op.gru_sequence(x, h, *rest(3, 4), linear_before_reset=True),
            op.rnn_sequence(x, h, *rest(1, 1)),
        ]
        return [output for layer in layers for output in layer.outputs()]

    commands = check(build, {"x": noise(3, 7, 5), "h": noise(3, sets, 8)})
    assert kernels(commands).count("recurrent") == (4 * sets if min(lengths) == 7 else 0)


def test_cells(check):
    def build(x, h):
        return [
            *op.lstm_cell(
                x, h, op.tanh(h), weights(32, 5), weights(32, 8), weights(32), 8, clip=0.7
            ).outputs(),
            op.gru_cell(x, h, weights(24, 5), weights(24, 8), weights(32), 8, linear_before_reset=True),
            op.rnn_cell(x, h, weights(8, 5), weights(8, 8), weights(8), 8, ["relu"], [], []),
        ]

    check(build, {"x": noise(3, 5), "h": noise(3, 8)})


@pytest.mark.parametrize(("trips", "limit"), [(0, 1e9), (50, 1e9), (50, 30), (-1, 30)])
def test_loop_with_an_index_a_condition_and_a_branch(infer, sluice, tmp_path, trips, limit):
    """OpenVINO writes the IR from ONNX, and ONNX Runtime runs that."""
    text = """(float last, float[?] all) { last, all = Loop(TRIPS, yes, x)
        <body = b (int64 i, bool go, float h) => (bool on, float next, float seen) {
            index = Cast<to = 1>(i)
            early = Less(index, x)
            next = If(early) <then_branch = t () => (float a) { a = Add(h, index) },
                              else_branch = e () => (float b) { b = Add(h, x) }>
            on = Less(next, limit)
            seen = Neg(next) }> }""".replace("TRIPS", '""' if trips < 0 else "trips")
    inputs = {"x": np.array(3.5, np.float32)}
    constants = {"trips": np.array(trips), "yes": np.array(True), "limit": np.array(limit, np.float32)}
    source = text_model(tmp_path / "model.onnx", text, inputs, constants)
    ov.save_model(core().read_model(source), tmp_path / "model.xml", compress_to_fp16=False)
    for device in DEVICES:
        assert_close(
            infer(tmp_path / "model.xml", inputs, "--device", device), run_onnxruntime(source, inputs)
        )


@pytest.mark.parametrize("first", ["zeros", "ones", "input"])
def test_variables_are_extra_inputs_and_outputs(infer, sluice, tmp_path, first):
    x = op.parameter([4], np.float32, name="x")
    start = x if first == "input" else op.constant(getattr(np, first)(4, np.float32))
    total = opset6.read_value(start, "total") * op.constant(np.float32(0.5)) + x
    model = tmp_path / "model.xml"
    ov.save_model(ov.Model([op.result(op.tanh(total))], [opset6.assign(total, "total")], [x]), model)

    request, state = openvino_request(model), {}
    for seed in range(3):
        y, *carried = infer(model, {"x": noise(4, seed=seed)} | state)
        assert_close([y], [request.infer([noise(4, seed=seed)])[0]])
        state = dict(zip(["total"] if first == "zeros" else ["total", "started"], carried, strict=True))
