"""Measures how compile time grows with a model's size, and prints a Markdown table."""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from tables import print_heading, print_row

SIZES = (2000, 20000)
CHANNELS = 8


class Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [f"v{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.random(shape, np.float32))

    def conv(self, x: str, channels: int = CHANNELS) -> str:
        return self.op("Conv", x, self.weights(CHANNELS, channels, 1, 1))


def residual(b: Builder, size: int) -> str:
    x = "x"
    while len(b.nodes) < size:
        y = b.conv(x)
        y = b.op("Concat", b.op("Mul", y, b.op("Sigmoid", y)), b.conv(y), axis=1)
        x = b.op("Add", x, b.conv(y, 2 * CHANNELS))
    return x


def attention(b: Builder, size: int) -> str:
    x = "x"
    while len(b.nodes) < size:
        y = b.op("LayerNormalization", x, b.weights(CHANNELS))
        query, key, value = (b.op("MatMul", y, b.weights(CHANNELS, CHANNELS)) for _ in range(3))
        scores = b.op("Softmax", b.op("MatMul", query, b.op("Transpose", key, perm=[0, 1, 3, 2])))
        x = b.op("Add", x, b.op("Reshape", b.op("MatMul", scores, value), b.op("Shape", x)))
    return x


def elementwise(b: Builder, size: int) -> str:
    x = b.conv("x")
    while len(b.nodes) < size:
        x = b.op("Tanh", b.op("Add", x, b.weights(CHANNELS)))
    return x


def wide(b: Builder, size: int) -> str:
    return b.op("Concat", *(b.conv("x") for _ in range(size)), axis=1)


def cascade(b: Builder, size: int) -> str:
    x = b.conv("x")
    while len(b.nodes) < size:
        x = b.op("Concat", x, b.conv("x"), axis=1)
    return x


def skips(b: Builder, size: int) -> str:
    """As a U-Net has: every result on the way down is used again on the way up."""
    down = ["x"]
    while len(b.nodes) < size // 2:
        down.append(b.conv(down[-1]))
    x = down.pop()
    while down:
        x = b.op("Max", x, down.pop())
    return x


def write_model(shape: Callable[[Builder, int], str], size: int, path: Path) -> Path:
    builder = Builder()
    result = helper.make_empty_tensor_value_info(shape(builder, size))
    port = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, *[CHANNELS] * 3])
    graph = helper.make_graph(builder.nodes, shape.__name__, [port], [result], builder.constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def least_ms(command: list[Any], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(1000 * (time.perf_counter() - start))
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="files to time as well")
    parser.add_argument("--build", type=Path, default=os.environ.get("SLUICE_BUILD_DIR", "build"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def measure(model: Path, rounds: int = arguments.rounds) -> float:
            command = [arguments.build / "pipelines/cli/sluice", "compile", model, "-o", folder / "model.slb"]
            return least_ms(command, rounds)

        print_heading(
            f"`sluice compile` from launch to exit, in ms: the least of {arguments.rounds} runs.",
            ["Graph", *(f"{size:,} nodes" for size in SIZES), "Ratio"],
        )
        for shape in (residual, attention, elementwise, wide, cascade, skips):
            small, large = (measure(write_model(shape, size, folder / "model.onnx")) for size in SIZES)
            print_row([shape.__name__, f"{small:.0f}", f"{large:.0f}", f"{large / small:.1f}"])
        for model in arguments.models:
            runs = 5 * arguments.rounds
            print(f"\n{model.name}: {measure(model, runs):.0f} ms, the least of {runs} runs")


if __name__ == "__main__":
    main()
