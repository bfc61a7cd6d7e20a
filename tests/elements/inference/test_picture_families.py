"""Shipped descriptions of models for which no trained file is at hand, on small ones with the same ports."""

import cv2
import numpy as np
import onnx

from graphs import text_model
from samples import noise, run_onnxruntime


def with_open_sizes(path, axes):
    """`axes` gives, by an input's name, those that it leaves open."""
    model = onnx.load(path)
    for port in model.graph.input:
        for axis in axes.get(port.name, ()):
            port.type.tensor_type.shape.dim[axis].dim_param = f"{port.name}{axis}"
    onnx.save(model, path)
    return path


def picture_of(width, height, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def planes(picture):
    return np.float32(picture).transpose(2, 0, 1)[None]


def test_arcface_from_mxnet_gets_plain_levels(show, tmp_path):
    text = """(float[1,128] fc1) {
        mean = GlobalAveragePool(data) flat = Flatten(mean) fc1 = Gemm(flat, weights, bias) }"""
    weights = {"weights": noise(3, 128), "bias": noise(128, seed=1, scale=100)}
    path = text_model(tmp_path / "net.onnx", text, {"data": noise(1, 3, 112, 112)}, weights)
    picture = picture_of(112, 112) // np.uint8([1, 2, 4])
    (record,) = show([picture], f"sluiceclassify model={path}").records
    expected = run_onnxruntime(path, {"data": planes(picture)})[0][0]
    np.testing.assert_allclose(
        record["attributes"]["embedding"]["values"], expected / np.linalg.norm(expected), atol=1e-3
    )


def test_super_resolution_of_colours(show, tmp_path):
    text = '(float[1,3,h,w] large) { large = Resize<mode="nearest">(small, , scales) }'
    path = text_model(
        tmp_path / "net.onnx", text, {"small": noise(1, 3, 8, 8)}, {"scales": np.float32([1, 1, 4, 4])}
    )
    picture = picture_of(300, 70)
    showing = show([picture], f"sluicetransform model={with_open_sizes(path, {'small': (2, 3)})}")
    assert '"super-resolution"' in showing.log
    np.testing.assert_array_equal(showing.pictures[0], picture.repeat(4, 0).repeat(4, 1))


def test_depth_anything_gets_imagenets_levels(show, tmp_path):
    text = (
        "(float[1,h,w] predicted_depth) { predicted_depth = ReduceMax<axes=[1], keepdims=0>(pixel_values) }"
    )
    path = text_model(tmp_path / "net.onnx", text, {"pixel_values": noise(1, 3, 8, 8)}, {})
    element = f"sluicetransform model={with_open_sizes(path, {'pixel_values': (2, 3)})}"
    (record,) = show([np.full((90, 160, 3), (200, 20, 20), np.uint8)], element).records
    np.testing.assert_allclose(
        record["maps"]["inverse-depth"]["values"], (200 / 255 - 0.485) / 0.229, atol=2e-3
    )


def test_robust_video_matting_carries_its_four_states(show, tmp_path):
    states = [f"r{number}" for number in range(1, 5)]
    carried = ", ".join(f"float[1,1,h,w] {r}o" for r in states)
    text = f"""(float[1,3,h,w] fgr, float[1,1,h,w] pha, {carried}) {{
        fgr = Mul(src, downsample_ratio) light = ReduceMean<axes=[1]>(fgr) r1o = Add(light, r1i)
        r2o = Max(light, r2i) r3o = Sub(light, r3i) r4o = Add(r1o, r4i)
        sum = Sum(r1o, r2o, r3o, r4o) share = Mul(sum, tenth) pha = Tanh(share) }}"""
    inputs = {"src": noise(1, 3, 8, 8), **{f"{r}i": np.zeros((1, 1, 1, 1), np.float32) for r in states}}
    inputs["downsample_ratio"] = np.float32([1])
    path = text_model(tmp_path / "net.onnx", text, inputs, {"tenth": np.float32([0.1])})
    with_open_sizes(path, {"src": (2, 3), **{f"{r}i": range(4) for r in states}})
    film = [cv2.resize(picture_of(8, 6, seed), (512, 288)) for seed in range(4)]
    showing = show(film, f"sluicesegment model={path}")
    assert "WARN" not in showing.log
    for picture, record in zip(film, showing.records, strict=True):
        _, matte, *after = run_onnxruntime(path, inputs | {"src": planes(picture) / 255})
        inputs |= {f"{r}i": state for r, state in zip(states, after, strict=True)}
        (mask,) = record["masks"].values()
        classes = np.repeat(mask["runs"][::2], mask["runs"][1::2])
        assert abs(classes.mean() - (matte > 0.5).mean()) < 0.01
