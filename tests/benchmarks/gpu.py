"""Measures the OpenCL device on an NVIDIA card. Needs PyTorch with CUDA, torchvision, ONNX and OpenCV.

gpu.py --sluice SLUICE models                               beside PyTorch with cuDNN
gpu.py --streams STREAMS pipeline YOLOX.onnx VIDEO          from NV12 frames to boxes
gpu.py --sluice SLUICE accuracy PICTURE MODEL.onnx...       against the reference device
"""

import argparse
import json
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from agreement import agreement

NETWORKS = ["resnet50", "mobilenet_v2"]
PRECISIONS = ["f32", "f16"]


def output_of(*command: object) -> str:
    return subprocess.run(
        [str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def network(name: str) -> Any:
    """With seeded weights, and batch norm calibrated on noise and then folded into the convolutions."""
    import torch
    import torchvision
    from torch.fx.experimental.optimization import fuse

    torch.manual_seed(0)
    model = getattr(torchvision.models, name)()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.train()(torch.rand(8, 3, 224, 224))
    return fuse(model.eval())


def exported(name: str, folder: Path) -> Path:
    import torch

    path = folder / f"{name}.onnx"
    if not path.exists():
        axes = {"input": {0: "batch"}, "output": {0: "batch"}}
        names = {"input_names": ["input"], "output_names": ["output"], "dynamic_axes": axes}
        torch.onnx.export(network(name), (torch.rand(1, 3, 224, 224),), path, dynamo=False, **names)
    return path


def pytorch_ms(name: str, precision: str, batch: int, seconds: float) -> float:
    """The median time to replay a CUDA graph and fetch its output, in the faster of the two layouts."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    dtype = torch.float16 if precision == "f16" else torch.float32
    medians = []
    for layout in (torch.channels_last, torch.contiguous_format):
        model = network(name).to("cuda", dtype, memory_format=layout)
        pictures = torch.rand(batch, 3, 224, 224).to("cuda", dtype, memory_format=layout)
        fetched = torch.empty(batch, 1000, dtype=dtype, pin_memory=True)
        graph = torch.cuda.CUDAGraph()
        with torch.no_grad():
            for _ in range(3):
                model(pictures)
            torch.cuda.synchronize()
            with torch.cuda.graph(graph):
                fetched.copy_(model(pictures), non_blocking=True)
        times = []
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            graph.replay()
            torch.cuda.synchronize()
            times.append(1000 * (time.perf_counter() - start))
        medians.append(statistics.median(times))
    print(f"<!-- PyTorch: channels last {medians[0]:.3f} ms, plain {medians[1]:.3f} ms -->")
    return min(medians)


def models(options: argparse.Namespace) -> None:
    rows = []
    for name in NETWORKS:
        path = exported(name, options.work)
        for precision in PRECISIONS:
            for batch in (1, 32):
                settings = ["--device", "opencl", "--precision", precision, "--batch", batch]
                ours = json.loads(
                    output_of(
                        options.sluice, "bench", path, *settings, "--seconds", options.seconds, "--json"
                    )
                )
                theirs = pytorch_ms(name, precision, batch, options.seconds)
                resident = ours["resident_median_ms"]
                rows.append(
                    f"| {name} | {precision} | {batch} | {resident:.3f} | {theirs:.3f} "
                    f"| {theirs / resident:.2f} | {ours['median_ms']:.3f} |"
                )
    print("| Model | Precision | Batch | Sluice, ms | PyTorch, ms | Ratio | Sluice with upload, ms |")
    print("|---|---|---|---|---|---|---|", *rows, sep="\n")


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def accuracy(options: argparse.Namespace) -> None:
    """The largest relative L2 error of any output, on a picture, for models with one input."""

    def outputs(path: Path, *settings: object) -> list[np.ndarray]:
        folder = options.work / "outputs"
        shutil.rmtree(folder, ignore_errors=True)
        files = ["--input", options.work / "input.npy", "--output-dir", folder]
        output_of(options.sluice, "infer", path, *settings, *files)
        return [np.load(file) for file in sorted(folder.iterdir())]

    original = cv2.imread(str(options.picture))
    if original is None:
        raise SystemExit(f"cannot read {options.picture}")
    print("| Model | f32 | f16 |\n|---|---|---|")
    for path in options.models:
        (port,) = json.loads(output_of(options.sluice, "inspect", path, "--json"))["inputs"]
        planar = port["shape"][1] == 3
        height, width = port["shape"][2:] if planar else port["shape"][1:3]
        picture = cv2.resize(original, (width, height)).astype(np.float32)[None]
        picture = picture.transpose(0, 3, 1, 2) if planar else picture
        np.save(options.work / "input.npy", np.ascontiguousarray(picture * options.scale))
        expected = outputs(path, "--device", "reference")
        errors = [
            max(map(relative_error, outputs(path, "--device", "opencl", "--precision", precision), expected))
            for precision in PRECISIONS
        ]
        print(f"| {path.stem} | {errors[0]:.1e} | {errors[1]:.1e} |", flush=True)


def write_nv12(video: Path, path: Path) -> tuple[int, int, int]:
    """Gives the width, the height and the number of frames."""
    capture = cv2.VideoCapture(str(video))
    frames = 0
    with path.open("wb") as file:
        while (picture := capture.read()[1]) is not None:
            height, width = picture.shape[:2]
            planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
            file.write(planes[:height].tobytes() + planes[height:].reshape(2, -1).T.tobytes())
            frames += 1
    return width, height, frames


def device_megabytes() -> int:
    return int(output_of("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits").split()[0])


def pipeline(options: argparse.Namespace) -> None:
    clip = options.work / "frames.nv12"
    width, height, frames = write_nv12(options.video, clip)

    def command(device: str, precision: str, *rest: object) -> list[str]:
        return [
            str(word)
            for word in (options.streams, options.model, clip, width, height, device, precision, *rest)
        ]

    def records(device: str, precision: str, batch: int) -> list[dict[str, Any]]:
        output_of(*command(device, precision, batch, min(batch, 4), frames, options.work / "records.jsonl"))
        return [json.loads(line) for line in (options.work / "records.jsonl").read_text().splitlines()]

    in_f32 = records("opencl", "f32", 8)
    print(f"f32 agrees {agreement(in_f32, records('cpu', 'f32', 1)):.3f} with the CPU.\n")
    print("| Precision | Batch | Frames a second | Warm start, s | Agreement with f32 |")
    print("|---|---|---|---|---|")
    for precision in PRECISIONS:
        for batch in options.batch or [1, 8, 16]:
            share = agreement(records("opencl", precision, batch), in_f32)
            timed = json.loads(output_of(*command("opencl", precision, batch, 16, min(batch, 4) * 500)))
            rate, start = timed["frames_a_second"], timed["first_result_seconds"]
            print(f"| {precision} | {batch} | {rate:.0f} | {start:.2f} | {share:.3f} |", flush=True)

    if options.requests:
        samples = []
        with subprocess.Popen(
            command("opencl", "f16", 1, 16, options.requests // 16), stdout=subprocess.DEVNULL
        ) as run:
            while run.poll() is None:
                samples.append(device_megabytes())
                time.sleep(2)
        print(f"Device memory in MB, every 2 s: {samples}. The run's exit status: {run.returncode}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sluice", type=Path, default=Path("build/pipelines/cli/sluice"))
    parser.add_argument("--streams", type=Path, default=Path("build/tests/benchmarks/streams"))
    parser.add_argument(
        "--work", type=Path, default=Path("build/gpu-benchmark"), help="a folder for exports and frames"
    )
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("models")
    command.add_argument("--seconds", type=float, default=1.0)
    command.set_defaults(run=models)
    command = commands.add_parser("accuracy")
    command.add_argument("picture", type=Path)
    command.add_argument("models", type=Path, nargs="+")
    command.add_argument("--scale", type=float, default=1.0, help="of the picture's levels")
    command.set_defaults(run=accuracy)
    command = commands.add_parser("pipeline")
    command.add_argument("model", type=Path)
    command.add_argument("video", type=Path)
    command.add_argument("--batch", type=int, action="append")
    command.add_argument("--requests", type=int, default=0, help="watch device memory over so many")
    command.set_defaults(run=pipeline)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    options.run(options)


if __name__ == "__main__":
    main()
