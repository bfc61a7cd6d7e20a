"""Files that people take for a model. Each is written by its own library, where we have that."""

import gzip
import json
import pickle
import struct
import tarfile
import zipfile

import cv2
import numpy as np
import pytest

from samples import convolution_model


def write_zip(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, pickle.dumps({}))


def write_tar(path):
    with tarfile.open(path, "w") as archive:
        archive.add(__file__, "model.onnx")


def with_metadata(engine):
    text = json.dumps({"task": "detect", "names": {"0": "person"}}).encode()
    return struct.pack("<I", len(text)) + text + engine


# What old releases of torch.save pickle first.
TORCH_MAGIC = 0x1950A86A20F9469CFC6C

# name, writer, what the message calls it, the way on
FILES = [
    ("a.onnx", lambda p: p.write_bytes(b"ftrt" + bytes(60)), "is a TensorRT engine", "compiled from"),
    ("a.engine", lambda p: p.write_bytes(with_metadata(b"ptrt")), "is a TensorRT engine", "compiled from"),
    ("a.ENGINE", lambda p: p.write_bytes(bytes(60)), "seems to be a TensorRT engine", "compiled from"),
    ("best.pt", lambda p: write_zip(p, "best/data.pkl"), "is a PyTorch checkpoint", "yolo export"),
    ("pytorch_model.bin", lambda p: write_zip(p, "archive/data.pkl"), "is a PyTorch", "torch.onnx.export"),
    ("old.dat", lambda p: p.write_bytes(pickle.dumps(TORCH_MAGIC, 2)), "is a PyTorch", "torch.onnx.export"),
    ("a.keras", lambda p: write_zip(p, "config.json"), "seems to be a Keras", "TFLiteConverter"),
    ("saved_model.pb", lambda p: p.write_bytes(b"\x08\x01\x12\x02\x0a\x00"), "TensorFlow graph", "tf2onnx"),
    ("hands.task", lambda p: write_zip(p, "hand.tflite"), "MediaPipe task bundle", "unzip"),
    ("model.pdmodel", lambda p: p.write_bytes(b"\x0a\x02\x08\x00"), "PaddlePaddle", "paddle2onnx"),
    ("a.bin", lambda p: p.write_bytes(np.ones(64, np.float32).tobytes()), "weights with no graph", ".xml"),
    ("a.npz", lambda p: np.savez(p, w=np.ones(3)), "weights with no graph", ".onnx"),
    ("a.zip", lambda p: write_zip(p, "model.onnx"), "is an archive", "Unpack"),
    ("a.onnx", lambda p: p.write_bytes(gzip.compress(b"model")), "is an archive", "Unpack"),
    ("a.tar", write_tar, "is an archive", "Unpack"),
    ("a.jpg", lambda p: cv2.imwrite(str(p), np.zeros((8, 8), np.uint8)), "is a picture", ".tflite"),
    ("config.json", lambda p: p.write_text("{}"), "settings or labels", "folder"),
]


@pytest.mark.parametrize(("name", "write", "kind", "way_on"), FILES)
def test_a_foreign_file_is_named_with_the_way_on(sluice, tmp_path, name, write, kind, way_on):
    write(tmp_path / name)
    (line,) = sluice("inspect", tmp_path / name, status=1).stderr.splitlines()
    assert name in line
    assert kind in line
    assert way_on in line


def test_a_foreign_file_over_the_size_limit_is_still_named(sluice, tmp_path):
    with (tmp_path / "large.gguf").open("wb") as file:
        file.write(b"GGUF")
        file.truncate(40 << 30)
    assert "is a GGUF file" in sluice("inspect", tmp_path / "large.gguf", status=1).stderr


@pytest.mark.parametrize("name", ["model.pb", "model.bin", "model.pt"])
def test_a_model_with_a_foreign_ending_loads(sluice, tmp_path, name):
    convolution_model(tmp_path / "model.onnx").rename(tmp_path / name)
    assert "Conv" in sluice("inspect", tmp_path / name).stdout


def test_a_saved_model_under_another_ending_is_recognised(sluice, tmp_path):
    sluice("compile", convolution_model(tmp_path / "model.onnx"), "-o", tmp_path / "model.slb")
    (tmp_path / "model.slb").rename(tmp_path / "model.blob")
    assert "ends in .slb" in sluice("inspect", tmp_path / "model.blob", status=1).stderr
