"""YAMNet and openWakeWord's chain by their files alone, against LiteRT and ONNX Runtime."""

import base64

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from numpy.lib.stride_tricks import sliding_window_view

from oracle.test_tflite_models import with_float_weights
from samples import read_records, samples_of
from speech import RATE, events_in, silence, spoken, write_wav


@pytest.fixture
def listen(gst_launch, tmp_path):
    def run(sound, *elements, **options):
        records = tmp_path / "records.jsonl"
        records.unlink(missing_ok=True)
        source = f"filesrc location={sound} ! wavparse !"
        result = gst_launch(source, *elements, f"! sluicepublish uri={records} ! fakesink", **options)
        return result.stderr if result.returncode != 0 else read_records(records)

    return run


@pytest.fixture
def chain(speech_models):
    return [speech_models / f"{name}.onnx" for name in ("melspectrogram", "embedding", "hey-jarvis")]


@pytest.fixture
def call(tmp_path):
    return write_wav(
        tmp_path / "call.wav", silence(2), spoken("en-us", "What a nice day. Hey Jarvis."), silence(1)
    )


def yamnet_by_litert(model, samples):
    """With the file's 8-bit weights as floats. Given the integers, LiteRT rounds each layer's data too."""
    interpreter = Interpreter(model_content=bytes(with_float_weights(model)))
    interpreter.allocate_tensors()
    scores = []
    for window in sliding_window_view(samples, 15600)[::7680]:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], window.copy())
        interpreter.invoke()
        scores.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0])
    return np.array(scores)


def test_yamnet_gives_the_scores_of_litert_and_hears_speech(listen, data):
    model, sound = data / "models/yamnet.tflite", data / "media/speech_60s.wav"
    wanted = yamnet_by_litert(model, samples_of(sound))
    records = listen(sound, f"sluiceaudiodetect model={model}")
    scores = np.array([list(record["scores"].values()) for record in records[: len(wanted)]])
    np.testing.assert_allclose(scores, wanted, atol=2e-4)
    assert list(records[0]["scores"])[scores.mean(axis=0).argmax()] == "Speech"
    assert sum(event["end"] - event["start"] for event in events_in(records, "Speech")) > 50

    raw = [record["tensors"]["Identity"] for record in listen(sound, f"sluiceinfer model={model}")]
    assert raw[0]["shape"] == [1, 521]
    np.testing.assert_allclose(
        [np.frombuffer(base64.b64decode(one["data"]), "<f4") for one in raw], wanted, atol=2e-4
    )


def test_yamnets_classes_go_by_any_of_their_names(listen, data, tmp_path):
    tone = 0.3 * np.sin(2 * np.pi * 440 * np.arange(2 * RATE) / RATE)
    detector = f"sluiceaudiodetect model={data}/models/yamnet.tflite"
    records = listen(
        write_wav(tmp_path / "a.wav", silence(2), tone), detector, "classes=silence,infant cry,Sine wave"
    )
    assert list(records[0]["scores"]) == ["Baby cry, infant cry", "Silence", "Sine wave"]
    assert records[0]["active"] == ["Silence"] and records[5]["scores"]["Silence"] < 0.1


def test_three_models_in_a_chain_give_the_scores_of_onnxruntime(listen, chain, call):
    def run(model, batches):
        session = onnxruntime.InferenceSession(model)
        name = session.get_inputs()[0].name
        return np.array([session.run(None, {name: one[None].astype(np.float32)})[0] for one in batches])

    def windows(values, size, hop):
        """Each ends with `hop` new rows. Zeros come before the first."""
        padded = np.concatenate([np.zeros((size - hop, *values.shape[1:])), values])
        return np.array([padded[start : start + size] for start in range(0, len(values) - hop + 1, hop)])

    frames = run(chain[0], windows(samples_of(call) * 32768, 1760, 1280)).reshape(-1, 32)
    embeddings = run(chain[1], windows(frames, 76, 8)[..., None] / 10 + 2).reshape(-1, 96)
    wanted = run(chain[2], windows(embeddings, 16, 1)).ravel()

    records = listen(
        call, "sluiceinfer model={} ! sluiceinfer model={} ! sluiceaudiodetect model={}".format(*chain)
    )
    np.testing.assert_allclose([record["scores"]["hey-jarvis"] for record in records], wanted, atol=1e-3)
    assert [record["pts"] for record in records] == pytest.approx(0.08 * np.arange(len(wanted)))
    [event] = events_in(records, "hey-jarvis")
    assert 3.5 < event["start"] < 5


def test_process_runs_a_chain_and_refuses_a_broken_one(sluice, listen, gst_env, chain, call, tmp_path):
    def process(*models, status=0):
        flags = [word for model in models for word in ("--model", model)]
        words = ["process", call, *flags, "--format", "srt", "--overwrite", "-o", tmp_path / "out"]
        return sluice(*words, env=gst_env, status=status).stderr

    process(*chain)
    assert (tmp_path / "out/call.srt").read_text().count("[hey-jarvis]") == 1
    assert "needs a --model before it" in process(chain[2], status=1)
    assert "takes 1200 values a second" in process(chain[0], chain[2], status=1)
    assert "takes 3200 values a second" in process(chain[0], chain[1], chain[1], status=1)
    assert "put a sluiceinfer" in listen(call, f"sluiceaudiodetect model={chain[2]}", status=1)
