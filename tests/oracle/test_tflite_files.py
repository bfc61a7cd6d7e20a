"""TFLite files as wholes: their ports, their programs, and the messages for those that cannot run."""

import collections

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from oracle.tflite_cases import Case
from oracle.tflite_weights import Quantiser
from samples import assert_close, noise
from tflites import TfliteFile, options, run_litert

STEP = {"strideW": 1, "strideH": 1}


def network(f):
    """A layer of each kind that lies between the convolutions of a mobile network."""
    x = f.op("SUB", [f.input(f.noise(1, 12, 10, 3), name="picture"), f.noise(3)], options("Sub"))
    x = f.op("PAD", [x, [[0, 0], [1, 1], [1, 1], [0, 0]]])
    x = f.op("CONV_2D", [x, f.noise(16, 3, 3, 3), f.noise(16)], options("Conv2D", padding=1, **STEP))
    x = f.op("PRELU", [x, f.noise(1, 1, 16)])
    y = f.op("DEPTHWISE_CONV_2D", [x, f.noise(1, 3, 3, 16), f.noise(16)], options("DepthwiseConv2D", **STEP))
    gate = f.op("LOGISTIC", [f.op("MEAN", [y, [1, 2]], options("Reducer", keepDims=True))])
    y = f.op("CONCATENATION", [f.op("MUL", [y, gate], options("Mul")), x], options("Concatenation", axis=-1))
    y = f.op("RESIZE_BILINEAR", [y, [6, 6]], options("ResizeBilinear"))
    return f.op("CONV_2D", [y, f.noise(1, 1, 1, 32), f.noise(1)], options("Conv2D", **STEP))


@pytest.fixture
def file():
    made = Case(0)
    made.returns([network(made)])
    return made


@pytest.fixture
def save(tmp_path):
    def write(contents, name="model.tflite"):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.to_bytes())
        return tmp_path / name

    return write


@pytest.fixture
def refusal(sluice, save):
    return lambda contents: sluice("inspect", save(contents), status=1).stderr


def last_graph(sluice, model, folder):
    """How often each op is in the graph after the passes that all devices share."""
    sluice("inspect", model, "--dump-passes", folder)
    lines = next(folder.glob("*-fuse-quantize.txt")).read_text().splitlines()
    return collections.Counter(
        line.split(" = ")[1].split("(")[0].split()[0] for line in lines if " = " in line
    )


def test_only_the_input_is_reordered(sluice, save, file, tmp_path):
    ops = last_graph(sluice, save(file), tmp_path)
    assert (ops["Transpose"], ops["Pad"], ops["Conv"]) == (1, 0, 3)


def test_quantised_layers_stay_in_integers(sluice, save, tmp_path):
    f = Case(0)
    q = Quantiser(f, np.int8)
    x = q.input(1, 8, 8, 16, **(levels := q.levels()))
    for _ in range(2):
        x = f.op("PAD", [x, [[0, 0], [0, 1], [0, 1], [0, 0]]], to=q.result(**levels))
        table = options("Conv2D", padding=1, fusedActivationFunction=3, **STEP)
        x = f.op("CONV_2D", [x, *q.weights_and_bias((16, 3, 3, 16), 0)], table, to=q.result(**levels))
    dense = [x, *q.weights_and_bias((16, 6 * 6 * 16), 0)]
    f.returns([f.op("FULLY_CONNECTED", dense, options("FullyConnected"), to=q.result())])
    ops = last_graph(sluice, save(f), tmp_path)
    assert (ops["NarrowConv"], ops["Conv"], ops["MatMul"], ops["Pad"]) == (3, 0, 0, 0)


def test_ports(sluice, save):
    f = TfliteFile()
    x = f.input(np.zeros((1, 4), np.int8), name="serving_default_x:0", scale=0.5, zero=3)
    x.table.shapeSignature = [-1, 4]
    outputs = [
        f.op("DEQUANTIZE", [x], to=f.tensor(shape=(1, 4), name=f"PartitionedCall:{i}")) for i in (0, 1)
    ]
    f.returns(outputs)
    f.model.signatureDefs = [schema.SignatureDefT()]
    f.model.signatureDefs[0].outputs = [schema.TensorMapT(name="scores", tensorIndex=outputs[1].index)]
    report = sluice("inspect", save(f), "--shape", "serving_default_x:0=3x4").stdout
    assert "serving_default_x:0 i8[3,4]" in report
    assert "PartitionedCall:0 f32[3,4]" in report and "scores f32[3,4]" in report


def test_another_size_and_batch(infer, save, file):
    model, feeds = save(file), {"picture": noise(3, 7, 15, 3)}
    assert_close(infer(model, feeds, "--shape", "picture=3x7x15x3"), run_litert(model, feeds))


def test_a_size_that_the_file_fixes_is_refused(sluice, save):
    f = TfliteFile()
    operands = [[1, 8, 8, 2], noise(2, 2, 2, 5), f.input(noise(1, 4, 4, 5), name="x")]
    f.returns([f.op("TRANSPOSE_CONV", operands, options("TransposeConv", strideW=2, strideH=2))])
    message = sluice("inspect", save(f), "--shape", "x=1x6x6x5", status=1).stderr
    assert "(TRANSPOSE_CONV): the file fixes a result of [8,8] for data of [6,6]" in message


def test_a_compiled_file_and_any_name(sluice, infer, save, file, tmp_path):
    expected = run_litert(save(file), file.feeds)
    sluice("compile", save(file, "weights.bin"), "-o", tmp_path / "model.slb")
    for device in ("cpu", "reference"):  # the second compiles the source that the file holds
        assert_close(infer(tmp_path / "model.slb", file.feeds, "--device", device), expected)


def with_weights_appended(file, start=8192):
    """As files of over 2 GiB are written."""
    tail = b""
    for buffer in file.model.buffers[1:]:
        buffer.offset, buffer.size, tail = start + len(tail), len(buffer.data), tail + buffer.data.tobytes()
        buffer.data = None
    return file.to_bytes().ljust(start, b"\0") + tail


def test_weights_after_the_flatbuffer(infer, save, refusal, file):
    expected, contents = run_litert(save(file), file.feeds), with_weights_appended(file)
    assert_close(infer(save(contents), file.feeds), expected)
    assert "cut short or damaged" in refusal(contents[:-1])


@pytest.mark.parametrize("share", [0.002, 0.1, 0.5, 0.99])
def test_a_cut_file(refusal, file, share):
    contents = file.to_bytes()
    message = refusal(contents[: int(len(contents) * share)])
    assert "model.tflite: the TFLite file is cut short or damaged; download or copy it again" in message


def with_ops(*names):
    f = TfliteFile()
    x = f.input(noise(4))
    for name in names:
        x = f.op(name, [x])
    f.returns([x])
    return f


@pytest.mark.parametrize(
    ("ops", "words"),
    [
        (
            ["SVDF", "ABS", "Mine", "SVDF"],
            ["unsupported ops: Mine (node 't3'); SVDF (node 't1' and 1 more)\n"],
        ),
        (["edgetpu-custom-op", "Mine"], ["compiled for the Coral Edge TPU", "edgetpu_compiler was given"]),
        (["ethos-u"], ["compiled for the Arm Ethos-U", "Vela was given"]),
        (["FlexErf", "Mine"], ["Select TF (Flex) ops", "TFLITE_BUILTINS", "FlexErf (node 't1'); Mine"]),
    ],
)
def test_ops_that_cannot_run(refusal, ops, words):
    message = refusal(with_ops(*ops))
    assert message.count("\n") == 1 and all(part in message for part in words), message


def test_an_op_of_a_later_release(refusal):
    f = with_ops("ABS")
    f.model.operatorCodes[0].builtinCode = 999
    assert "unsupported ops: builtin op 999 (node 't1')" in refusal(f)


def quantised_in_blocks(tensor):
    tensor.quantization = schema.QuantizationParametersT()
    tensor.quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    tensor.quantization.details = schema.BlockwiseQuantizationT()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda tensor: setattr(tensor, "buffer", 99), "tensor 't1': there is no buffer 99"),
        (lambda tensor: setattr(tensor, "buffer", 0), "tensor 't1': nothing produces it"),
        (lambda tensor: setattr(tensor, "shape", [9]), "it has 12 bytes of data, and needs 36"),
        (lambda tensor: setattr(tensor, "type", schema.TensorType.STRING), "(STRING) is not supported"),
        (lambda tensor: setattr(tensor, "externalBuffer", 1), "its data is in another file"),
        (quantised_in_blocks, "quantised in blocks"),
    ],
)
def test_a_constant_that_cannot_be_read(refusal, file, damage, words):
    damage(file.table.tensors[1])
    assert words in refusal(file)
