"""Device lowpower as users meet it, against ONNX Runtime and the f32 results."""

import json
import wave

import numpy as np
import pytest

from graphs import text_model
from samples import noise, read_records, run_onnxruntime, samples_of

LOWPOWER = ("--device", "lowpower")


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def weights(**shapes):
    """Each keeps the size of what passes through it. Matrices are [out, in]."""
    return {
        name: noise(
            *shape, seed=seed, scale=0.3 if len(shape) == 1 else (1.5 * shape[0] / np.prod(shape)) ** 0.5
        )
        for seed, (name, shape) in enumerate(shapes.items())
    }


def recurrent(op, gates, attributes=""):
    constants = weights(w=(gates * 24, 10), r=(gates * 24, 24), b=(gates * 48,), out=(12, 24))
    for name in "wrb":
        constants[name] = constants[name][None]
    text = f"""t = Transpose <perm = [1, 0, 2]> (x)
        all, last = {op} <hidden_size = 24 {attributes}> (t, w, r, b)
        flat = Flatten (last)
        y = Gemm <transB = 1> (flat, out)"""
    return text, (1, 49, 10), constants


# Keyword spotters on 49 frames of 10 coefficients.
NETWORKS = {
    "affine": (
        """flat = Flatten (x)
        a = Gemm <transB = 1> (flat, w1, b1)
        b = Relu (a)
        c = Gemm <transB = 1> (b, w2)
        d = Tanh (c)
        y = Gemm <transB = 1> (d, w3)""",
        (1, 49, 10),
        weights(w1=(70, 490), b1=(70,), w2=(33, 70), w3=(12, 33)),
    ),
    "separable": (
        """a = Conv <strides = [2, 2], pads = [4, 1, 5, 1]> (x, w1, b1)
        b = Relu (a)
        c = Conv <group = 20, pads = [1, 1, 1, 1]> (b, w2)
        d = HardSwish (c)
        e = Conv (d, w3)
        f = Add (e, b)
        g = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (f)
        h = GlobalAveragePool (g)
        flat = Flatten (h)
        y = Gemm <transB = 1> (flat, w4)""",
        (1, 1, 49, 10),
        weights(w1=(20, 1, 10, 4), b1=(20,), w2=(20, 1, 3, 3), w3=(20, 20, 1, 1), w4=(12, 20)),
    ),
    "lstm": recurrent("LSTM", 4),
    "gru": recurrent("GRU", 3, ", linear_before_reset = 1"),
}


def network(tmp_path, name, level=1.0):
    text, shape, constants = NETWORKS[name]
    inputs = {"x": noise(*shape, seed=99, scale=level)}
    return text_model(tmp_path / "model.onnx", f"(float[] y) {{ {text} }}", inputs, constants), inputs


def report_of(sluice, *arguments):
    return json.loads(sluice(*arguments, *LOWPOWER, "--json").stdout)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("level", [0.002, 6])
def test_keyword_spotters_run_in_integers_and_match_onnxruntime(sluice, infer, tmp_path, name, level):
    model, inputs = network(tmp_path, name, level)
    report = report_of(sluice, "inspect", model)
    assert (report["integer_multiply_share"], report["refusals"]) == (1, [])
    assert error_of(infer(model, inputs, *LOWPOWER)[0], run_onnxruntime(model, inputs)[0]) < 0.01


def test_int8_weights_take_about_half_the_memory(sluice, infer, tmp_path):
    model, inputs = network(tmp_path, "affine")
    sizes = [
        report_of(sluice, "inspect", model, *more)["constant_bytes"] for more in [(), ("--precision", "int8")]
    ]
    assert sizes[1] < 0.55 * sizes[0]
    actual = infer(model, inputs, *LOWPOWER, "--precision", "int8")[0]
    assert error_of(actual, run_onnxruntime(model, inputs)[0]) < 0.04


def test_a_scale_that_is_too_large_is_reported_and_a_saved_model_keeps_it(sluice, tmp_path):
    model, inputs = network(tmp_path, "affine", 3)
    np.save(tmp_path / "x.npy", inputs["x"])
    data, saved = ("--input", tmp_path / "x.npy"), tmp_path / "model.slb"
    sluice("compile", model, "--scale", "x=8192", "-o", saved)
    assert report_of(sluice, "inspect", saved)["inputs"][0]["scale_factor"] == 8192
    counted = report_of(sluice, "bench", saved, *data, "--seconds", 0)["saturations"]
    assert counted == (abs(inputs["x"]) > 4).sum() > 0
    warning = sluice("infer", saved, *data, *LOWPOWER, "--output-dir", tmp_path).stderr
    assert f"{counted} values did not fit" in warning
    assert report_of(sluice, "bench", saved, *data, "--seconds", 0, "--scale", 1024)["saturations"] == 0


@pytest.mark.parametrize("factor", ["0", "-1", "nan", "1e30", "12x", ""])
def test_a_bad_scale_is_wrong_usage(sluice, tmp_path, factor):
    result = sluice("inspect", network(tmp_path, "affine")[0], *LOWPOWER, "--scale", f"x={factor}", status=2)
    assert "scale factor" in result.stderr


def test_calibration_on_tensors_is_kept_in_the_saved_model(sluice, infer, tmp_path):
    model, inputs = network(tmp_path, "separable", 20)
    np.save(tmp_path / "runs.npy", noise(30, 1, 49, 10, scale=20))
    np.save(tmp_path / "x.npy", inputs["x"])
    saved, timing = tmp_path / "model.slb", ("--input", tmp_path / "x.npy", "--seconds", 0)
    assert "30 runs" in sluice("quantize", model, "--calibrate", f"x={tmp_path}/runs.npy", "-o", saved).stdout
    assert report_of(sluice, "bench", model, *timing)["saturations"] > 0
    # At another precision the saved program is of no use, and the ranges alone must do.
    for more in [(), ("--precision", "int8")]:
        assert report_of(sluice, "bench", saved, *timing, *more)["saturations"] == 0
    assert error_of(infer(saved, inputs, *LOWPOWER)[0], run_onnxruntime(model, inputs)[0]) < 0.005

    np.save(tmp_path / "runs.npy", noise(30, 1, 10, 49))
    result = sluice("quantize", model, "--calibrate", tmp_path / "runs.npy", "-o", saved, status=1)
    assert "not a stack of input 'x'" in result.stderr


def test_a_model_that_sixteen_bits_would_spoil_runs_on_the_cpu_and_says_so(sluice, infer, tmp_path):
    inputs = {"x": noise(1, 16, scale=0.2)}
    text = "(float[] y) { a = MatMul (x, w) b = Add (a, large) y = Sub (b, large) }"
    constants = {"w": noise(16, 16), "large": np.full(16, 30_000, np.float32)}
    model = text_model(tmp_path / "model.onnx", text, inputs, constants)
    report = report_of(sluice, "inspect", model)
    assert {command["device"] for command in report["commands"]} == {"cpu"}
    assert "outputs are off by" in report["refusals"][0]["reason"]
    assert error_of(infer(model, inputs, *LOWPOWER)[0], run_onnxruntime(model, inputs)[0]) < 0.01


def write_sound(path, samples):
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(np.clip(np.round(samples * 32768), -32768, 32767).astype("<i2").tobytes())
    return path


@pytest.fixture
def scores(gst_launch, tmp_path):
    def run(sound, model, device):
        path = tmp_path / f"{device}.jsonl"
        gst_launch(
            f"filesrc location={sound} ! wavparse ! sluiceaudiodetect model={model} device={device}",
            f"! sluicepublish uri={path} ! fakesink",
        )
        return np.array([record["scores"]["speech"] for record in read_records(path)])

    return run


@pytest.mark.parametrize("name", ["speech_60s", "noisy_speech"])
@pytest.mark.parametrize("decibels", [-40, 0, 12])
def test_silero_decides_as_in_f32_without_calibration(scores, data, tmp_path, name, decibels):
    sound = write_sound(tmp_path / "in.wav", samples_of(data / f"media/{name}.wav") * 10 ** (decibels / 20))
    exact, rounded = (
        scores(sound, data / "models/silero_vad.onnx", device) for device in ("cpu", "lowpower")
    )
    assert ((exact > 0.5) == (rounded > 0.5)).mean() >= 0.99
    assert 0 < abs(exact - rounded).mean() < 0.005


def test_silero_runs_wholly_on_the_device_in_little_memory(sluice, data):
    model = data / "models/silero_vad.onnx"
    rounded, exact = (
        report_of(sluice, "inspect", model),
        json.loads(sluice("inspect", model, "--json").stdout),
    )
    assert {command["device"] for command in rounded["commands"]} == {"lowpower"}
    assert rounded["integer_multiply_share"] == 1
    sizes = [report["constant_bytes"] + report["arena_bytes"] for report in (rounded, exact)]
    assert sizes[0] <= 0.6 * sizes[1]


def test_gtcrn_calibrated_on_one_recording_denoises_another(sluice, gst_launch, data, tmp_path):
    saved = tmp_path / "gtcrn.slb"
    model, sound = data / "models/gtcrn_stream.onnx", data / "media/noisy_speech.wav"
    speech = write_sound(tmp_path / "speech.wav", samples_of(data / "media/speech_60s.wav")[:160_000])
    sluice("quantize", model, "--calibrate", speech, "-o", saved)
    assert report_of(sluice, "inspect", saved)["integer_multiply_share"] > 0.9
    for device in ("cpu", "lowpower"):
        gst_launch(
            f"filesrc location={sound} ! wavparse ! audioconvert",
            f"! sluiceaudiofilter model={saved} device={device} ! audioconvert ! audio/x-raw,format=S16LE",
            f"! wavenc ! filesink location={tmp_path}/{device}.wav",
        )
    assert 0 < error_of(samples_of(tmp_path / "lowpower.wav"), samples_of(tmp_path / "cpu.wav")) < 0.03
