"""`sluice quantize`, narrow precisions on real footage, and the layout of saved models."""

import ctypes
import json
import re
import struct

import numpy as np
import pytest

from samples import agreement, brightness_detector, convolution_model, read_records

FRAMES = 300


def detect(gst_launch, data, path, *properties):
    gst_launch(
        *(
            "filesrc",
            f"location={data}/media/people.mp4",
            f"! decodebin ! queue ! identity eos-after={FRAMES + 1}",
        ),
        *("! sluicedetect threshold=0.2", *properties, "! sluicepublish", f"uri={path}", "! fakesink"),
    )
    return agreement(
        read_records(path)[:FRAMES], read_records(data / "expected/people_yolox_nano.jsonl")[:FRAMES]
    )


def test_a_quantised_detector_agrees_and_says_so(sluice, gst_launch, data, tmp_path):
    saved = tmp_path / "int8.slb"
    footage = ["--calibrate", data / "media/people.mp4", "--frames", 40]
    report = sluice("quantize", data / "models/yolox_nano_416.onnx", *footage, "-o", saved).stdout
    assert "Compared on 40 frames" in report
    assert float(re.search(r"Agreement with f32: ([\d.]+) of \d+ confident", report)[1]) >= 0.95
    commands = json.loads(sluice("inspect", saved, "--json").stdout)["commands"]
    in_bytes = sum(command["result"].startswith("u8") for command in commands)
    if re.search(r"^cpu .*\+(vnni|dotprod)", sluice("devices").stdout, re.MULTILINE):
        assert re.search(r"Speed: [\d.]+ times that of f32", report)
        assert in_bytes > 50
    else:
        assert "there the file runs in f32" in report
        assert in_bytes == 0
    assert detect(gst_launch, data, tmp_path / "out.jsonl", f"model={saved}") >= 0.95


def test_bf16_agrees_or_is_refused(sluice, gst_launch, data, tmp_path):
    model = data / "models/yolox_nano_416.onnx"
    if "+bf16" in sluice("devices").stdout:
        assert detect(gst_launch, data, tmp_path / "out.jsonl", f"model={model}", "precision=bf16") >= 0.98
    else:
        assert "needs AVX-512 BF16" in sluice("inspect", model, "--precision", "bf16", status=1).stderr


def test_int8_on_a_float_model_says_what_to_do(sluice, tmp_path):
    model = convolution_model(tmp_path / "float.onnx")
    assert "sluice quantize" in sluice("bench", model, "--precision", "int8", status=1).stderr


def test_a_model_with_nothing_to_quantise_is_refused(sluice, tmp_path):
    model = brightness_detector(tmp_path / "small.onnx")
    result = sluice("quantize", model, "--calibrate", model, "-o", tmp_path / "out.slb", status=1)
    assert "no float convolution" in result.stderr


@pytest.mark.parametrize("contents", [b"", b"These are notes, not a video.\n" * 50])
def test_bad_footage_is_named_and_nothing_is_written(sluice, data, tmp_path, contents):
    clip, saved = tmp_path / "a clip!.mp4", tmp_path / "out.slb"
    clip.write_bytes(contents)
    result = sluice("quantize", data / "models/yunet_n_320.onnx", "--calibrate", clip, "-o", saved, status=1)
    assert str(clip) in result.stderr
    assert not saved.exists()


def test_a_file_written_as_the_manual_says_opens(infer, tmp_path):
    """It stands for one saved by an earlier release: its program is of no use to this one."""
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    checksum.argtypes, checksum.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint64

    def text(data):
        return struct.pack("<Q", len(data)) + data

    def items(*parts):
        return struct.pack("<Q", len(parts)) + b"".join(parts)

    model = convolution_model(tmp_path / "model.onnx", size=("height", "width"))
    x = np.random.default_rng(0).random((1, 3, 6, 5), np.float32)
    sections = {
        b"source": items(text(b"model.onnx") + text(model.read_bytes())),
        b"shapes": items(items(*(struct.pack("<q", size) for size in x.shape))),
        b"calibration": items(text(b"gone") + struct.pack("<I", 0) + 3 * items(struct.pack("<f", 1))),
        b"key": b"another build",
        b"program": b"another layout",
    }
    saved = b"\x89SLB\r\n\x1a\n" + struct.pack("<II", 1, len(sections))
    for name, contents in sections.items():
        saved += struct.pack("<Q", checksum(contents, len(contents), checksum(name, len(name), 0)))
        saved += text(name) + text(contents)
    (tmp_path / "old.slb").write_bytes(saved)
    np.testing.assert_array_equal(infer(tmp_path / "old.slb", {"x": x})[0], infer(model, {"x": x})[0])
