"""Measures Sluice and prints a Markdown table. Use a machine that is doing nothing else."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

PEER = Path(__file__).with_name("peer.py")


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |", flush=True)


def print_heading(method: str, columns: list[str]) -> None:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    print(f"{cpu[1] if cpu else os.uname().machine}, {len(os.sched_getaffinity(0))} cores. {method}\n")
    print_row(columns)
    print_row(["---"] + ["---:"] * (len(columns) - 1))


def median_ms(command: list[str]) -> float:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return float(json.loads(result.stdout)["median_ms"])


def compare_models(arguments: argparse.Namespace) -> None:
    engines = {
        "Sluice": [str(arguments.build / "pipelines/cli/sluice"), "bench", "--json"],
        f"ONNX Runtime {version('onnxruntime')}": [sys.executable, str(PEER), "onnxruntime"],
        f"OpenVINO {version('openvino')}": [sys.executable, str(PEER), "openvino"],
    }
    print_heading(
        f"Float32, in ms: the median of {arguments.rounds} interleaved rounds of {arguments.seconds:g} s. "
        "The ratio is the faster peer's time over Sluice's: above 1, Sluice is faster.",
        ["Model", "Threads", *engines, "Ratio", "Ratio by round"],
    )
    names = list(engines)
    for model in arguments.models:
        for threads in arguments.threads or [1, 2]:
            job = [str(model), "--threads", str(threads), "--seconds", str(arguments.seconds)]
            job += [word for shape in arguments.shape for word in ("--shape", shape)]
            times: dict[str, list[float]] = {name: [] for name in names}
            for turn in range(arguments.rounds):
                # Each engine takes its turn to go first.
                for name in names[turn % len(names) :] + names[: turn % len(names)]:
                    times[name].append(median_ms(engines[name] + job))
            ours, *peers = medians = [statistics.median(rounds) for rounds in times.values()]
            ratios = [min(others) / own for own, *others in zip(*times.values(), strict=True)]
            figures = [f"{figure:.2f}" for figure in (*medians, min(peers) / ours)]
            print_row([model.stem, threads, *figures, f"{min(ratios):.2f} to {max(ratios):.2f}"])


def quoted(path: Path) -> str:
    return '"' + str(path.resolve()).replace("\\", "\\\\").replace('"', '\\"') + '"'


def run_pipeline(model: Path, video: Path, environment: dict[str, str]) -> tuple[int, float, float, float]:
    """Frames, frames a second after the first, peak resident MB, and seconds to the first record."""
    command = ["gst-launch-1.0", "-q", "filesrc", f"location={quoted(video)}", "!", "decodebin", "!"]
    command += ["sluicedetect", f"model={quoted(model)}", "!", "sluicepublish", "uri=-", "!"]
    command += ["sluiceoverlay", "!", "videoconvert", "!", "fakesink"]
    with tempfile.TemporaryDirectory() as cache:
        start = time.monotonic()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, env=environment | {"SLUICE_CACHE_DIR": cache}
        ) as process:
            arrivals = [time.monotonic() for _ in process.stdout or []]
            _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or len(arrivals) < 2:
        sys.exit(f"{' '.join(command)} failed, or gave fewer than two records")
    rate = (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])
    return len(arrivals), rate, usage.ru_maxrss * 1024 / 1e6, arrivals[0] - start


def measure_pipeline(arguments: argparse.Namespace) -> None:
    environment = os.environ | {"GST_PLUGIN_PATH": str(arguments.build / "elements")}
    # GStreamer scans its plugins once after they change, which is no part of what is measured.
    subprocess.run(
        ["gst-inspect-1.0", "sluicedetect"], env=environment, check=True, stdout=subprocess.DEVNULL
    )
    print_heading(
        f"Decode, detect, publish and draw, from a cold cache: the median of {arguments.rounds} runs.",
        ["Model", "Video", "Frames", "Frames a second", "Peak memory, MB", "First record, s"],
    )
    for video in arguments.videos:
        runs = [run_pipeline(arguments.model, video, environment) for _ in range(arguments.rounds)]
        frames, rate, memory, first = (statistics.median(column) for column in zip(*runs, strict=True))
        print_row(
            [arguments.model.stem, video.name, int(frames), f"{rate:.1f}", f"{memory:.0f}", f"{first:.2f}"]
        )


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    modes = parser.add_subparsers(required=True, metavar="{models,pipeline}")

    models = modes.add_parser("models", help="time of one inference, beside ONNX Runtime and OpenVINO")
    models.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    models.add_argument(
        "--threads", type=positive, action="append", help="may be repeated (default: 1 and 2)"
    )
    models.add_argument("--rounds", type=positive, default=5)
    models.add_argument("--seconds", type=float, default=2, help="for each engine in each round")
    models.add_argument("--shape", action="append", default=[], metavar="NAME=1x3x320x320")
    models.set_defaults(measure=compare_models)

    pipeline = modes.add_parser("pipeline", help="frame rate, peak memory and time to the first record")
    pipeline.add_argument("model", type=Path, metavar="MODEL")
    pipeline.add_argument("videos", type=Path, nargs="+", metavar="VIDEO")
    pipeline.add_argument("--rounds", type=positive, default=3)
    pipeline.set_defaults(measure=measure_pipeline)

    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
