"""Cases as in tflite_cases.py, for each way in which TFLite stores numbers: quantised, halved and sparse."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflites import options

SCALE = 0.05  # of an 8-bit activation


class Quantiser:
    """Adds the tensors of a layer whose activations are of type `kind`."""

    def __init__(self, f, kind):
        self.f, self.kind, self.limits = f, kind, np.iinfo(kind)
        self.scale = SCALE / 256 if kind == np.int16 else SCALE

    def levels(self, factor=1.0):
        middle = (self.limits.min + self.limits.max + 1) // 2
        zero = 0 if self.kind == np.int16 else middle + self.f.number(-30, 30)
        return {"scale": self.scale * factor, "zero": zero}

    def input(self, *shape, **levels):
        values = self.f.random.integers(self.limits.min, self.limits.max + 1, shape).astype(self.kind)
        return self.f.input(values, **levels or self.levels())

    def result(self, factor=1.0, **levels):
        return self.f.tensor(self.kind, **levels or self.levels(factor))

    def weights_and_bias(self, shape, axis):
        """uint8 models have one scale and a zero point; the others have a scale for each channel."""
        f, count = self.f, shape[axis]
        if self.kind == np.uint8:
            scales = np.float32(0.002)
            weights = f.constant(np.uint8(f.numbers(0, 255, *shape)), scale=scales, zero=f.number(100, 150))
        else:
            scales = f.random.uniform(0.001, 0.003, count).astype(np.float32)
            weights = f.constant(np.int8(f.numbers(-127, 127, *shape)), scale=scales, axis=axis)
        bias = f.numbers(-9000, 9000, count).astype(np.int64 if self.kind == np.int16 else np.int32)
        return [weights, f.constant(bias, scale=scales * np.float32(self.scale))]


def quantised_layers(f, kind):
    q = Quantiser(f, kind)
    levels = q.levels()
    x = q.input(2, 8, 9, 16, **levels)
    padded = f.op("PAD", [x, [[0, 0], *f.numbers(0, 2, 2, 2), [0, 0]]], to=q.result(**levels))
    weights, bias = q.weights_and_bias((8, 2, 2, 16), 0)
    depthwise = options("DepthwiseConv2D", depthMultiplier=1, **f.window())
    pool = options("Pool2D", filterWidth=3, filterHeight=3, **f.window(dilated=False))
    doubled = options("TransposeConv", strideW=2, strideH=2)
    return [
        f.op(
            "CONV_2D",
            [padded, *q.weights_and_bias((8, 3, 3, 16), 0)],
            options("Conv2D", **f.window()),
            to=q.result(3),
        ),
        f.op("DEPTHWISE_CONV_2D", [padded, *q.weights_and_bias((1, 3, 3, 16), 3)], depthwise, to=q.result()),
        f.op("TRANSPOSE_CONV", [[2, 16, 18, 8], weights, x, bias], doubled, to=q.result()),
        f.op(
            "FULLY_CONNECTED",
            [x, *q.weights_and_bias((5, 16), 0)],
            options("FullyConnected", **f.activation()),
            to=q.result(),
        ),
        *[f.op(name, [x], pool, to=q.result(**levels)) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")],
        f.op(
            "ADD", [x, q.input(16)], options("Add", potScaleInt16=False, **f.activation()), to=q.result(1.7)
        ),
        f.op("MUL", [x, q.input(2, 1, 1, 16)], options("Mul"), to=q.result(4)),
        f.op("MEAN", [x, [1, 2]], options("Reducer", keepDims=f.flag()), to=q.result(0.7)),
        f.op("CONCATENATION", [x, x], options("Concatenation", axis=3), to=q.result(**levels)),
        f.op("RESHAPE", [x, [2, -1]], to=q.result(**levels)),
        f.op("QUANTIZE", [x], to=q.result(1.3)),
        f.op("QUANTIZE", [f.picture(1, 2, 3, 4)], to=q.result()),
        f.op("DEQUANTIZE", [x]),
    ]


def int8_layers(f):
    q = Quantiser(f, np.int8)
    x, unit = q.input(2, 3, 4, 8), {"scale": 1 / 256, "zero": -128}
    return [
        *quantised_layers(f, np.int8),
        f.op("LOGISTIC", [x], to=q.result(**unit)),
        f.op("SOFTMAX", [x], options("Softmax", beta=1.0), to=q.result(**unit)),
        f.op("HARD_SWISH", [x], to=q.result()),
        f.op("ARG_MAX", [x, 3], options("ArgMax", outputType=2), to=np.int32),
        f.op("CAST", [x]),
        f.op("QUANTIZE", [x], to=f.tensor(np.uint8, scale=SCALE, zero=120)),
    ]


def uint8_layers(f):
    return quantised_layers(f, np.uint8)


def int16_layers(f):
    return quantised_layers(f, np.int16)


def narrow_weights(f):
    """Weights that DEQUANTIZE widens."""
    x, nibbles = f.picture(1, 4, 4, 6), f.numbers(-8, 7, 5, 6)
    pairs = np.uint8(nibbles.reshape(-1, 2) & 15)
    packed = f.tensor("INT4", (5, 6), scale=0.1)
    packed.table.buffer = f.buffer((pairs[:, 0] | pairs[:, 1] << 4).tobytes())
    stored = [
        np.float16(f.noise(5, 6)),
        f.constant(np.int8(f.numbers(-127, 127, 5, 6)), scale=f.random.random(5) / 50),
        f.constant(np.uint8(f.numbers(0, 255, 5, 6)), scale=0.01, zero=99),
        packed,
    ]
    dense = options("FullyConnected")
    return [f.op("FULLY_CONNECTED", [x, f.op("DEQUANTIZE", [weights]), None], dense) for weights in stored]


def hybrid_layers(f):
    """Float data with int8 weights. The data spans -127 to 127 steps, so LiteRT rounds nothing off."""
    steps = f.numbers(-127, 127, 1, 5, 5, 8)
    steps[..., :2] = -127, 127
    x = f.input(np.float32(steps / 64))

    def weights(*shape):
        return f.constant(np.int8(f.numbers(-127, 127, *shape)), scale=0.01)

    return [
        f.op("FULLY_CONNECTED", [x, weights(4, 8), f.noise(4)], options("FullyConnected")),
        f.op("CONV_2D", [x, weights(4, 1, 1, 8), f.noise(4)], options("Conv2D", strideW=1, strideH=1)),
    ]


def compressed_level(segments, indices, kind):
    level = schema.DimensionMetadataT()
    level.format = schema.DimensionType.SPARSE_CSR
    level.arraySegmentsType = level.arrayIndicesType = getattr(schema.SparseIndexVector, kind)
    level.arraySegments, level.arrayIndices = getattr(schema, f"{kind}T")(), getattr(schema, f"{kind}T")()
    level.arraySegments.values, level.arrayIndices.values = segments, indices
    return level


def dense_level(size):
    level = schema.DimensionMetadataT()
    level.denseSize = size
    return level


def sparse_weights(f):
    """A matrix by rows or by columns, in blocks or not."""
    block = [[1, 1], [1, 4], [2, 2]][f.number(0, 2)]
    blocked, order = [axis for axis in (0, 1) if block[axis] > 1], [0, 1] if f.flag() else [1, 0]
    grid = np.array([6, 8]) // block
    present = f.random.random(grid[order]) < 0.4
    present[0, 0] = True
    segments, indices = [0, *np.cumsum(present.sum(1)).tolist()], np.nonzero(present)[1].tolist()
    stored = f.constant(f.noise(len(indices), *block))
    stored.table.shape, stored.table.sparsity = [6, 8], schema.SparsityParametersT()
    stored.table.sparsity.traversalOrder = [*order, *range(2, 2 + len(blocked))]
    stored.table.sparsity.blockMap = blocked
    stored.table.sparsity.dimMetadata = [
        dense_level(len(present)),
        compressed_level(segments, indices, ["Int32Vector", "Uint16Vector", "Uint8Vector"][f.number(0, 2)]),
        *[dense_level(block[axis]) for axis in blocked],
    ]
    return [f.op("ADD", [f.input(f.noise(6, 8)), f.op("DENSIFY", [stored])], options("Add"))]


CASES = [int8_layers, uint8_layers, int16_layers, narrow_weights, hybrid_layers, sparse_weights]
