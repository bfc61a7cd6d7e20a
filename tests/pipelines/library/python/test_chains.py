"""Analysers that add to each other's results, give pictures, or remember frames."""

import shutil

import cv2
import numpy as np
import pytest

from graphs import text_model
from samples import noise
from signs import sign


def test_analysers_read_text_together(sluice, catalogue):
    one = sign(1000)
    results = sluice.Analyser("ppocr-det").run(one.pixels)
    reader = sluice.Analyser("ppocr-rec", object_class="text")
    results = reader.run(sluice.Analyser("ppocr-cls", object_class="text").run(results))
    assert [line.attributes["text"].text for line in results] == one.lines
    with pytest.raises(sluice.InputError, match="needs the results"):
        reader.run(one.pixels)
    with pytest.raises(sluice.SettingError, match="no stage can give"):
        sluice.Analyser("ppocr-rec", object_class="plate").run(results)


def test_a_gallery_uses_the_detector_that_found_the_faces(sluice, data, tmp_path):
    (tmp_path / "staff").mkdir()
    shutil.copy(data / "media/astronaut.png", tmp_path / "staff/ann.png")
    faces = sluice.Analyser(data / "models/yunet_n_320.onnx").run(data / "media/astronaut.png")
    who = sluice.Analyser(data / "models/mobilefacenet.onnx", object_class="face", gallery=tmp_path / "staff")
    for results in who.stream([faces] * 3):
        assert results[0].attributes["identity"].text == "ann"


def test_a_transforms_results_have_its_picture(sluice, data, marker, red_at):
    enlarged = sluice.Analyser(data / "models/espcn_x3.onnx").run(sluice.Analyser(marker).run(red_at(20)))
    assert enlarged.width == 192 and enlarged[0].box == (60, 24, 48, 48)
    assert np.abs(enlarged.picture.astype(int) - cv2.resize(red_at(20), None, fx=3, fy=3)).mean() < 10


def test_depth_is_an_array(sluice, tmp_path, red_at):
    text = "(float[1,32,32] depth) { depth = ReduceMax<axes=[1], keepdims=0>(input) }"
    model = text_model(tmp_path / "depth.onnx", text, {"input": noise(1, 3, 32, 32)}, {})
    model.with_suffix(".toml").write_text('[input]\nrange = [0, 1]\n[transform]\ndecoder = "depth"\n')
    with sluice.Pipeline(f"appsrc ! sluicetransform model={model} ! appsink") as pipeline:
        pipeline.push(red_at(20), 0)
        piped = next(iter(pipeline))
    for results in (sluice.Analyser(model).run(red_at(20)), piped):
        assert results.maps["depth"].cells.shape == (32, 32)
        np.testing.assert_allclose(results.maps["depth"].pixels(64, 64), red_at(20)[..., 0] / 255, atol=1e-3)


def test_state_lasts_from_call_to_call_until_it_is_reset(sluice, tmp_path):
    text = """(float[1,1] total, float[1,1] after) {
        seen = ReduceMean<keepdims=0>(x) total = Add(before, seen) after = Identity(total) }"""
    model = text_model(tmp_path / "sum.onnx", text, {"x": noise(1, 3, 4, 4), "before": noise(1, 1)}, {})
    model.with_suffix(".toml").write_text(
        '[input]\nrange = [0, 255]\n[state]\ninputs = ["before"]\noutputs = ["after"]\n'
    )
    adder = sluice.Analyser(model, task="infer")
    frames = [np.full((4, 4, 3), level, np.uint8) for level in range(1, 9)]

    def totals(all_results):
        return [round(results.tensors["total"].item()) for results in all_results]

    assert totals(adder.run(frames[:3]) + adder.run(frames[:1])) == [1, 3, 6, 7]
    assert totals(adder.stream(frames)) == [1, 3, 6, 10, 15, 21, 28, 36]
    adder.reset()
    assert totals([adder.run(frames[4])]) == [5]
