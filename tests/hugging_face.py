"""Tiny Hugging Face folders, and what transformers and timm made of them.

oracle/record_transformers.py gives them the same weights and pictures, and writes RECORDED.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

RECORDED = Path(__file__).parent / "oracle/transformers.json"
DTYPES = {
    "float64": "F64",
    "float32": "F32",
    "float16": "F16",
    "bfloat16": "BF16",
    "int64": "I64",
    "int8": "I8",
}


def recorded(part: str) -> Any:
    return json.loads(RECORDED.read_text())[part]


def seeded(name: str, shape: list[int]) -> Array:
    """Values that depend only on a tensor's name, of a size that keeps a network's own near 1."""
    if name.endswith("num_batches_tracked"):
        return np.zeros(shape, np.int64)
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if name.endswith("weight") and len(shape) > 1 and "position" not in name:
        values *= (3 / np.prod(shape[1:])) ** 0.5
    elif len(shape) == 1:
        values = 0.2 * values + name.endswith(("weight", "running_var", "lambda1"))
    return values.astype(np.float32)


def safetensors(tensors: dict[str, Array]) -> bytes:
    index: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + tensor.nbytes]
        index[name] = {"dtype": DTYPES[tensor.dtype.name], "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.tobytes()
    header = json.dumps(index).encode()
    return len(header).to_bytes(8, "little") + header + data


def weights_of(network: dict[str, Any]) -> dict[str, Array]:
    return {name: seeded(name, shape) for name, shape in network["shapes"].items()}


def write_folder(folder: Path, tensors: dict[str, Array] | None = None, **files: Any) -> Path:
    """Each other argument is the contents of the JSON file of its name."""
    folder.mkdir(parents=True, exist_ok=True)
    if tensors is not None:
        (folder / "model.safetensors").write_bytes(safetensors(tensors))
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents, indent=2))
    return folder


def textured_picture() -> Array:
    """RGB, 4:3, with ramps that show a wrong crop and noise that shows a wrong filter."""
    rows, columns = np.mgrid[:360, :480]
    ramps = np.stack([rows * 0.3, columns * 0.2, (rows + columns) % 90], axis=2)
    return np.asarray(20 + ramps + np.random.RandomState(0).uniform(0, 110, ramps.shape), np.uint8)


def probed(count: int) -> Array:
    """The few elements of a tensor that are recorded."""
    return np.random.RandomState(0).randint(0, count, 24)
