"""Sixteen files of 1080p at once, from the bitstream to records."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from gpu_networks import F16, export, network, output_of
from tables import print_heading, print_row

from agreement import agreement
from worker import read_records

STREAMS, CLIP_FRAMES = 16, 250
DETECT = "! sluicedetect model=yolox.onnx device=auto ! sluicetrack"
CASCADE = (
    "! sluicedetect model=yolo11n-1.onnx device=auto precision=f16 ! sluicetrack"
    " ! sluiceclassify model=resnet50-1.onnx device=auto precision=f16 object-class="
    + ",".join(map(str, range(80)))
)
FOUR_CORES = ("taskset", "-c", "0-3")


def device_megabytes() -> float:
    import pynvml

    pynvml.nvmlInit()
    return float(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used / 1e6)


def looped(codec: str, times: int) -> str:
    name = f"{codec}-{times}.mp4"
    if not Path(name).exists():
        parts = f" filesrc location={codec}.mp4 ! qtdemux ! queue ! joined." * times
        output_of(
            "gst-launch-1.0",
            "-q",
            *f"concat name=joined ! {codec}parse ! mp4mux ! filesink location={name}{parts}".split(),
        )
    return name


@dataclass
class Run:
    samples: np.ndarray  # of seconds since the start, records, CPU seconds and the GPU's megabytes
    records: list[Path]
    log: str

    def first_result(self) -> float:
        return float(self.samples[self.samples[:, 1] > 0][0, 0])

    def steady(self) -> tuple[float, float]:
        """Frames a second and cores, while all streams run."""
        done = self.samples[:, 1] / self.samples[-1, 1]
        first, last = self.samples[(done > 0.35) & (done < 0.85)][[0, -1]]
        seconds, frames, cpu, _ = last - first
        return frames / seconds, cpu / seconds

    def reaches(self, rate: float) -> float:
        """The start of the first second in which it had that rate."""
        times, counts = self.samples[:, 0], self.samples[:, 1]
        fast = times[np.interp(times + 1, times, counts) - counts >= rate]
        return float(fast[0]) if fast.size else float("inf")


def launch(
    video: str,
    stages: str,
    prefix: tuple[str, ...] = (),
    streams: int = STREAMS,
    limit: float = 600,
    **settings: str,
) -> Run:
    folder = Path(tempfile.mkdtemp())
    files = [folder / f"{number}.jsonl" for number in range(streams)]
    line = " ".join(f"sluicesrc uri={video} {stages} ! sluicepublish uri={file} ! fakesink" for file in files)
    readers = [file.open("w+b") for file in files]
    samples, records, start = [], 0, time.monotonic()
    with (folder / "log").open("w") as log:
        command = [*prefix, "gst-launch-1.0", "-e", "--no-fault", *line.split()]
        process = psutil.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
    while process.poll() is None:
        records += sum(reader.read().count(b"\n") for reader in readers)
        samples.append((time.monotonic() - start, records, sum(process.cpu_times()[:2]), device_megabytes()))
        if samples[-1][0] > limit:
            process.terminate()
        time.sleep(0.1)
    run = Run(np.array(samples), files, (folder / "log").read_text())
    if records == 0 or (process.returncode != 0 and samples[-1][0] <= limit):
        raise SystemExit(f"gst-launch-1.0 gave {process.returncode}:\n{run.log[-2000:]}")
    return run


def decoding_rate(codec: str) -> float:
    """Of the decoders alone, with their frames left on the card."""
    stream = f"filesrc location={looped(codec, 6)} ! qtdemux ! {codec}parse ! nv{codec}dec"
    said = output_of(
        "gst-launch-1.0", *f"{stream} ! video/x-raw(memory:CUDAMemory) ! fakesink".split() * STREAMS
    )
    return STREAMS * 6 * CLIP_FRAMES / float(said.split("ended after 0:00:")[1].split()[0])


def measure_detection() -> None:
    """Its first run finds the caches empty, and fills them for the others."""
    limits = {codec: decoding_rate(codec) for codec in ("h264", "h265")}
    os.environ.update(SLUICE_CACHE_DIR=tempfile.mkdtemp(), CUDA_CACHE_PATH=tempfile.mkdtemp())
    bare = launch(looped("h264", 1), "", ())
    cold = launch(looped("h264", 60), DETECT, (), STREAMS, 25)
    print_heading(
        "YOLOX-nano, tracking and records, on four cores.",
        ["Codec", "Frames a second", "Decoders'", "Share", "Cores"],
    )
    for codec, limit in limits.items():
        warm = launch(looped(codec, 10 if codec == "h264" else 20), DETECT, FOUR_CORES)
        rate, cores = warm.steady()
        print_row([codec, f"{rate:.0f}", f"{limit:.0f}", f"{rate / limit:.2f}", f"{cores:.1f}"])
    print(
        f"\nSeconds to the first record: {bare.first_result():.1f} with no model,"
        f" {cold.first_result():.1f} from empty caches, {warm.first_result():.1f} from warm ones. From empty"
        f" caches, 85% of the decoders' rate comes at {cold.reaches(0.85 * limits['h264']):.1f}."
    )
    runs = [
        launch(
            "h264.mp4",
            f"{memory} ! sluicedetect model=yolox.onnx threshold=0.2 device={device}",
            (),
            1,
        )
        for memory, device in (("", "opencl"), ("! video/x-raw", "opencl"), ("! video/x-raw", "cpu"))
    ]
    on_card, *others = (read_records(run.records[0]) for run in runs)
    shares = [agreement(on_card, other) for other in others]
    print(
        f"From CUDA's memory, boxes agree {shares[0]:.3f} with the host's and {shares[1]:.3f} with the CPU's."
    )


def kernel_ms(model: Path) -> float:
    """For a picture of a batch of 32, with no transfer."""
    report = json.loads(output_of("sluice", "bench", model, *F16, "--seconds", 0.3, "--profile", "--json"))
    return float(sum(command["median_ms"] for command in report["profile"]) / 32)


def measure_cascade(kit: Path) -> None:
    Path("yolo11n-1.toml").write_text('family = "yolov8"\n[detect]\nmax-objects = 4\n')
    Path("resnet50-1.toml").write_text('[input]\nrange = [0, 1]\n[classify]\ndecoder = "labels"\n')
    models = {name: network(name, kit / "h264.mp4") for name in ("yolo11n", "resnet50")}
    for name, model in models.items():
        export(model, name, 1, kit)
    warming = subprocess.Popen(
        ["sluice", "inspect", export(models["yolo11n"], "yolo11n", 32, kit), *F16],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    launch(looped("h264", 60), CASCADE, (), STREAMS, 40)  # builds the kernels
    warming.wait()
    run = launch(looped("h264", 12), CASCADE)
    rate, cores = run.steady()
    objects = np.mean(
        [
            sum(bool(found["attributes"]) for found in record["objects"])
            for record in read_records(run.records[0])
        ]
    )
    detector, classifier = (kernel_ms(export(model, name, 32, kit)) for name, model in models.items())
    alone, decoders = 1000 / (detector + objects * classifier), decoding_rate("h264")
    print_heading(
        "YOLO11n, tracking, ResNet-50 and records, in f16.",
        ["Objects a frame", "Frames a second", "Networks'", "Decoders'", "Share of the slower", "Cores"],
    )
    print_row(
        [
            f"{objects:.1f}",
            f"{rate:.0f}",
            f"{alone:.0f}",
            f"{decoders:.0f}",
            f"{rate / min(alone, decoders):.2f}",
            f"{cores:.1f}",
        ]
    )


def measure_memory(frames: int) -> None:
    run = launch(looped("h265", -(-frames // STREAMS // CLIP_FRAMES)), DETECT)
    steps = [
        run.samples[run.samples[:, 1] >= share * run.samples[-1, 1]][0] for share in (0.1, 0.3, 0.5, 0.7, 0.9)
    ]
    print(
        f"Over {run.samples[-1, 1]:.0f} frames, the GPU's megabytes are",
        *(f"{step[3]:.0f}" for step in steps),
    )


def measure_full_card() -> None:
    import torch

    for spare in (1500, 700):
        ballast = torch.empty(torch.cuda.mem_get_info()[0] - spare * 10**6, dtype=torch.uint8, device="cuda")
        run = launch("h264.mp4", DETECT)
        del ballast
        torch.cuda.empty_cache()
        whole = sum(
            [record["frame"] for record in read_records(file)] == list(range(CLIP_FRAMES))
            for file in run.records
        )
        warnings = [line.split(": ", 3)[-1] for line in run.log.splitlines() if line.startswith("WARNING")]
        print(
            f"With {spare} MB free, {whole} of {STREAMS} files are whole. There are {len(warnings)} warnings:"
        )
        print(*sorted(set(warnings))[:4], sep="\n")
