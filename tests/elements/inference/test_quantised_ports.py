"""Models whose inputs and outputs are quantised integers, in launch lines."""

import json

import cv2
import numpy as np
import pytest

from tflites import TfliteFile, options, run_litert

COLOUR = np.array([200, 90, 7])  # red, green, blue


def mean_model(path, kind, scale, zero, description):
    """Gives each channel's mean, with the levels of its input."""
    f, levels = TfliteFile(), {"scale": scale, "zero": zero}
    x = f.input(np.zeros((1, 8, 8, 3), kind), **levels)
    mean = f.op("MEAN", [x, [1, 2]], options("Reducer"), to=f.tensor(kind, (1, 3), **levels))
    path.with_suffix(".toml").write_text(
        f'[input]\n{description}\n[classify]\ndecoder = "values"\nname = "mean"\n'
    )
    return f.save(path, [mean])


@pytest.fixture
def classify(gst_launch):
    colour = int.from_bytes(bytes([255, *COLOUR]))
    source = (
        f"videotestsrc num-buffers=3 pattern=solid-color foreground-color={colour} ! video/x-raw,format=RGB"
    )
    return lambda *words, **how: gst_launch(
        source, "! sluiceclassify", *words, "! sluicepublish ! fakesink", **how
    )


def means(finished):
    return np.array(
        [json.loads(line)["attributes"]["mean"]["values"] for line in finished.stdout.splitlines()]
    )


@pytest.mark.parametrize(
    ("kind", "scale", "zero", "description", "expected"),
    [
        (np.int8, 1 / 255, -128, "", COLOUR / 255),
        (np.uint8, 1 / 128, 128, "", (COLOUR - 128) / 128),
        (np.uint8, 1 / 128, 128, "range = [-1, 1]", (COLOUR - 128) / 128),
        (np.int8, 1 / 255, -128, "mean = 128", COLOUR / 255),
        (np.int8, 0.02, -10, "mean = [124, 116, 104]\nstd = 58", np.array([66, -22, -84]) * 0.02),
        (np.int16, 1 / 32767, 0, "range = [0, 1]", COLOUR / 255),
    ],
)
def test_the_picture_is_fed_as_the_model_means_it(
    classify, tmp_path, kind, scale, zero, description, expected
):
    model = mean_model(tmp_path / "mean.tflite", kind, scale, zero, description)
    assert means(classify(f"model={model}")) == pytest.approx(np.tile(expected, (3, 1)), abs=1e-3)


def test_a_compiled_file_in_batches(classify, sluice, tmp_path):
    sluice(
        "compile",
        mean_model(tmp_path / "mean.tflite", np.int8, 1 / 255, -128, ""),
        "-o",
        tmp_path / "mean.slb",
    )
    finished = classify(f"model={tmp_path}/mean.slb", "batch-size=2")
    assert means(finished) == pytest.approx(np.tile(COLOUR / 255, (3, 1)), abs=1e-3)


def test_values_that_the_input_cannot_hold_are_refused(classify, tmp_path):
    model = mean_model(tmp_path / "mean.tflite", np.int8, 1 / 255, -128, "range = [-1, 1]")
    message = classify(f"model={model}", status=255).stderr
    assert 'give values from -1 to 1, but the quantised input "t0" holds 0 to 1' in message


def test_a_real_classifier_needs_no_description(gst_launch, data, tmp_path):
    model = data / "models/vww_96_int8.tflite"
    for name, wanted in (("astronaut.png", 1), ("coffee.png", 0)):
        picture = cv2.resize(cv2.imread(str(data / "media" / name)), (96, 96), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(tmp_path / name), picture)
        feeds = {"input_1_int8": np.int8(picture[None, ..., ::-1] - np.int16(128))}
        expected = (run_litert(model, feeds, reference=False)[0][0] + 128.0) / 256
        source = ("filesrc", f"location={tmp_path / name}", "! decodebin ! sluiceclassify", f"model={model}")
        (best,) = json.loads(gst_launch(*source, "! sluicepublish ! fakesink").stdout)["attributes"].values()
        assert ["no person", "person"].index(best["label"]) == wanted == expected.argmax()
        assert best["confidence"] == pytest.approx(expected[wanted], abs=0.03)


def test_audio(gst_launch, tmp_path):
    f = TfliteFile()
    x = f.input(np.zeros((1, 2), np.int8), scale=1 / 128)
    model = f.save(
        tmp_path / "sound.tflite", [f.op("QUANTIZE", [x], to=f.tensor(np.uint8, (1, 2), scale=1 / 256))]
    )
    model.with_suffix(".toml").write_text(
        '[audio]\nrate = 16000\nwindow = 2\n[detect]\nlabels = ["a", "b"]\n'
    )
    np.float32([0.25, 0.75]).tofile(tmp_path / "in.raw")
    source = f"filesrc location={tmp_path}/in.raw ! rawaudioparse pcm-format=f32le"
    source += " sample-rate=16000 num-channels=1"
    finished = gst_launch(source, "! sluiceaudiodetect", f"model={model}", "! sluicepublish ! fakesink")
    assert json.loads(finished.stdout.splitlines()[0])["scores"] == {"a": 0.25, "b": 0.75}
