"""Writes small models of every op for a fuzz target to start from. scripts/fuzz runs this."""

import argparse
import contextlib
import itertools
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import openvino
from onnx import numpy_helper

from oracle import tflite_cases, tflite_weights
from oracle.test_onnx_files import classifier
from oracle.test_onnx_ops import CASES
from samples import convolution_model

MOST_BYTES = 12000


def node_tests() -> Iterator[Any]:
    """ONNX's node tests, with all inputs but the first as constants, as real models have them."""
    for case in sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir()):
        model = onnx.load(case / "model.onnx")
        ports = list(model.graph.input)
        if "expanded" in case.name and "range" not in case.name:
            continue
        if all(port.type.HasField("tensor_type") for port in ports):
            for index, port in list(enumerate(ports))[1:]:
                tensor = onnx.load_tensor(case / f"test_data_set_0/input_{index}.pb")
                model.graph.initializer.append(
                    numpy_helper.from_array(numpy_helper.to_array(tensor), port.name)
                )
                model.graph.input.remove(port)
            yield model


def networks() -> Iterator[bytes]:
    """Several layers each, for the passes that fuse them."""
    with tempfile.TemporaryDirectory() as name:
        for write in (convolution_model, classifier):
            yield write(Path(name) / "model.onnx").read_bytes()


def onnx_seeds() -> Iterator[bytes]:
    yield from networks()
    models = [*node_tests(), *(model for family in CASES.values() for model, _ in family)]
    yield from (seed for model in models if len(seed := model.SerializeToString()) <= MOST_BYTES)


def openvino_seeds(folder: Path) -> Iterator[bytes]:
    core = openvino.Core()
    for seed in onnx_seeds():
        with contextlib.suppress(RuntimeError):  # OpenVINO does not read them all
            openvino.save_model(core.read_model(seed), folder / "model.xml", compress_to_fp16=False)
            xml = (folder / "model.xml").read_bytes().replace(b"\t", b"").replace(b"\n", b"")
            yield xml + b"\0" + (folder / "model.bin").read_bytes()


def tflite_seeds() -> Iterator[bytes]:
    for build, seed in itertools.product(tflite_cases.CASES + tflite_weights.CASES, range(3)):
        yield tflite_cases.make_case(build, seed).to_bytes()


def blob_seeds(folder: Path, build: Path) -> Iterator[bytes]:
    """What compiling some of the ONNX seeds leaves in the cache."""
    command = [build / "pipelines/cli/sluice", "inspect", folder / "model.onnx"]
    for index, seed in enumerate(itertools.chain(networks(), itertools.islice(onnx_seeds(), 0, None, 4))):
        (folder / "model.onnx").write_bytes(seed)
        subprocess.run(command, env={"SLUICE_CACHE_DIR": str(folder)}, capture_output=True, check=False)
        for entry in folder.glob("compiled/*.blob"):
            blob = entry.read_bytes()
            entry.unlink()
            model_section = blob.partition(struct.pack("<Q", 5) + b"model")[2][8:]
            yield blob if index % 100 == 99 else model_section


def usb_seeds() -> Iterator[bytes]:
    """A body of each kind, after the two bytes that say how to damage its message."""

    def text(data: bytes) -> bytes:
        return struct.pack("<Q", len(data)) + data

    tensors = struct.pack("<Q??BQ2q", 2, False, True, 0, 2, 1, 3) + text(bytes(12))
    pictures = struct.pack("<Q4I", 1, 0, 1, 2, 2) + text(bytes(12))
    bodies = [
        text(b"0.1.0") + text(b"build") + text(b"neon") + struct.pack("<2I3?IQ", 4, 32, 0, 0, 0, 4, 1 << 30),
        text(b"digest") + struct.pack("<2Q", 1000, 3000),
        text(b"digest") + struct.pack("<QI?", 1, 0, False) + tensors + pictures,
        tensors + struct.pack("<Qd", 1, 0.5),
    ]
    for damage, body in itertools.product([b"\x0f\x00", b"\x00\x00", b"\x47\x30"], bodies):
        yield damage + body


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["onnx", "openvino", "tflite", "blob", "usb"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument(
        "--build", type=Path, required=True, help="an ordinary build, which compiles the blobs"
    )
    arguments = parser.parse_args()
    arguments.corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        seeds = {
            "onnx": onnx_seeds(),
            "openvino": openvino_seeds(Path(name)),
            "tflite": tflite_seeds(),
            "blob": blob_seeds(Path(name), arguments.build),
            "usb": usb_seeds(),
        }
        for index, seed in enumerate(seeds[arguments.target]):
            if len(seed) <= MOST_BYTES:
                (arguments.corpus / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
