"""TFLite's branches, loops, composites and variables, against LiteRT."""

import numpy as np
import pytest

from samples import assert_close, noise
from tflites import TfliteFile, open_litert, options, run_litert

X = noise(2, 3)
ZEROS = np.zeros_like(X)
COUNT = np.int32([0])


def binary(graph, name, a, b, like=X):
    return graph.op(name, [a, b], to=graph.tensor(like.dtype, like.shape))


def less(graph, a, b):
    return graph.op("LESS", [a, b], to=graph.tensor(np.bool_, [1]))


def subgraph(file, arrays, build):
    """Gives its number. None among the arrays is a variable's handle."""
    graph = file.subgraph()
    inputs = [graph.input(X if array is None else array) for array in arrays]
    for value, array in zip(inputs, arrays, strict=True):
        if array is None:
            value.table.type, value.table.shape = graph.tensor("RESOURCE").table.type, []
    graph.returns(build(graph, *inputs))
    return graph.index


def like(graph, arrays):
    return [graph.tensor("RESOURCE") if a is None else graph.tensor(a.dtype, a.shape) for a in arrays]


def branch(file, graph, condition, operands, arrays, if_true, if_false):
    numbers = [subgraph(file, arrays, build) for build in (if_true, if_false)]
    table = options("If", thenSubgraphIndex=numbers[0], elseSubgraphIndex=numbers[1])
    return graph.op("IF", [condition, *operands], table, like(graph, [X]))


def loop(file, operands, arrays, condition, body):
    numbers = [subgraph(file, arrays, build) for build in (condition, body)]
    table = options("While", condSubgraphIndex=numbers[0], bodySubgraphIndex=numbers[1])
    return file.op("WHILE", operands, table, like(file, arrays))


def handle(graph, name):
    return graph.op("VAR_HANDLE", [], options("VarHandle", container="", sharedName=name), "RESOURCE")


def read(graph, variable, kind=np.float32, **details):
    return graph.op("READ_VARIABLE", [variable], to=graph.tensor(kind, X.shape, **details))


def assign(graph, variable, value):
    graph.op("ASSIGN_VARIABLE", [variable, value], to=[])


def initialise(file, details=None, **values):
    def build(graph):
        for name, value in values.items():
            assign(graph, handle(graph, name), graph.constant(value, **(details or {})))
        return []

    file.op("CALL_ONCE", [], options("CallOnce", initSubgraphIndex=subgraph(file, [], build)), [])


def compare_stream(infer, model, steps, state):
    """Feeds the state back by hand, while LiteRT keeps its own."""
    interpreter = open_litert(model)
    interpreter.allocate_tensors()
    carried = {}
    for feeds in steps:
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], feeds[port["name"]])
        interpreter.invoke()
        expected = [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
        found = infer(model, feeds | carried)
        assert_close(found[: len(expected)], expected)
        carried = dict(zip(state, found[len(expected) :], strict=True))


@pytest.mark.parametrize("level", [-1, 1])
def test_a_branch(infer, tmp_path, level):
    file = TfliteFile()
    condition = less(file, file.input(np.float32([level])), [0.0])
    y = branch(
        file,
        file,
        condition,
        [file.input(X), X * 2],
        [X, X],
        lambda graph, a, b: [binary(graph, "ADD", a, b)],
        lambda graph, a, b: [binary(graph, "MUL", a, b)],
    )
    model = file.save(tmp_path / "model.tflite", y)
    assert_close(infer(model, file.feeds), run_litert(model, file.feeds))


@pytest.mark.parametrize("turns", [0, 1, 5])
def test_a_loop_with_a_branch_in_it(infer, tmp_path, turns):
    def body(graph, i, limit, x, weights):
        halves = [lambda g, a, b: [binary(g, "MUL", a, b)], lambda g, a, b: [binary(g, "SUB", a, b)]]
        (y,) = branch(file, graph, less(graph, i, [2]), [x, weights], [X, X], *halves)
        return [binary(graph, "ADD", i, [1], COUNT), limit, y, weights]

    file = TfliteFile()
    operands = [COUNT, file.input(np.int32([turns])), file.input(X), noise(2, 3, seed=1)]
    results = loop(file, operands, [COUNT, COUNT, X, X], lambda g, i, limit, *_: [less(g, i, limit)], body)
    model = file.save(tmp_path / "model.tflite", [results[0], results[2]])
    found = infer(model, file.feeds)
    assert_close(found, run_litert(model, file.feeds))
    assert found[0] == turns


def test_a_loop_whose_tensor_grows(infer, tmp_path):
    def body(graph, i, x):
        longer = graph.op("CONCATENATION", [x, X], options("Concatenation", axis=0))
        return [binary(graph, "ADD", i, [1], COUNT), longer]

    file = TfliteFile()
    results = loop(file, [COUNT, file.input(X * 2)], [COUNT, X], lambda g, i, _: [less(g, i, [3])], body)
    model = file.save(tmp_path / "model.tflite", results[1:])
    found = infer(model, file.feeds)
    assert_close(found, run_litert(model, file.feeds))
    assert found[0].shape == (8, 3)


def test_a_composite_is_its_decomposition(infer, tmp_path):
    file = TfliteFile()
    number = subgraph(file, [X, X], lambda g, a, b: [binary(g, "MUL", binary(g, "ADD", a, b), a)])
    table = options("StableHLOComposite", decompositionSubgraphIndex=number)
    table.name, table.compositeAttributes = "test.fused", np.zeros(4, np.uint8)
    y = file.op("STABLEHLO_COMPOSITE", [file.input(X), X * 3], table, like(file, [X]))
    model = file.save(tmp_path / "model.tflite", y)
    assert_close(infer(model, file.feeds), run_litert(model, file.feeds, reference=False))


@pytest.mark.parametrize(("first", "state"), [(ZEROS, ["total"]), (X, ["total", "started"])])
def test_variables_are_state_unless_they_are_only_read(infer, tmp_path, first, state):
    file = TfliteFile()
    initialise(file, total=first, gain=X * 2)
    total = handle(file, "total")
    before = read(file, total)
    gained = binary(file, "MUL", file.input(X, name="x"), read(file, handle(file, "gain")))
    assign(file, total, binary(file, "ADD", before, gained))
    model = file.save(tmp_path / "model.tflite", [before, read(file, total)])
    compare_stream(infer, model, [{"x": noise(2, 3, seed=seed)} for seed in range(3)], state)


def test_a_quantised_variable(infer, tmp_path):
    levels = {"scale": 0.05, "zero": -20}
    file = TfliteFile()
    initialise(file, levels, last=np.full(X.shape, -20, np.int8))
    last = handle(file, "last")
    before = file.op("DEQUANTIZE", [read(file, last, np.int8, **levels)])
    x = file.input(X, name="x")
    assign(file, last, file.op("QUANTIZE", [x], to=file.tensor(np.int8, X.shape, **levels)))
    model = file.save(tmp_path / "model.tflite", [binary(file, "SUB", x, before)])
    compare_stream(infer, model, [{"x": noise(2, 3, seed=seed)} for seed in range(3)], ["last", "started"])


def test_variables_in_loops_and_branches(infer, tmp_path):
    def double(graph, x):
        assign(graph, handle(graph, "b"), binary(graph, "ADD", read(graph, handle(graph, "b")), x))
        return [binary(graph, "ADD", x, x)]

    def body(graph, i, variable):
        assign(graph, variable, binary(graph, "ADD", read(graph, variable), X))
        return [binary(graph, "ADD", i, [1], COUNT), variable]

    file = TfliteFile()
    initialise(file, a=ZEROS, b=ZEROS)
    a = handle(file, "a")
    loop(file, [COUNT, a], [COUNT, None], lambda g, i, _: [less(g, i, [3])], body)
    condition = less(file, file.input(np.float32([0]), name="level"), [0.0])
    y = branch(file, file, condition, [read(file, a)], [X], double, lambda g, x: [binary(g, "MUL", x, x)])
    model = file.save(tmp_path / "model.tflite", [*y, read(file, handle(file, "b"))])
    compare_stream(infer, model, [{"level": np.float32([level])} for level in (-1, 1, -1)], ["a", "b"])


def test_a_subgraph_that_calls_itself_is_refused(sluice, tmp_path):
    file = TfliteFile()
    table = options("StableHLOComposite", decompositionSubgraphIndex=0)
    model = file.save(tmp_path / "model.tflite", [file.op("STABLEHLO_COMPOSITE", [file.input(X)], table)])
    assert "nested more than 32 deep" in sluice("bench", model, status=1).stderr


def test_a_variable_keeps_its_shape(sluice, tmp_path):
    file = TfliteFile()
    x = file.input(X)
    assign(file, handle(file, "v"), x)
    assign(file, handle(file, "v"), file.op("CONCATENATION", [x, x], options("Concatenation")))
    model = file.save(tmp_path / "model.tflite", [read(file, handle(file, "v"))])
    assert "'v' is f32[2,3], and cannot become f32[4,3]" in sluice("bench", model, status=1).stderr
