"""The time of one inference, beside ONNX Runtime, OpenVINO, ncnn and MNN, or for TFLite files LiteRT."""

import argparse
import html
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from tables import print_heading, print_row

PEER = [sys.executable, str(Path(__file__).resolve().with_name("peer.py"))]


def report_of(command: list[str], environment: dict[str, str], folder: str) -> dict[str, float]:
    """A peer that cannot run a model takes for ever. Some keep their converted files in `folder`."""
    result = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | environment, cwd=folder
    )
    if result.returncode != 0:
        print(f"{' '.join(command)} failed:\n{result.stderr}", file=sys.stderr)
        return {"median_ms": math.inf} if command[: len(PEER)] == PEER else sys.exit(1)
    [line] = [line for line in result.stdout.splitlines() if line.startswith("{")]  # MNN prints more
    report: dict[str, float] = json.loads(line)
    return report


def engines_for(arguments: argparse.Namespace) -> dict[str, list[str]]:
    """Sluice first. ONNX Runtime has no bf16 on CPUs, and cannot be held to an instruction set."""
    sluice = [str(arguments.build.resolve() / "pipelines/cli/sluice"), "bench", "--json"]
    is_tflite = [model.suffix == ".tflite" for model in arguments.models]
    if any(is_tflite):
        if not all(is_tflite) or arguments.avx2 or arguments.precision == "bf16":
            sys.exit("TFLite files have another peer: give them on their own, and without --avx2 or bf16")
        return {"Sluice": sluice, f"LiteRT {version('ai-edge-litert')}, XNNPACK": [*PEER, "litert"]}
    openvino = f"OpenVINO {version('openvino')}"
    if arguments.precision == "bf16":
        return {"Sluice": [*sluice, "--precision", "bf16"], openvino: [*PEER, "openvino", "--hint", "bf16"]}
    engines = {"Sluice": sluice}
    if not arguments.avx2:
        engines[f"ONNX Runtime {version('onnxruntime')}"] = [*PEER, "onnxruntime"]
    engines[openvino] = [*PEER, "openvino"]
    if arguments.precision == "int8":
        engines["The same, the rest in bf16"] = [*PEER, "openvino", "--hint", "bf16"]
    if arguments.all_peers:
        if arguments.precision != "f32" or arguments.avx2:
            sys.exit("ncnn and MNN are timed in f32 only, and cannot be held to AVX2")
        engines |= {f"{name} {version(name)}": [*PEER, name.lower()] for name in ["ncnn", "MNN"]}
    return engines


def write_plot(path: Path, ratios: dict[str, float]) -> None:
    left, unit, row = 230, 420 / max(*ratios.values(), 1), 20
    height = row * len(ratios) + 44
    shapes = [f'<rect width="720" height="{height}" fill="white"/>']
    for index, (name, ratio) in enumerate(ratios.items()):
        y = 8 + row * index
        shapes += [
            f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{html.escape(name)}</text>',
            f'<rect x="{left}" y="{y}" width="{ratio * unit:.0f}" height="{row - 4}" fill="#3b7ea1"/>',
            f'<text x="{left + ratio * unit + 6:.0f}" y="{y + 12}">{ratio:.2f}x</text>',
        ]
    shapes += [
        f'<path d="M{left + unit:.0f} 4V{height - 28}" stroke="black"/>',
        f'<text x="{left + unit:.0f}" y="{height - 12}" text-anchor="middle">the faster peer</text>',
    ]
    font = 'font-family="sans-serif" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" {font}>'
    path.write_text("\n".join([opening, *shapes, "</svg>\n"]))


def rounds_of(
    arguments: argparse.Namespace, engines: dict[str, list[str]], model: Path, threads: int
) -> dict[str, list[dict[str, float]]]:
    environment = {"SLUICE_CPU_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"} if arguments.avx2 else {}
    job = [str(model.resolve()), "--threads", str(threads), "--seconds", str(arguments.seconds)]
    job += [word for shape in arguments.shape for word in ("--shape", shape)]
    names = list(engines)
    reports: dict[str, list[dict[str, float]]] = {name: [] for name in names}
    with tempfile.TemporaryDirectory() as folder:
        for turn in range(arguments.rounds):
            # Each engine takes its turn to go first.
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                failed = any(report["median_ms"] == math.inf for report in reports[name])
                reports[name].append(
                    reports[name][-1] if failed else report_of(engines[name] + job, environment, folder)
                )
    return reports


def compare_models(arguments: argparse.Namespace) -> None:
    engines = engines_for(arguments)
    print_heading(
        f"{arguments.precision}{' on AVX2' if arguments.avx2 else ''}, in ms: "
        f"the median of {arguments.rounds} interleaved rounds of {arguments.seconds:g} s. "
        "The ratio is the faster peer's time over Sluice's: above 1, Sluice is faster.",
        ["Model", "Threads", *engines, "Ratio", "Ratio by round", "Sluice, GFLOP/s a thread"],
    )
    ratios = {}
    for model in arguments.models:
        for threads in arguments.threads or [1, 2]:
            reports = rounds_of(arguments, engines, model, threads)
            times = [[report["median_ms"] for report in rounds] for rounds in reports.values()]
            ours, *peers = medians = [statistics.median(rounds) for rounds in times]
            spread = [min(others) / own for own, *others in zip(*times, strict=True)]
            ratio = ratios[f"{model.stem}, {threads} thread{'s' * (threads > 1)}"] = min(peers) / ours
            rate = 1000 * reports["Sluice"][0]["gflop"] / ours / threads
            figures = [f"{figure:.2f}" if figure < math.inf else "fails" for figure in (*medians, ratio)]
            print_row(
                [model.stem, threads, *figures, f"{min(spread):.2f} to {max(spread):.2f}", f"{rate:.0f}"]
            )
    # A model that no peer runs says nothing of speed.
    ratios = {name: ratio for name, ratio in ratios.items() if ratio < math.inf}
    mean = statistics.geometric_mean(ratios.values())
    print(f"\nGeometric mean {mean:.2f}, least {min(ratios.values()):.2f}.")
    if arguments.plot:
        write_plot(arguments.plot, ratios)
