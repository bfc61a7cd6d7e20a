"""TFLite's Fourier transform and complex tensors, against LiteRT; and YAMNet as OpenVINO converts it."""

import wave

import numpy as np
import openvino as ov
import pytest

from ir import core, run_openvino
from samples import assert_close, noise
from tflites import TfliteFile, options, run_litert, tensor_type


@pytest.mark.parametrize("lengths", [(1, 512), (4, 16), (8, 256), (2, 2048)])
def test_spectra_match_litert(infer, tmp_path, lengths):
    file = TfliteFile()
    spectrum = file.op("RFFT2D", [file.input(noise(3, 5, 400)), lengths], to=np.complex64)
    flat = file.op("RESHAPE", [spectrum, [3, -1]], to=np.complex64)
    turned = file.op("TRANSPOSE", [flat, [1, 0]], to=np.complex64)
    product = file.op("MUL", [turned, np.complex64([1 + 2j, -3j, 0.5])], options("Mul"), np.complex64)
    outputs = [file.op(name, [x]) for name in ("REAL", "IMAG", "COMPLEX_ABS") for x in (spectrum, product)]
    outputs.append(file.op("SHAPE", [flat], options("Shape", outType=tensor_type(np.int32)), np.int32))
    model = file.save(tmp_path / "model.tflite", [*outputs, spectrum])
    *expected, numbers = run_litert(model, file.feeds)
    assert_close(infer(model, file.feeds), [*expected, np.stack([numbers.real, numbers.imag], -1)], 1e-5)


def test_other_arithmetic_on_complex_numbers_is_refused(sluice, tmp_path):
    file = TfliteFile()
    y = file.op("EXP", [file.input(np.complex64([1j]))], to=np.complex64)
    model = file.save(tmp_path / "model.tflite", [y])
    assert "not supported on complex numbers" in sluice("bench", model, status=1).stderr


def test_yamnet_as_ir(infer, data, tmp_path):
    with wave.open(str(data / "media/speech_60s.wav")) as sound:
        sound.setpos(16000)
        feeds = {"waveform": np.float32(np.frombuffer(sound.readframes(15600), "<i2") / 32768)}
    model = tmp_path / "yamnet.xml"
    ov.save_model(core().read_model(data / "models/yamnet.tflite"), model, compress_to_fp16=False)
    found = infer(model, feeds)
    assert_close(found, run_openvino(model, feeds))
    assert found[0].argmax() == 0, "speech"
    assert_close(infer(data / "models/yamnet.tflite", feeds), found)
