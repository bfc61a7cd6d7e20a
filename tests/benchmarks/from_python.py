"""Measures the Python package and `sluice process`, beside C++ and Ultralytics. Prints Markdown tables."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from tables import print_heading, print_row

import sluice
from elements.marker_model import write_marker

ROUNDS, FRAMES = 3, 300
# Each is timed from its first result to its last, which leaves out its start.
ULTRALYTICS = (
    "from ultralytics import YOLO; all = YOLO(model, 'detect').predict(source, stream=True, verbose=False)"
)
SLUICE = "import sluice; all = sluice.Analyser(model, threshold=0.25).stream(source)"
TIMED = """import sys, time
model, source = sys.argv[1:]
{}
times = [time.perf_counter() for results in all if results.boxes is not None]
print((len(times) - 1) / (times[-1] - times[0]))"""


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure_calls(build: Path, folder: Path) -> None:
    side = 16
    path = write_marker(folder / "small.onnx", side, side)
    model, analyser = sluice.Model(path, threads=1), sluice.Analyser(path, threads=1)
    values, pixels = np.zeros((1, 3, side, side), np.float32), np.zeros((side, side, 3), np.uint8)
    rounds = []
    for _ in range(5):
        native = map(float, output_of(build / "tests/benchmarks/call-bench", path, side).split())
        calls = (lambda: model.run([values]), lambda: analyser.run(pixels))
        rounds.append(
            [*native, *(1e6 * statistics.median(seconds_of(call) for _ in range(5000)) for call in calls)]
        )
    medians = np.median(rounds, 0)
    print_heading(
        "Median microseconds a call, on a model of 16x16 pixels.", ["Call", "C++", "Python", "More"]
    )
    for name, cpp, python in zip(("Model", "Analyser"), medians[:2], medians[2:], strict=True):
        print_row([name, f"{cpp:.0f}", f"{python:.0f}", f"{python - cpp:.0f}"])


def measure_threads(model: Path, video: Path) -> None:
    analyser, frames = sluice.Analyser(model, threads=1), [cv2.VideoCapture(str(video)).read()[1]] * 60

    def rate(threads: int) -> float:
        with ThreadPoolExecutor(threads) as pool:
            return len(frames) / seconds_of(lambda: list(pool.map(analyser.run, frames)))

    one, two = np.median([(rate(1), rate(2)) for _ in range(5)], 0)
    print(
        f"\nWith threads=1, one Python thread gives {one:.1f} frames a second and two {two:.1f}:"
        f" {two / one:.2f} times.\n"
    )


def measure_peer(build: Path, peer: Path, model: Path, video: Path, folder: Path) -> None:
    clip, pictures = folder / "clip.mp4", folder / "pictures"
    pictures.mkdir()
    for flags, target in ((["-c", "copy"], clip), (["-q:v", "2"], pictures / "%03d.jpg")):
        output_of("ffmpeg", "-i", video, "-frames:v", FRAMES, *flags, target)

    def by_command(source: Path) -> float:
        flags = [
            "--model",
            model,
            "--threshold",
            0.25,
            "--format",
            "jsonl",
            "--overwrite",
            "-o",
            folder / "out",
        ]
        seconds = seconds_of(lambda: output_of(build / "pipelines/cli/sluice", "process", source, *flags))
        return float(json.loads((folder / "out/summary.json").read_text())["total"]["frames"] / seconds)

    print_heading(
        f"Frames a second through {model.name}; the command's include its start.",
        ["Source", "Ultralytics", "Python", "Ratio", "sluice process", "Ratio"],
    )
    for name, source in (("video", clip), ("JPEGs", pictures)):
        rounds = [
            [
                *(
                    float(output_of(python, "-c", TIMED.format(program), model, source).split()[-1])
                    for python, program in ((peer, ULTRALYTICS), (sys.executable, SLUICE))
                ),
                by_command(source),
            ]
            for _ in range(ROUNDS)
        ]
        theirs, ours, command = np.median(rounds, 0)
        print_row(
            [
                name,
                f"{theirs:.1f}",
                f"{ours:.1f}",
                f"{ours / theirs:.2f}",
                f"{command:.1f}",
                f"{command / theirs:.2f}",
            ]
        )


def measure_many_pictures(build: Path, model: Path, video: Path, folder: Path) -> None:
    jpeg = cv2.imencode(".jpg", cv2.VideoCapture(str(video)).read()[1])[1].tobytes()
    print()
    print_heading(
        f"`sluice process` with {model.name}, to jsonl, media and coco.", ["Pictures", "Seconds", "Peak MB"]
    )
    for count in (1000, 10_000):
        pictures = folder / str(count)
        pictures.mkdir()
        for number in range(count):
            (pictures / f"{number}.jpg").write_bytes(jpeg)
        flags = ["--model", model, "--format", "jsonl,media,coco", "-o", folder / f"out-{count}"]
        output_of(
            "/usr/bin/time",
            "-f",
            "%e %M",
            "-o",
            folder / "time",
            build / "pipelines/cli/sluice",
            "process",
            pictures,
            *flags,
        )
        seconds, kilobytes = (folder / "time").read_text().split()
        print_row([count, seconds, f"{int(kilobytes) / 1000:.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark python", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peer", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "model", type=Path, help="a detector; for the part peer, one that Ultralytics exported"
    )
    parser.add_argument("video", type=Path)
    parser.add_argument("parts", nargs="+", choices=["calls", "threads", "peer", "pictures"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "calls": lambda: measure_calls(given.build, Path(scratch)),
            "threads": lambda: measure_threads(given.model, given.video),
            "peer": lambda: measure_peer(given.build, given.peer, given.model, given.video, Path(scratch)),
            "pictures": lambda: measure_many_pictures(given.build, given.model, given.video, Path(scratch)),
        }
        for part in given.parts:
            parts[part]()


if __name__ == "__main__":
    main()
