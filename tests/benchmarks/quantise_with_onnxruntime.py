"""Writes QDQ int8 forms of float ONNX models, to compare engines on the same files.

The calibration data is noise, so these files are for timing only.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import onnx
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process
from peer import random_input

PER_CHANNEL_OPSET = 13


class Noise:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.feeds: list[dict[str, Any]] = [{}]
        for port in model.graph.input:
            shape = [size.dim_value or 1 for size in port.type.tensor_type.shape.dim]
            self.feeds[0][port.name] = random_input(port.name, shape, "float32")

    def get_next(self) -> dict[str, Any] | None:
        return self.feeds.pop() if self.feeds else None


def quantise(source: Path, target: Path) -> None:
    model = onnx.load(source)
    # Weights that are also listed as inputs would not count as constant.
    weights = {tensor.name for tensor in model.graph.initializer}
    if model.opset_import[0].version < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    inputs = [port for port in model.graph.input if port.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 7)
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        onnx.save(model, prepared)
        quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared, target, Noise(model), per_channel=True, activation_type=quantization.QuantType.QUInt8
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets NAME_int8.onnx for each model")
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for model in arguments.models:
        quantise(model, arguments.folder / f"{model.stem}_int8.onnx")


if __name__ == "__main__":
    main()
