"""Networks in f16 beside torch.compile, with seeded weights. Each case has a process of its own."""

import json
import math
import multiprocessing
import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tables import print_heading, print_row

SIDES = {"resnet50": 224, "yolo11n": 640, "vit_base_patch16_224": 224}
BATCHES = (1, 32)
F16 = ["--device", "opencl", "--precision", "f16"]


def output_of(*command: object, **settings: str) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | settings
    ).stdout


def pictures_of(video: Path, side: int, count: int) -> np.ndarray:
    """Frames from all over the clip, letterboxed, as planar RGB from 0 to 1."""
    capture = cv2.VideoCapture(str(video))
    pictures = np.full((count, side, side, 3), 114, np.uint8)
    for index, picture in enumerate(pictures):
        capture.set(cv2.CAP_PROP_POS_FRAMES, index * capture.get(cv2.CAP_PROP_FRAME_COUNT) // count)
        height = side * 9 // 16
        picture[(side - height) // 2 :][:height] = cv2.resize(capture.read()[1], (side, height))
    return np.ascontiguousarray(pictures[..., ::-1].transpose(0, 3, 1, 2), np.float32) / 255


def network(name: str, video: Path) -> Any:
    """Batch norm is calibrated on the clip, and then folded into the convolutions."""
    import torch

    torch.manual_seed(0)
    if name.startswith("vit"):
        import timm

        return timm.create_model(name).eval()
    if name == "resnet50":
        import torchvision

        model = torchvision.models.resnet50()
    else:
        from ultralytics.nn.tasks import DetectionModel

        model = DetectionModel(f"{name}.yaml", verbose=False)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    pictures = torch.from_numpy(pictures_of(video, SIDES[name], 6))
    with torch.no_grad():
        model.train()(pictures)
        if name == "resnet50":
            from torch.fx.experimental.optimization import fuse

            return fuse(model.eval())
        model = model.eval().fuse(verbose=False)
        head = model.model[-1]
        head.export, head.format = True, "onnx"
        # Seeded weights find nothing. This makes some thirty cells of a frame pass, as a few objects would.
        for branch in head.cv3:
            branch[-1].bias.zero_()
        logits = torch.logit(model(pictures)[:, 4:].amax(1))
        for branch in head.cv3:
            branch[-1].weight *= 8
            branch[-1].bias -= 8 * logits.topk(30).values[:, -1].median() + math.log(3)
    return model


def export(model: Any, name: str, batch: int, folder: Path) -> Path:
    import torch

    path = folder / f"{name}-{batch}.onnx"
    if not path.exists():
        with torch.no_grad():
            torch.onnx.export(model, (torch.rand(batch, 3, SIDES[name], SIDES[name]),), path, dynamo=False)
    return path


def torch_ms(compiled: Any, pictures: Any) -> float:
    """The median time to replay a CUDA graph that ends with the output on the host, in f32."""
    import torch

    torch.backends.cudnn.benchmark = True
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        for _ in range(3):
            fetched = compiled(pictures).float().cpu().contiguous().pin_memory()
        with torch.cuda.graph(graph):
            fetched.copy_(compiled(pictures).float(), non_blocking=True)
    times, end = [], time.perf_counter() + 1
    while (start := time.perf_counter()) < end:
        graph.replay()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def serve_case(name: str, batch: int, kit: Path, pipe: Connection) -> None:
    """Says when it has exported and when it has compiled, and times PyTorch when it is asked to."""
    import torch
    from torch._inductor import config

    torch.set_num_threads(2)
    model = network(name, kit / "h264.mp4")
    path = export(model, name, batch, kit)
    pictures = torch.from_numpy(pictures_of(kit / "h264.mp4", SIDES[name], 2)).repeat(batch, 1, 1, 1)[:batch]
    np.save(path.with_suffix(".in.npy"), pictures.numpy())
    pipe.send(path)
    torch.backends.cudnn.allow_tf32 = False
    config.freezing = True
    with torch.no_grad():
        if name == "yolo11n":
            model.model[-1].shape = None  # its anchors are made anew, on the GPU
        np.save(path.with_suffix(".out.npy"), model.cuda()(pictures.cuda()).cpu().numpy())
        model = model.to(torch.float16, memory_format=torch.channels_last)
        pictures = pictures.to("cuda", torch.float16, memory_format=torch.channels_last)
        model(pictures)
        compiled = torch.compile(model)
        halves = compiled(pictures).float().cpu().numpy()
    pipe.send(relative_error(halves, np.load(path.with_suffix(".out.npy"))))
    pipe.recv()
    # cuDNN keeps its choices by thread, so a new one times its kernels again, now that the GPU is quiet.
    pipe.send(ThreadPoolExecutor().submit(torch_ms, compiled, pictures).result())


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def sluice_ms(path: Path) -> float:
    report = json.loads(output_of("sluice", "bench", path, *F16, "--seconds", 0.5, "--json"))
    return float(report["resident_median_ms"])


def sluice_error(path: Path) -> float:
    folder = path.with_suffix(".outputs")
    output_of("sluice", "infer", path, *F16, "--input", path.with_suffix(".in.npy"), "--output-dir", folder)
    return relative_error(np.load(next(folder.iterdir())), np.load(path.with_suffix(".out.npy")))


def measure(kit: Path, tries: int) -> None:
    spawn, cases = multiprocessing.get_context("spawn"), []
    for name in SIDES:
        for batch in BATCHES:
            ours, theirs = spawn.Pipe()
            spawn.Process(target=serve_case, args=(name, batch, kit, theirs), daemon=True).start()
            theirs.close()
            cases.append((name, batch, ours))
    paths = [pipe.recv() for _, _, pipe in cases]

    def load(path: Path, **settings: str) -> None:
        output_of("sluice", "inspect", path, *F16, **settings)

    # The driver builds one kernel at a time in a process, so many build the variants that tuning will time.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = [
            pool.submit(load, path, SLUICE_OPENCL_VARIANT=str(n)) for n in range(tries) for path in paths
        ]
        for build in builds:
            build.result()
    errors = [pipe.recv() for _, _, pipe in cases]
    untuned = [sluice_ms(path) for path in paths]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda path: load(path, SLUICE_OPENCL_TUNE=str(tries)), paths))
        our_errors = list(pool.map(sluice_error, paths))

    print_heading(
        "Milliseconds a batch, in f16. Errors are relative L2, against PyTorch in f32.",
        ["Model", "Batch", "Untuned", "Tuned", "torch.compile", "Ratio", "Our error", "Its error"],
    )
    ratios = []
    for index, (name, batch, pipe) in enumerate(cases):
        tuned = sluice_ms(paths[index])
        pipe.send("time it")
        peer = pipe.recv()
        ratios.append(peer / tuned)
        times = [f"{ms:.3f}" for ms in (untuned[index], tuned, peer)]
        print_row(
            [name, batch, *times, f"{ratios[-1]:.2f}", f"{our_errors[index]:.1e}", f"{errors[index]:.1e}"]
        )
    print(f"\nThe ratios' geometric mean is {statistics.geometric_mean(ratios):.2f}.")
