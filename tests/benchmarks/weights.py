"""Measures how often a model's weights are held, and how long a warm start takes. Prints Markdown tables."""

import argparse
import contextlib
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from compile_time import Builder, least_ms
from onnx import helper
from tables import print_heading, print_row


def convolve(b: Builder, x: str, shape: tuple[int, int, int], stride: int = 1) -> str:
    """`shape` is the channels in and out, and the side of the window."""
    inputs, outputs, side = shape
    weights = b.random.standard_normal((outputs, inputs, side, side), np.float32) / (side * inputs**0.5)
    return b.op(
        "Conv", x, b.constant(weights), b.weights(outputs), strides=[stride] * 2, pads=[side // 2] * 4
    )


def save(b: Builder, result: str, shape: list[Any], path: Path) -> Path:
    port = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
    graph = helper.make_graph(
        b.nodes, path.stem, [port], [helper.make_empty_tensor_value_info(result)], b.constants
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def resnet50(path: Path, base: int) -> Path:
    """Its layers with seeded weights, for any batch and size. The real one's `base` is 64 channels."""
    b = Builder()
    x = b.op("Relu", convolve(b, "x", (3, base, 7), 2))
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = base
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = base << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            y = b.op("Relu", convolve(b, x, (channels, width, 1)))
            y = b.op("Relu", convolve(b, y, (width, width, 3), stride))
            shortcut = convolve(b, x, (channels, 4 * width, 1), stride) if block == 0 else x
            x = b.op("Relu", b.op("Add", convolve(b, y, (width, 4 * width, 1)), shortcut))
            channels = 4 * width
    scores = b.op("MatMul", b.op("Flatten", b.op("GlobalAveragePool", x)), b.weights(channels, 1000))
    return save(b, scores, ["batch", 3, "height", "width"], path)


def dense_model(path: Path, megabytes: int) -> Path:
    """Layers of 4 MB on a picture of one pixel, so that a run costs no more than reading them."""
    b = Builder()
    x = convolve(b, "x", (3, 1000, 1))
    for _ in range(megabytes // 4):
        x = convolve(b, b.op("Tanh", x), (1000, 1000, 1))
    return save(b, x, [1, 3, 1, 1], path)


def element(model: Path, side: int, batch: int = 1) -> list[str]:
    description = model.with_name(f"{side}.toml")
    description.write_text(f"[input]\nwidth = {side}\nheight = {side}\nrange = [0, 1]\n")
    return ["!", "sluiceinfer", f"model={model}", f"description={description}", f"batch-size={batch}"]


def mapped_megabytes(pid: int) -> Counter[str]:
    """The fields of /proc/PID/smaps, summed over the mappings of weights."""
    sums: Counter[str] = Counter()
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
        if "/cache/weights/" in mapping:
            sums.update({name: int(size) * 1024 for name, size in re.findall(r"(\w+): +(\d+) kB", mapping)})
    return Counter({name: round(size / 1e6) for name, size in sums.items()})


def show_sharing(model: Path, sides: list[int], cache: Path) -> None:
    print_heading(
        f"A model of ResNet-50's layers, {model.stat().st_size / 1e6:.0f} MB. Each row starts one more "
        "pipeline beside those above it. Sizes are in MB.",
        ["Sides", "Batches", "Programs cached", "Cache", "Mapped", "Its share of those", "In huge pages"],
    )
    with contextlib.ExitStack() as stack:
        for some, batch in ((sides[:1], 1), (sides, 8), (sides, 8)):
            elements = [word for side in some for word in element(model, side, batch)]
            # The pipeline stalls once nobody reads its frames.
            command = ["gst-launch-1.0", "-q", "videotestsrc", *elements, "!", "fdsink"]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            if process.stdout is None or not process.stdout.read(1):
                raise SystemExit("the pipeline gave no frame")
            mapped = mapped_megabytes(process.pid)
            on_disk = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
            print_row(
                [
                    ", ".join(map(str, some)),
                    "1" if batch == 1 else f"1, {batch}",
                    len(list((cache / "compiled").iterdir())),
                    f"{on_disk / 1e6:.0f}",
                    *(mapped[field] for field in ("Rss", "Pss", "FilePmdMapped")),
                ]
            )


def show_starts(model: Path, build: Path, rounds: int) -> None:
    folder = model.parent
    np.save(folder / "x.npy", np.ones((1, 3, 1, 1), np.float32))
    sluice = build / "pipelines/cli/sluice"
    saved = model.with_suffix(".slb")
    subprocess.run([sluice, "compile", model, "-o", saved], check=True, capture_output=True)
    infer = ["--input", folder / "x.npy", "--output-dir", folder]
    source = ["gst-launch-1.0", "-q", "videotestsrc", "num-buffers=1"]
    commands: dict[str, list[Any]] = {
        "`sluice infer`": [sluice, "infer", model, *infer],
        "`sluice infer` of a `.slb` file": [sluice, "infer", saved, *infer],
        "`sluice bench`, which runs it six times": [sluice, "bench", model, "--seconds", "0", "--json"],
        "`sluice::Model`": [build / "pipelines/examples/subproject_tensors", model],
        "`gst-launch-1.0` with `sluiceinfer`": [*source, *element(model, 1), "!", "fakesink"],
    }
    print_heading(
        f"Warm starts of a model of {model.stat().st_size / 1e6:.0f} MB, from launch to exit, with one run: "
        f"the least of {rounds}. Peak memory includes the mapped weights.",
        ["Through", "ms", "Peak MB"],
    )
    for name, command in commands.items():
        timed = ["/usr/bin/time", "--format=%M", f"--output={folder}/peak", *command]
        least_ms(timed, 1)
        milliseconds = least_ms(timed, rounds)
        print_row([name, f"{milliseconds:.0f}", f"{int((folder / 'peak').read_text()) * 1024 / 1e6:.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=os.environ.get("SLUICE_BUILD_DIR", "build"))
    parser.add_argument("--sides", type=int, nargs="+", default=[224, 192, 320], help="of ResNet-50's input")
    parser.add_argument("--base", type=int, default=64, help="the channels of ResNet-50's first layer")
    parser.add_argument("--megabytes", type=int, default=400, help="of the model whose start is timed")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    # The build's disk is more like a cache's than /tmp is, which may be memory.
    with tempfile.TemporaryDirectory(dir=arguments.build.resolve()) as name:
        folder = Path(name)
        os.environ["SLUICE_CACHE_DIR"] = str(folder / "cache")
        os.environ["GST_PLUGIN_PATH"] = str(arguments.build / "elements")
        os.environ["GST_REGISTRY"] = str(arguments.build / "gst-registry.bin")
        show_sharing(resnet50(folder / "resnet50.onnx", arguments.base), arguments.sides, folder / "cache")
        print()
        show_starts(
            dense_model(folder / "dense.onnx", arguments.megabytes), arguments.build, arguments.rounds
        )


if __name__ == "__main__":
    main()
