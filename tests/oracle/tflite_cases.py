"""Small float and integer models of every TFLite op, with random sizes and attributes.

A case adds ops to an empty file, and gives the values that become its outputs.
"""

import numpy as np

from tflites import TfliteFile, options

SAME, VALID = 0, 1
TANH = 4


class Case(TfliteFile):
    """A file, with a source of random numbers."""

    reference_kernels = True  # whether LiteRT runs it with those, or with its usual ones

    def __init__(self, seed):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def number(self, least, most):
        return int(self.random.integers(least, most + 1))

    def numbers(self, least, most, *shape):
        return self.random.integers(least, most + 1, shape).astype(np.int32)

    def flag(self):
        return bool(self.number(0, 1))

    def activation(self):
        return {"fusedActivationFunction": self.number(0, 3)}

    def noise(self, *shape, scale=1.0):
        return np.asarray(self.random.standard_normal(shape) * scale, np.float32)

    def picture(self, *shape):
        """Half the time it comes from a pool, which leaves it channels first within the graph."""
        x = self.input(self.noise(*shape))
        unchanged = options("Pool2D", strideW=1, strideH=1, filterWidth=1, filterHeight=1)
        return self.op("MAX_POOL_2D", [x], unchanged) if self.flag() else x

    def window(self, axes="HW", dilated=True):
        fields = {"padding": self.number(SAME, VALID), **self.activation()}
        fields |= {f"stride{axis}": self.number(1, 3) for axis in axes}
        return fields | {f"dilation{axis}Factor": self.number(1, 2) for axis in axes if dilated}


def convolutions(f):
    groups, multiplier, size = f.number(1, 2), f.number(1, 2), f.numbers(1, 4, 2).tolist()
    x, bias = f.picture(f.number(1, 2), f.number(7, 10), f.number(7, 10), 6), f.noise(6 * multiplier)
    depthwise = options("DepthwiseConv2D", depthMultiplier=multiplier, **f.window())
    volume = f.input(f.noise(1, 5, 6, 7, 2))
    return [
        f.op("CONV_2D", [x, f.noise(len(bias), *size, 6 // groups), bias], options("Conv2D", **f.window())),
        f.op("DEPTHWISE_CONV_2D", [x, f.noise(1, *size, len(bias)), bias], depthwise),
        f.op("CONV_3D", [volume, f.noise(2, 3, 2, 2, 3), f.noise(3)], options("Conv3D", **f.window("DHW"))),
    ]


def transposed_convolutions(f):
    outputs = []
    for name, axes in (("TRANSPOSE_CONV", "HW"), ("CONV_3D_TRANSPOSE", "DHW")):
        fields = f.window(axes, dilated=axes == "DHW")
        size, wanted = f.numbers(1, 3, len(axes)), f.numbers(6, 9, len(axes))
        spans = (size - 1) * [fields.get(f"dilation{axis}Factor", 1) for axis in axes] + 1
        strides = np.array([fields[f"stride{axis}"] for axis in axes])
        given = (wanted - (spans if fields["padding"] == VALID else 1)) // strides + 1
        weights = f.noise(3, *size, 2) if axes == "HW" else f.noise(*size, 3, 2)
        operands = [[1, *wanted, 3], weights, f.input(f.noise(1, *given, 2)), f.noise(3)][: f.number(3, 4)]
        outputs.append(f.op(name, operands, options("TransposeConv" if axes == "HW" else "Conv3D", **fields)))
    return outputs


def pools_and_norms(f):
    x = f.picture(2, f.number(5, 9), f.number(5, 9), 7)
    sizes = {"filterWidth": f.number(1, 4), "filterHeight": f.number(1, 4)}
    window = options("Pool2D", **f.window(dilated=False), **sizes)
    return [
        *[f.op(f"{kind}_POOL_2D", [x], window) for kind in ("MAX", "AVERAGE", "L2")],
        f.op("SOFTMAX", [x], options("Softmax", beta=f.number(1, 3) / 2)),
        f.op("LOG_SOFTMAX", [x]),
        f.op("L2_NORMALIZATION", [x], options("L2Norm")),
    ]


def local_response_norm(f):
    f.reference_kernels = False  # that one leaves out the last channel of each window
    table = options("LocalResponseNormalization", radius=f.number(0, 3), bias=1.5, alpha=0.3, beta=0.6)
    return [f.op("LOCAL_RESPONSE_NORMALIZATION", [f.picture(2, 3, 4, 7)], table)]


def products(f):
    x, turn_a, turn_b = f.picture(2, 3, 6, 6), f.flag(), f.flag()
    dense = options("FullyConnected", keepNumDims=f.flag(), **f.activation())
    other = f.noise(3, *([5, 6] if turn_b else [6, 5]))
    return [
        f.op("FULLY_CONNECTED", [x, f.noise(5, 6), f.noise(5) if f.flag() else None], dense),
        f.op("FULLY_CONNECTED", [x, f.noise(4, 108), f.noise(4)], options("FullyConnected")),
        f.op(
            "BATCH_MATMUL",
            [x, f.input(other) if f.flag() else other],
            options("BatchMatMul", adjX=turn_a, adjY=turn_b),
        ),
    ]


def resizes(f):
    x, size = f.picture(1, f.number(1, 14), f.number(1, 14), 5), f.numbers(1, 30, 2)
    modes = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
    return [
        *[f.op("RESIZE_BILINEAR", [x, size], options("ResizeBilinear", **mode)) for mode in modes],
        *[
            f.op("RESIZE_NEAREST_NEIGHBOR", [x, size], options("ResizeNearestNeighbor", **mode))
            for mode in modes
        ],
    ]


def blocks(f):
    block, sizes, before = f.number(1, 3), f.numbers(1, 3, 2), f.numbers(0, 2, 2)
    x = f.picture(2, 6, 12, 2 * block * block)
    margins = np.int32([before, -np.add(before, [6, 12]) % sizes]).T.copy()
    batched = f.op("SPACE_TO_BATCH_ND", [x, sizes, margins])
    return [
        f.op("SPACE_TO_DEPTH", [x], options("SpaceToDepth", blockSize=block)),
        f.op("DEPTH_TO_SPACE", [x], options("DepthToSpace", blockSize=block)),
        batched,
        f.op("BATCH_TO_SPACE_ND", [batched, sizes, f.numbers(0, 2, 2, 2)]),
        f.op("SPACE_TO_BATCH_ND", [f.input(f.noise(1, 5, 3)), [2], [[0, 1]]]),
    ]


def functions(f):
    x = f.picture(2, 3, 4, 5)
    positive = f.op("EXP", [x])
    plain = (
        "ABS CEIL COS ELU FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN"
    )
    ranged = options("FakeQuant", min=-f.number(0, 9) / 7, max=1.3, numBits=f.number(4, 8))
    return [
        *[f.op(name, [x]) for name in [*plain.split(), "SQUARE", "TANH", "ZEROS_LIKE"]],
        *[f.op(name, [positive]) for name in ("LOG", "SQRT", "RSQRT")],
        f.op("POW", [positive, x]),
        f.op("LEAKY_RELU", [x], options("LeakyRelu", alpha=0.3)),
        f.op("GELU", [x], options("Gelu", approximate=f.flag())),
        f.op("FAKE_QUANT", [x], ranged),
        f.op("BUCKETIZE", [x], options("Bucketize", boundaries=[-1, 0, 0.5]), to=np.int32),
        f.op("CAST", [x], to=[np.int32, np.int64, np.bool_][f.number(0, 2)]),
        f.op("BITCAST", [x], to=np.int32),
        f.op("ATAN2", [x, f.op("ROUND", [f.picture(2, 3, 4, 5)])]),
        f.op("ADD_N", [x, positive, x]),
    ]


def arithmetic(f):
    x = f.picture(2, 3, 4, 5)
    y = [f.picture(1, 3, 1, 5), f.noise(5), f.noise(4, 1), f.input(f.noise(3, 4, 5)), f.noise()][
        f.number(0, 4)
    ]
    pair = [x, y] if f.flag() else [y, x]
    tests = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
    whole = [f.input(f.numbers(-20, 20, 4, 6)), np.int32([1, 2, 3, -4, 5, -7])]
    flags = [f.op(name, pair, to=np.bool_) for name in tests.split()]
    return [
        *[f.op(name.upper(), pair, options(name, **f.activation())) for name in ("Add", "Sub", "Mul", "Div")],
        *[
            f.op(name, pair)
            for name in ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD"]
        ],
        *[f.op(name.upper(), whole, options(name), to=np.int32) for name in ("Add", "Mul", "Div")],
        *[f.op(name, whole, to=np.int32) for name in ("FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR")],
        *[f.op(name, whole, to=np.bool_) for name in tests.split()],
        *[f.op(name, flags[1:3], to=np.bool_) for name in ("LOGICAL_AND", "LOGICAL_OR")],
        f.op("LOGICAL_NOT", [flags[2]], to=np.bool_),
        f.op("RIGHT_SHIFT", [whole[0], f.numbers(0, 3, 6)], to=np.int32),
        f.op("PRELU", [x, f.noise(1, 1, 5)]),
        f.op("SELECT_V2", [flags[2], *pair]),
        f.op("SELECT", [f.input(np.array([True, False])), x, f.noise(2, 3, 4, 5)]),
    ]


def reductions(f):
    x, axes, axis = f.picture(2, 3, 4, 5), f.numbers(-4, 3, f.number(1, 3)), f.number(-4, 3)
    kept = options("Reducer", keepDims=f.flag())
    flags = f.op("LESS", [x, 0.5], to=np.bool_)
    return [
        *[f.op(name, [x, axes], kept) for name in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]],
        *[f.op(name, [flags, axes], kept, to=np.bool_) for name in ("REDUCE_ANY", "REDUCE_ALL")],
        f.op("ARG_MAX", [f.op("ROUND", [x]), axis], options("ArgMax", outputType=2), to=np.int32),
        f.op("ARG_MIN", [x, axis], options("ArgMin", outputType=4), to=np.int64),
        f.op("CUMSUM", [x, axis], options("Cumsum", exclusive=f.flag(), reverse=f.flag())),
        *f.op("TOPK_V2", [f.op("ROUND", [x]), f.number(1, 5)], to=[np.float32, np.int32]),
    ]


def shapes(f):
    x, axis, row = f.picture(2, 1, 4, 5), f.number(-4, 3), f.input(f.noise(3, 4))
    sizes = f.op("SHAPE", [x], options("Shape", outType=2), to=np.int32)
    widened = f.op("BROADCAST_TO", [x, [3, 2, 2, 4, 5]])
    f.model.operatorCodes[-1].version = 2  # there is no first
    return [
        sizes,
        widened,
        f.op("RANK", [x], to=np.int32),
        f.op("RESHAPE", [x, [-1, 10]]),
        f.op("RESHAPE", [x], options("Reshape", newShape=[5, 8])),
        f.op("RESHAPE", [x, f.op("REVERSE_V2", [sizes, [0]], to=np.int32)]),
        f.op("SQUEEZE", [x], options("Squeeze", squeezeDims=[[], [-3]][f.number(0, 1)])),
        f.op("EXPAND_DIMS", [x, axis]),
        f.op("TRANSPOSE", [x, f.random.permutation(4).astype(np.int32)]),
        f.op(
            "CONCATENATION",
            [x, f.picture(2, 1, 4, 5), f.noise(2, 1, 4, 5)],
            options("Concatenation", axis=axis),
        ),
        f.op("PACK", [x, f.noise(2, 1, 4, 5)], options("Pack", valuesCount=2, axis=axis)),
        f.op("TILE", [x, f.numbers(1, 2, 4)]),
        f.op("BROADCAST_ARGS", [sizes, [3, 1, 1]], to=np.int32),
        f.op("FILL", [sizes, f.input(f.noise())]),
        f.op("RANGE", [1, f.input(f.numbers(5, 9)), 2], to=np.int32),
        f.op("MATRIX_DIAG", [row]),
        f.op("MATRIX_SET_DIAG", [x, f.noise(2, 1, 4)]),
    ]


def pads(f):
    x, amounts = f.picture(3, 4, 5, 6), f.numbers(0, 2, 4, 2)
    return [
        f.op("PAD", [x, amounts]),
        f.op("PADV2", [x, amounts, 1.5]),
        *[f.op("MIRROR_PAD", [x, amounts], options("MirrorPad", mode=mode)) for mode in (0, 1)],
    ]


def slices(f):
    x, axis = f.picture(6, 6, 6, 6), f.number(-4, 3)
    # A start that is computed from the data.
    place = f.op("ARG_MAX", [f.input(f.noise(4, 3)), 1], options("ArgMax", outputType=2), to=np.int32)
    return [
        f.op("SLICE", [x, f.numbers(0, 3, 4), f.random.choice(np.int32([-1, 1, 2, 3]), 4)]),
        f.op("SLICE", [x, place, [2, 3, 1, 2]]),
        *f.op("SPLIT", [axis, x], options("Split", numSplits=3), to=[np.float32] * 3),
        *f.op("SPLIT_V", [x, [1, -1, 2], axis], options("SplitV", numSplits=3), to=[np.float32] * 3),
        *f.op("UNPACK", [x], options("Unpack", num=6, axis=axis), to=[np.float32] * 6),
        f.op("REVERSE_V2", [x, [axis]]),
        f.op("DYNAMIC_UPDATE_SLICE", [x, f.noise(1, 2, 5, 6), place]),
    ]


def strided_slices(f):
    x, outputs = f.picture(5, 6, 7, 8), []
    for _ in range(8):
        count = f.number(1, 4)
        roles = f.random.choice(["range", "range", "shrink", "new"], count).tolist()
        if roles.count("new") > 1:
            roles = ["range"] * count  # LiteRT takes at most 5 axes
        if f.flag():
            roles[f.number(0, count - 1)] = "ellipsis"
        steps = [int(f.random.choice([-2, -1, 1, 3])) if role == "range" else 1 for role in roles]
        early, late = f.random.choice([0, 1, -9], count), f.random.choice([-1, 4, 9], count)
        begin = np.where(np.array(steps) > 0, early, late)
        begin = np.where(np.array(roles) == "shrink", f.numbers(-5, 4, count), begin)
        end = np.where(np.array(steps) > 0, late, early)
        mask = {role: sum(1 << i for i in range(count) if roles[i] == role) for role in roles}.get
        table = options(
            "StridedSlice",
            beginMask=f.number(0, 15) & mask("range", 0),
            endMask=f.number(0, 15) & mask("range", 0),
            ellipsisMask=mask("ellipsis", 0),
            newAxisMask=mask("new", 0),
            shrinkAxisMask=mask("shrink", 0),
        )
        outputs.append(f.op("STRIDED_SLICE", [x, np.int32(begin), np.int32(end), steps], table))
    return [
        *outputs,
        f.op("STRIDED_SLICE", [x, [1, 2, 0, 3], [2, 3, 4, 2], [1] * 4], options("StridedSlice", offset=True)),
    ]


def indexing(f):
    x, indices, rows = f.picture(3, 4, 5, 6), f.input(f.numbers(0, 2, 3, 2)), f.input(f.noise(5, 2))
    segments, few = f.input(f.numbers(-1, 3, 5)), f.input(f.numbers(0, 2, 7))
    return [
        f.op("GATHER", [x, few], options("Gather", axis=f.number(-4, 3))),
        f.op("GATHER", [x, indices], options("Gather", axis=f.number(1, 3), batchDims=f.number(0, 1))),
        f.op("GATHER_ND", [x, indices]),
        f.op("EMBEDDING_LOOKUP", [few, rows]),
        f.op("SCATTER_ND", [indices, f.input(f.noise(3, 4)), [3, 3, 4]]),
        f.op(
            "SPARSE_TO_DENSE", [[[0, 1], [2, 2]], [3, 4], f.input(f.noise(2)), 0.5], options("SparseToDense")
        ),
        f.op("ONE_HOT", [segments, 3, 2.0, -1.0], options("OneHot", axis=f.number(-1, 1))),
        f.op("REVERSE_SEQUENCE", [x, f.numbers(1, 5, 3)], options("ReverseSequence", seqDim=2, batchDim=0)),
        f.op("SEGMENT_SUM", [rows, [0, 0, 1, 2, 2]]),
        *[f.op(f"UNSORTED_SEGMENT_{kind}", [rows, segments, 4]) for kind in ("SUM", "PROD", "MAX", "MIN")],
        f.op("WHERE", [f.op("LESS", [rows, 0.7], to=np.bool_)], to=np.int64),
        *f.op("UNIQUE", [few], options("Unique"), to=[np.int32, np.int32]),
    ]


def suppression(f):
    corners = f.random.random((40, 2), np.float32)
    boxes = f.input(np.hstack([corners, corners + f.random.uniform(0.2, 0.6, (40, 2)).astype(np.float32)]))
    operands = [boxes, f.input(f.random.random(40, np.float32)), f.number(3, 45), 0.4, 0.2]
    scored = [np.int32, np.float32, np.int32]
    return [
        *f.op("NON_MAX_SUPPRESSION_V4", operands, to=[np.int32, np.int32]),
        *f.op("NON_MAX_SUPPRESSION_V5", [*operands, 0.0], to=scored),
        *f.op("NON_MAX_SUPPRESSION_V5", [*operands, 0.3], to=scored),
    ]


def variable(f, *shape):
    value = f.tensor(np.float32, shape)
    value.table.isVariable = True
    return value


def lstm_weights(f, coupled, peepholes, width):
    """For inputs of 3 and cells of 5. A result of another width is projected."""

    def gates(*shape, count=4):
        return [None if coupled and gate == 0 else f.noise(*shape) for gate in range(count)]

    peeping = gates(5, count=3) if peepholes else [None] * 3
    projection = [f.noise(width, 5), f.noise(width)] if width != 5 else [None] * 2
    return [*gates(5, 3), *gates(5, width), *peeping, *gates(5), *projection]


def recurrent_layers(f):
    time_major, coupled, merges, width = f.flag(), f.flag(), f.flag(), f.number(4, 5)
    merges = merges and time_major  # otherwise LiteRT's result differs from run to run
    x = f.input(f.noise(*([6, 2] if time_major else [2, 6]), 3))
    fields = {"fusedActivationFunction": TANH, "timeMajor": time_major, "cellClip": f.number(0, 1) * 0.8}
    fields["projClip"] = f.number(0, 1) * 0.9
    forward, backward = [lstm_weights(f, coupled, f.flag(), width) for _ in range(2)]
    norms = [None if coupled else f.noise(5), *f.noise(3, 5)] if f.flag() else [None] * 4

    def states():
        return [variable(f, 2, width), variable(f, 2, 5)]

    simple = options("SequenceRNN", timeMajor=time_major, fusedActivationFunction=f.number(1, 4))
    return [
        f.op(
            "UNIDIRECTIONAL_SEQUENCE_RNN",
            [x, f.noise(5, 3), f.noise(5, 5), f.noise(5), variable(f, 2, 5)],
            simple,
        ),
        f.op(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            [x, *forward, *states(), *norms],
            options("UnidirectionalSequenceLSTM", **fields),
        ),
        *f.op(
            "BIDIRECTIONAL_SEQUENCE_LSTM",
            [x, *forward, *backward, *states(), *states(), *[None] * 9],
            options("BidirectionalSequenceLSTM", mergeOutputs=merges, **fields),
            to=[np.float32] * (1 if merges else 2),
        ),
    ]


CASES = [
    *(
        convolutions,
        transposed_convolutions,
        pools_and_norms,
        products,
        resizes,
        blocks,
        functions,
        arithmetic,
    ),
    *(reductions, shapes, pads, slices, strided_slices, indexing, suppression, recurrent_layers),
    local_response_norm,
]


def make_case(build, seed):
    file = Case(seed)
    file.returns(build(file))
    return file
