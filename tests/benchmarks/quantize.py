"""What `sluice quantize` gains in speed, and how well its files agree with f32 on other footage."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from changes import agreed, run
from tables import print_heading, print_row


def sluice(arguments: argparse.Namespace, *words: object) -> str:
    command = [arguments.build / "pipelines/cli/sluice", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def milliseconds(arguments: argparse.Namespace, model: Path) -> float:
    report = json.loads(
        sluice(arguments, "bench", model, "--json", "--threads", 1, "--seconds", arguments.seconds)
    )
    return float(report["median_ms"])


def measure_quantize(arguments: argparse.Namespace) -> None:
    print_heading(
        f"Calibrated on {arguments.calibrate.name}. "
        f"One thread, in ms: the median of {arguments.rounds} interleaved rounds of {arguments.seconds:g} s.",
        ["Model", "f32", "int8", "Ratio", *(f"Agreement on {video.name}" for video in arguments.video)],
    )
    ratios = []
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder) / f"{model.stem}.slb"
            sluice(arguments, "quantize", model, "--calibrate", arguments.calibrate, "-o", saved)
            rounds = [
                [milliseconds(arguments, one) for one in (model, saved)] for _ in range(arguments.rounds)
            ]
            wide, narrow = (statistics.median(column) for column in zip(*rounds, strict=True))
            ratios.append(wide / narrow)
            shares = [
                agreed(run(arguments, saved, video), run(arguments, model, video))
                for video in arguments.video
            ]
        print_row([model.stem, f"{wide:.2f}", f"{narrow:.2f}", f"{ratios[-1]:.2f}", *shares])
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}.")
