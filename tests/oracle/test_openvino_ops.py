"""The ops of OpenVINO IR, written by OpenVINO and compared with it."""

import json

import numpy as np
import openvino as ov
import pytest
from openvino import opset11
from openvino import opset15 as op
from openvino.utils.node_factory import NodeFactory

from graphs import commands_of
from ir import run_openvino, save_ir
from samples import assert_close, noise

PICTURE = {"x": noise(2, 8, 9, 12)}


def ints(*values):
    return op.constant(np.array(values, np.int64))


def floats(*values):
    return op.constant(np.float32(values))


def one(value, kind=np.float32):
    return op.constant(np.array(value, kind))


def weights(*shape):
    return op.constant(noise(*shape, seed=1, scale=0.3))


def make(opset, name, inputs, **attributes):
    return NodeFactory(f"opset{opset}").create(name, [node.output(0) for node in inputs], attributes)


def elementwise(x):
    y = weights(8, 1, 12)
    unit, positive, whole = op.sin(x), op.abs(x) + one(1.5), op.convert(x * one(9), "i32")
    plain = (
        "abs asinh atan ceiling cos cosh erf exp floor hsigmoid hswish mish negative relu sigmoid sign sinh"
    )
    plain += " softplus softsign swish tanh is_finite is_inf is_nan"
    paired = (
        "add subtract multiply divide maximum minimum floor_mod mod squared_difference equal not_equal less"
    )
    paired += " less_equal greater greater_equal"
    flags = op.less(x, y), op.less(x, one(0))
    return [
        *[getattr(op, name)(x) for name in plain.split()],
        *[getattr(op, name)(x, y) for name in paired.split()],
        *[getattr(op, name)(unit * one(0.9)) for name in ("acos", "asin", "atanh", "tan")],
        *[getattr(op, name)(positive) for name in ("acosh", "log", "sqrt")],
        *[getattr(op, f"logical_{name}")(*flags) for name in ("and", "or", "xor")],
        *[getattr(op, f"bitwise_{name}")(whole, one(5, np.int32)) for name in ("and", "or", "xor")],
        *[op.gelu(x, mode) for mode in ("erf", "tanh")],
        *[
            op.round(op.floor(x * one(4)) * one(0.5), mode)
            for mode in ("half_to_even", "half_away_from_zero")
        ],
        *[op.prelu(x, slope) for slope in (floats(0.2), weights(8), weights(12), weights(1, 8, 1, 1))],
        op.logical_not(flags[0]),
        op.bitwise_not(whole),
        op.select(flags[0], x, y),
        op.power(positive, y),
        op.divide(whole, one(4, np.int32)),
        op.clamp(x, -0.5, 1),
        op.clamp(whole, -2.5, 3.5),
        op.elu(x, 0.7),
        op.selu(x, floats(1.6), floats(1.1)),
        op.swish(x, one(1.7)),
        op.hard_sigmoid(x, one(0.3), one(0.4)),
        op.convert_like(whole, x),
    ]


def reductions(x):
    per_channel = [weights(8), weights(8), weights(8), op.constant(abs(noise(8)))]
    names = ("sum", "mean", "max", "min", "prod", "l1", "l2")
    return [
        *[getattr(op, f"reduce_{name}")(x, ints(1, -1), keep) for name in names for keep in (True, False)],
        *[reduce(op.less(x, one(1)), ints(2)) for reduce in (op.reduce_logical_and, op.reduce_logical_or)],
        *[
            op.mvn(x, axes, True, 0.01, mode)
            for axes in (ints(-1), ints(1))
            for mode in ("inside_sqrt", "outside_sqrt")
        ],
        *[
            make(2, "MVN", [x], across_channels=across, normalize_variance=True, eps=0.01)
            for across in (True, False)
        ],
        *[op.normalize_l2(x, ints(1), 4.0, mode) for mode in ("add", "max")],
        op.cum_sum(x, one(2, np.int64), True, True),
        op.softmax(x, -2),
        op.log_softmax(x, 1),
        op.grn(x, 0.1),
        op.lrn(x, ints(1), 0.1, 0.75, 1.0, 3),
        op.batch_norm_inference(x, *per_channel, 0.01),
        op.group_normalization(x, *per_channel[:2], 4, 0.01),
    ]


def spectra(x):
    pairs, long = op.reshape(x, ints(8, 9, 12, 2), False), op.reshape(x, ints(2, 864), False)
    return [
        *[transform(pairs, ints(2, 0)) for transform in (op.dft, op.idft, op.irdft)],
        *[transform(pairs, ints(-1, 1), ints(15, -1)) for transform in (op.dft, op.idft)],
        *[op.rdft(x, axes) for axes in (ints(-1), ints(1, 2), ints(3, 1))],
        op.rdft(long, ints(1)),
        op.stft(long, weights(400), one(400, np.int64), one(160, np.int64), False),
        op.stft(op.reshape(x, ints(-1), False), weights(21), one(32, np.int64), one(100, np.int64), True),
    ]


def products(x):
    keys, mask = op.tanh(x), weights(9, 9)
    return [
        op.matmul(x, weights(5, 12), False, True),
        op.matmul(x, keys, True, False),
        op.matmul(x, weights(12), False, True),
        op.einsum([x, keys], "abij,abkj->aik"),
        op.scaled_dot_product_attention(x, keys, x),
        op.scaled_dot_product_attention(x, keys, x, causal=True),
        op.scaled_dot_product_attention(x, keys, x, mask, one(0.5)),
        op.scaled_dot_product_attention(x, keys, x, op.less(mask, one(0.3))),
    ]


def convolutions(x):
    made = []
    for padding in ("explicit", "same_upper", "same_lower", "valid"):
        window = {
            "strides": [2, 3],
            "pads_begin": [1, 0],
            "pads_end": [2, 1],
            "dilations": [1, 2],
            "auto_pad": padding,
        }
        made += [
            op.convolution(x, weights(5, 8, 4, 3), **window),
            op.group_convolution(x, weights(4, 3, 2, 4, 3), **window),
            op.convolution_backprop_data(x, weights(8, 3, 3, 3), **window, output_padding=[1, 0]),
            op.group_convolution_backprop_data(x, weights(2, 4, 3, 3, 3), **window),
        ]
        if padding.startswith("same"):
            made.append(
                op.convolution_backprop_data(x, weights(8, 3, 3, 3), output_shape=ints(18, 35), **window)
            )
    return made


def pools(x):
    made = [op.adaptive_avg_pool(x, size) for size in (ints(1, 1), ints(4, 5), ints(11, 6))]
    for padding, rounding in [
        ("explicit", "floor"),
        ("explicit", "ceil"),
        ("explicit", "ceil_torch"),
        ("same_upper", "floor"),
        ("valid", "ceil"),
    ]:
        window = {"strides": [2, 3], "pads_begin": [1, 0], "pads_end": [0, 1], "kernel_shape": [3, 5]}
        window |= {"rounding_type": rounding, "auto_pad": padding}
        made += [op.max_pool(x, dilations=[2, 1], **window)]
        made += [op.avg_pool(x, exclude_pad=exclude, **window) for exclude in (True, False)]
    return [*made, op.max_pool(x, [2, 2], [1, 1], [1, 1], [1, 1], [2, 2], "ceil_torch")]


def resizes(x):
    axes, made = ints(2, 3), []
    older = {"shape_calculation_mode": "scales", "pads_begin": [0], "pads_end": [0]}
    for mode in ("nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"):
        made += [
            opset11.interpolate(x, size, mode, "sizes", axes=axes) for size in (ints(20, 17), ints(4, 7))
        ]
    for where in ("asymmetric", "align_corners", "pytorch_half_pixel"):
        options = {"axes": axes, "coordinate_transformation_mode": where}
        made.append(
            make(
                4,
                "Interpolate",
                [x, ints(1, 1), floats(1.5, 2), axes],
                mode="linear_onnx",
                **older,
                coordinate_transformation_mode=where,
            )
        )
        made += [
            opset11.interpolate(x, scales, "nearest", "scales", nearest_mode="simple", **options)
            for scales in (floats(2, 3), floats(0.7, 2.5), floats(1.5, 0.45))
        ]
    for mode, corners in [("linear", True), ("linear", False), ("nearest", False)]:
        made.append(
            make(
                1,
                "Interpolate",
                [x, ints(18, 24)],
                axes=[2, 3],
                mode=mode,
                align_corners=corners,
                pads_begin=[0],
                pads_end=[0],
            )
        )
    made.append(op.grid_sample(x, weights(2, 4, 5, 2) * one(3), {"padding_mode": "border"}))
    boxes = op.constant(np.float32([[1, 2, 14, 9], [4.5, 3, 20, 16]]))
    for mode in ("asymmetric", "half_pixel", "half_pixel_for_nn"):
        made.append(op.roi_align(x, boxes, ints(1, 0), 3, 4, 2, 0.5, "avg", mode))
    return made


def moves(x):
    even = op.slice(x, ints(0), ints(8), ints(1), ints(2))
    return [
        *op.split(x, one(1, np.int64), 4).outputs(),
        *op.variadic_split(x, one(-1, np.int64), ints(3, -1, 2)).outputs(),
        *[op.pad(x, ints(0, 0, 1, 2), ints(0, 1, 3, 0), mode) for mode in ("edge", "reflect", "symmetric")],
        *[op.depth_to_space(x, mode, 2) for mode in ("blocks_first", "depth_first")],
        *[op.space_to_depth(even, mode, 2) for mode in ("blocks_first", "depth_first")],
        op.pad(x, ints(0, -1, 1, 2), ints(0, 1, -3, 0), "constant", one(3)),
        op.concat([x, even], -2),
        op.reshape(x, ints(0, -1, 3), True),
        op.squeeze(op.unsqueeze(x, ints(0, -1)), ints(0)),
        op.squeeze(op.unsqueeze(x, ints(2))),
        op.transpose(x, ints(3, 1, 0, 2)),
        op.transpose(x, ints()),
        op.broadcast(x, ints(3, 1, 1, 1, 1), broadcast_spec="BIDIRECTIONAL"),
        op.broadcast(op.reduce_sum(x, ints(1, 3)), ints(2, 5, 9), ints(0, 2), "EXPLICIT"),
        op.tile(x, ints(2, 1)),
        op.tile(x, ints(2, 1, 1, 1, 2)),
        op.range(one(1), one(8), one(1.5), "f32") + op.reduce_sum(x, ints(0, 1, 2, 3)),
        op.shape_of(x, "i32"),
        op.slice(x, ints(-1, 1), ints(-99, 99), ints(-2, 3)),
        op.strided_slice(
            x, ints(1, 7, 3), ints(2, 2, 5), ints(1, -2, 1), [0, 0, 1], [0, 0, 0], [], [1, 0, 0]
        ),
        op.strided_slice(x, ints(1, 0, 2), ints(2, 0, 5), ints(1, 1, 1), [0, 0, 0], [0, 0, 0], [0, 1, 0]),
        op.strided_slice(
            x, ints(0, 0, -2), ints(0, 0, 0), ints(1, -1, 1), [0, 1, 0], [0, 1, 1], [], [], [1, 0, 0]
        ),
        op.roll(x, ints(2, -13), ints(1, 3)),
        make(1, "Reverse", [x, ints(1, 3)], mode="index"),
        op.reverse_sequence(x, ints(3, 9), 0, 2),
        op.shuffle_channels(x, 1, 2),
    ]


def indexing(x):
    places = op.constant(np.argsort(noise(2, 8, 9, 12, seed=2), 1)[:, :3].copy())
    pairs = op.constant(np.array([[[1, 3], [0, 7]], [[1, 0], [1, 6]]]))
    return [
        *op.topk(x, one(4, np.int64), -1, "max", "value").outputs(),
        *op.topk(x, one(3, np.int32), 1, "min", "index", "i64").outputs(),
        op.gather(x, ints(4, -1, 0), one(2, np.int64)),
        op.gather(x, pairs, one(2, np.int64), 1),
        op.gather_elements(x, places, 1),
        op.gather_nd(x, pairs),
        op.gather_nd(x, pairs, 1),
        op.scatter_nd_update(x, pairs, weights(2, 2, 9, 12)),
        op.scatter_elements_update(x, places, weights(2, 3, 9, 12), one(1, np.int64), "sum"),
        op.scatter_update(x, ints(5, 1), weights(2, 8, 2, 12), one(2, np.int64)),
        op.one_hot(op.convert(op.abs(x) * one(2), "i32"), one(4, np.int64), one(2), one(-1), 1),
        op.non_zero(op.greater(x, one(2))),
    ]


def priors(x):
    sizes = op.slice(op.shape_of(x), ints(2), ints(4), ints(1)), ints(90, 150)
    common = {"offset": 0.4, "variance": [0.1, 0.1, 0.2, 0.3], "aspect_ratio": [2.0, 3.0], "flip": True}
    forms = [
        {"min_size": [20.0, 30.0], "max_size": [40.0, 50.0], "step": 8.0, "clip": True},
        {"min_size": [20.0], "max_size": [40.0], "min_max_aspect_ratios_order": False},
        {"min_size": [0.2, 0.3], "scale_all_sizes": False, "step": -1.0},
        {"fixed_size": [32.0, 15.0], "density": [2.0, 3.0], "step": 8.0},
    ]
    clusters = {"width": [9.0, 25.0], "height": [15.0, 40.0], "offset": 0.5, "variance": [0.1], "clip": False}
    return [
        *[make(8, "PriorBox", sizes, **common, **form) for form in forms],
        *[
            make(1, "PriorBoxClustered", sizes, **clusters, **steps)
            for steps in ({}, {"step_w": 9.0, "step_h": 7.0})
        ],
        op.region_yolo(x, 4, 3, 1, True, [], 1, 3, [1.0, 2.0]),
        op.region_yolo(x, 4, 3, 3, False, [1], 1, 3, [1.0, 2.0] * 3),
    ]


def detections(x):
    """Two pictures, 24 priors and 3 classes."""
    flat = op.reshape(x, ints(2, -1), False)
    corners = np.sort(np.random.default_rng(0).random((24, 2, 2), np.float32), 1).reshape(1, 1, 96)
    both = op.constant(np.concatenate([corners, np.full_like(corners, 0.2)], 1))

    def columns(begin, count):
        return op.slice(flat, ints(begin), ints(begin + count), ints(1), ints(1))

    scores = op.sigmoid(columns(300, 72))
    common = {"normalized": True, "nms_threshold": 0.3, "keep_top_k": [40], "confidence_threshold": 0.4}
    forms = [
        {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "top_k": 8, "clip_after_nms": True},
        {"keep_top_k": [5], "background_label_id": -1, "clip_before_nms": True},
        {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "share_location": False, "keep_top_k": [-1]},
    ]
    made = [
        op.detection_output(
            columns(0, 96 if form.get("share_location", True) else 288), scores, both, common | form
        )
        for form in forms
    ]
    boxes, by_class = (
        op.reshape(columns(0, 96), ints(2, 24, 4), False),
        op.reshape(scores, ints(2, 3, 24), False),
    )
    for ordered, threshold in [(True, 0.5), (False, 0.5), (True, 2)]:
        limits = one(4, np.int64), one(0.2), one(threshold), one(0)
        made += op.non_max_suppression(boxes, by_class, *limits, sort_result_descending=ordered).outputs()
    return made


GROUPS = [
    elementwise,
    reductions,
    spectra,
    products,
    convolutions,
    pools,
    resizes,
    moves,
    indexing,
    priors,
    detections,
]


@pytest.mark.parametrize("build", GROUPS, ids=lambda build: build.__name__)
def test_ops_match_openvino(infer, tmp_path, build):
    model = save_ir(tmp_path / "model.xml", build, PICTURE)
    assert_close(infer(model, PICTURE), run_openvino(model, PICTURE))


@pytest.mark.parametrize("lengths", [(1, 512), (3, 1), (5, 131), (4, 225), (2, 400), (1, 1024), (2, 4200)])
def test_cut_and_padded_spectra_match_numpy(infer, tmp_path, lengths):
    """OpenVINO's CPU plugin fails on some of these. Lengths from 128 take two stages, but for primes."""
    axes, sizes = ints(1, 2), ints(*lengths)
    x = noise(2, 4, 450, 2)
    real, pairs = x[..., 0], x[..., 0] + 1j * x[..., 1]

    def build(x):
        first = op.gather(x, one(0, np.int64), one(3, np.int64))
        return [
            op.dft(x, axes, sizes),
            op.idft(x, axes, sizes),
            op.rdft(first, axes, sizes),
            op.irdft(x, axes, sizes),
        ]

    spectra = [np.fft.fft2(pairs, lengths), np.fft.ifft2(pairs, lengths), np.fft.rfft2(real, lengths)]
    expected = [*[np.stack([y.real, y.imag], -1) for y in spectra], np.fft.irfft2(pairs, lengths)]
    model = save_ir(tmp_path / "model.xml", build, {"x": x})
    assert_close(infer(model, {"x": x}), [np.float32(y) for y in expected])


def test_weights_of_sixteen_eight_and_four_bits(infer, sluice, tmp_path):
    def build(x):
        made = [op.matmul(x, weights(12, 5), False, False)]
        for kind, low in [(ov.Type.u8, 0), (ov.Type.i8, -8), (ov.Type.u4, 0), (ov.Type.i4, -8)]:
            stored = ov.op.Constant(kind, ov.Shape([5, 12]), [low + number * 7 % 16 for number in range(60)])
            real = (op.convert(stored, "f32") - one(3)) * weights(5, 1)
            made.append(op.matmul(x, real, False, True))
        return made

    model = save_ir(tmp_path / "model.xml", build, PICTURE, half=True)
    assert_close(infer(model, PICTURE), run_openvino(model, PICTURE))
    assert {command["op"] for command in commands_of(sluice, model, PICTURE)} == {"MatMul"}


@pytest.mark.parametrize(
    ("levels", "low", "high", "in_bytes"),
    [
        (256, 0, 2, True),
        (256, -1.28, 1.27, True),
        (256, -0.7, 1.9, True),
        (255, -2, 2, True),
        (16, -1, np.linspace(1, 2, 8).reshape(1, 8, 1, 1), True),
        (256, np.linspace(-2, -1, 12), np.linspace(1, 2, 8).reshape(1, 8, 1, 1), False),
        (1024, -1, 1, False),
    ],
)
def test_fake_quantize(infer, sluice, tmp_path, levels, low, high, in_bytes):
    def build(x):
        bounds = [one(bound) for bound in np.broadcast_arrays(low, high)]
        filters = op.fake_quantize(weights(4, 8, 1, 1), *[one(-0.5), one(0.5)] * 2, 255)
        same = op.fake_quantize(x, *bounds, *bounds, levels)
        return [
            same,
            op.fake_quantize(
                x, *bounds, one(0 * np.add(low, high) - 3), one(0 * np.add(low, high) + 5), levels
            ),
            op.convolution(x, filters, [1, 1], [0, 0], [0, 0], [1, 1]),
        ]

    model = save_ir(tmp_path / "model.xml", build, PICTURE)
    assert_close(infer(model, PICTURE), run_openvino(model, PICTURE))
    assert ("Quantize" in {command["op"] for command in commands_of(sluice, model, PICTURE)}) == in_bytes


def test_bytes_of_one_scale_are_joined_and_pooled_as_bytes(infer, sluice, tmp_path):
    def build(x):
        parts = [op.fake_quantize(part, *[one(0), one(2)] * 2, 256) for part in (x, op.negative(x))]
        pooled = op.max_pool(op.concat(parts, 1), [1, 1], [1, 1], [0, 0], [0, 0], [2, 2]).output(0)
        filters = op.fake_quantize(weights(16, 16, 1, 1), *[one(-0.5), one(0.5)] * 2, 127)
        return [op.convolution(pooled, filters, [1, 1], [0, 0], [0, 0], [1, 1])]

    model = save_ir(tmp_path / "model.xml", build, PICTURE)
    assert_close(infer(model, PICTURE), run_openvino(model, PICTURE))
    report = json.loads(sluice("inspect", model, "--json").stdout)
    assert "NarrowConv" in {command["op"] for command in report["commands"]} or "vnni" not in report["target"]
