"""Writes small models of every op for a fuzz target to start from. scripts/fuzz runs this."""

import argparse
import contextlib
import os
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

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


def onnx_seeds() -> Iterator[bytes]:
    from oracle.test_onnx_ops import CASES

    models = [*node_tests(), *(model for family in CASES.values() for model, _ in family)]
    return (seed for model in models if len(seed := model.SerializeToString()) <= MOST_BYTES)


def openvino_seeds(folder: Path) -> Iterator[bytes]:
    import openvino

    core = openvino.Core()
    for seed in onnx_seeds():
        with contextlib.suppress(RuntimeError):  # OpenVINO does not read them all
            openvino.save_model(core.read_model(seed), folder / "model.xml", compress_to_fp16=False)
            xml = (folder / "model.xml").read_bytes().replace(b"\t", b"").replace(b"\n", b"")
            yield xml + b"\0" + (folder / "model.bin").read_bytes()


def blob_seeds(folder: Path, build: Path) -> Iterator[bytes]:
    """What compiling the ONNX seeds leaves in the cache."""
    cases = []
    for index, seed in enumerate(onnx_seeds()):
        cases.append(folder / str(index))
        cases[-1].mkdir()
        (cases[-1] / "model.onnx").write_bytes(seed)
    environment = os.environ | {"SLUICE_CACHE_DIR": str(folder / "cache")}
    for case in cases:
        command = [build / "pipelines/cli/sluice", "inspect", case / "model.onnx"]
        subprocess.run(command, env=environment, capture_output=True, check=False)
    for index, entry in enumerate(sorted((folder / "cache").rglob("*.blob"))):
        blob = entry.read_bytes()
        start = blob.index(struct.pack("<Q", 5) + b"model") + 21
        yield blob if index % 100 == 0 else blob[start:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["onnx", "openvino", "blob"])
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
            "blob": blob_seeds(Path(name), arguments.build),
        }
        for index, seed in enumerate(seeds[arguments.target]):
            if len(seed) <= MOST_BYTES:
                (arguments.corpus / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
