"""Silero VAD and GTCRN through the elements, on real recordings."""

import json
import tomllib
import wave

import numpy as np
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from samples import assert_close, read_records, samples_of


def session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def silero_by_onnxruntime(data, samples, rate=16000):
    model, state, scores = session(data / "models/silero_vad.onnx"), np.zeros((2, 1, 128), np.float32), []
    context, hop = rate // 250, rate * 32 // 1000
    for window in sliding_window_view(np.pad(samples, (context, 0)), context + hop)[::hop]:
        score, state = model.run(None, {"input": window[None], "state": state, "sr": np.array(rate)})
        scores.append(score.item())
    return scores


def speech(records):
    return np.array([record["scores"]["speech"] for record in records])


def events_of(records):
    return [(event["start"], event["end"]) for record in records for event in record["events"]]


@pytest.fixture
def listen(gst_launch, data, tmp_path):
    def run(source, model=data / "models/silero_vad.onnx"):
        path = tmp_path / "speech.jsonl"
        gst_launch(source, f"! sluiceaudiodetect model={model} ! sluicepublish uri={path} ! fakesink")
        return read_records(path)

    return run


@pytest.fixture
def clip(data, tmp_path):
    """clip(count) is a source of that many samples of speech, over and over, and the samples."""

    def make(count):
        samples = np.resize(samples_of(data / "media/speech_60s.wav"), count)
        with wave.open(str(tmp_path / "clip.wav"), "wb") as sound:
            sound.setparams((1, 2, 16000, 0, "NONE", ""))
            sound.writeframes((samples * 32768).astype("<i2").tobytes())
        return f"filesrc location={tmp_path}/clip.wav ! wavparse", samples

    return make


def test_silero_gives_the_expected_probabilities_from_a_plain_launch_line(listen, data):
    records = listen(
        f"filesrc location={data}/media/speech_60s.wav ! decodebin ! audioconvert ! audioresample"
    )
    expected = np.loadtxt(data / "expected/speech_60s_silero.txt")
    np.testing.assert_allclose(speech(records), expected, atol=1e-4, rtol=0)
    np.testing.assert_allclose([record["pts"] for record in records], np.arange(1875) * 0.032, atol=1e-9)
    middles = np.arange(1875) * 0.032 + 0.016
    inside = sum((start < middles) & (middles < end) for start, end in events_of(records))
    assert inside.max() == 1
    assert inside[expected > 0.5].mean() > 0.99
    assert inside[expected < 0.1].mean() < 0.2


def test_ten_minutes_of_state_do_not_drift(listen, clip, data):
    source, samples = clip(600 * 16000)
    records = listen(source)
    np.testing.assert_allclose(speech(records), silero_by_onnxruntime(data, samples), atol=1e-4, rtol=0)
    assert records[-1]["pts"] == 599.968


def test_scores_and_times_do_not_depend_on_the_buffers(listen, clip):
    source, _ = clip(20000)
    runs = [
        listen(f"{source} ! audiobuffersplit output-buffer-duration={size}/16000")
        for size in (1, 160, 441, 512, 4096)
    ]
    for record in (record for records in runs for record in records):
        del record["utc"]
    assert all(records == runs[0] for records in runs)
    assert len(runs[0]) == 20000 // 512
    assert runs[0][-1]["events"][0]["end"] == 1.25


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
@pytest.mark.parametrize(("channels", "kind"), [(1, "S16LE"), (1, "F32LE"), (2, "S16LE"), (2, "F32LE")])
def test_any_format_works_behind_stock_converters(listen, clip, data, rate, channels, kind):
    source, _ = clip(160 * 1000)
    recorded = f"audio/x-raw,rate={rate},channels={channels},format={kind}"
    records = listen(f"{source} ! audioresample ! audioconvert ! {recorded} ! audioconvert ! audioresample")
    expected = np.loadtxt(data / "expected/speech_60s_silero.txt")[:312]
    assert np.mean((speech(records) > 0.5) == (expected > 0.5)) > 0.95


def test_telephone_audio_runs_at_its_own_rate(listen, clip, data, tmp_path):
    narrow = (
        f"audio/x-raw,rate=8000,format=F32LE ! tee name=t ! queue ! filesink location={tmp_path}/8k.raw t."
    )
    records = listen(f"{clip(160000)[0]} ! audioconvert ! audioresample ! {narrow} ! queue ! audioresample")
    expected = silero_by_onnxruntime(data, np.fromfile(tmp_path / "8k.raw", np.float32), 8000)
    np.testing.assert_allclose(speech(records), expected, atol=1e-4, rtol=0)


def test_gtcrn_matches_onnxruntime_and_its_publisher(gst_launch, data, tmp_path):
    gst_launch(
        f"filesrc location={data}/media/noisy_speech.wav ! decodebin ! audioconvert ! audioresample",
        f"! sluiceaudiofilter model={data}/models/gtcrn_stream.onnx ! filesink location={tmp_path}/out.raw",
    )
    cleaned, noisy = (
        np.fromfile(tmp_path / "out.raw", np.float32),
        samples_of(data / "media/noisy_speech.wav"),
    )
    assert len(cleaned) == len(noisy)

    model, taper = session(data / "models/gtcrn_stream.onnx"), np.sqrt(np.hanning(513)[:-1])
    names = [port.name for port in model.get_inputs()]
    caches = [np.zeros(port.shape, np.float32) for port in model.get_inputs()[1:]]
    padded = np.pad(noisy, (256, 511), "reflect")
    expected = np.zeros(len(padded))
    for start in range(0, len(padded) - 511, 256):
        spectrum = np.fft.rfft(padded[start : start + 512] * taper).astype(np.complex64)
        mix = spectrum.view(np.float32).reshape(1, 257, 1, 2)
        enhanced, *caches = model.run(None, dict(zip(names, [mix, *caches], strict=True)))
        expected[start : start + 512] += np.fft.irfft(enhanced.ravel().view(np.complex64)) * taper
    assert_close([cleaned], [expected[256 : 256 + len(noisy)].astype(np.float32)], 1e-4)

    published = samples_of(data / "media/noisy_speech_gtcrn_out.wav")
    assert_close([cleaned[: len(published)]], [published], 1e-3)


def test_the_commands_know_both_models(sluice, listen, clip, data, tmp_path):
    for name, table in (("silero_vad", "detect"), ("gtcrn_stream", "filter")):
        model = data / f"models/{name}.onnx"
        shown = json.loads(sluice("inspect", model, "--json").stdout)["description"]
        assert {"audio", "state", table} <= tomllib.loads(shown).keys()
        (tmp_path / "shown.toml").write_text(shown)
        again = sluice("inspect", model, "--json", "--description", tmp_path / "shown.toml")
        assert json.loads(again.stdout)["description"] == shown
        assert sluice("bench", model, "--seconds", 0.01).stderr == ""
    sluice("compile", data / "models/silero_vad.onnx", "-o", tmp_path / "vad.slb")
    source, _ = clip(8000)
    np.testing.assert_array_equal(speech(listen(source, tmp_path / "vad.slb")), speech(listen(source)))
