"""Measures Sluice on an NVIDIA card. scripts/benchmark-gpu runs this, with the kit in SLUICE_KIT."""

import argparse
import os
from pathlib import Path

import gpu_cameras
import gpu_files
import gpu_networks


def main() -> None:
    kit = Path(os.environ["SLUICE_KIT"])
    options = argparse.Namespace()
    parts = {
        "networks": lambda: gpu_networks.measure(kit, options.tries),
        "files": gpu_files.measure_detection,
        "cascade": lambda: gpu_files.measure_cascade(kit),
        "cameras": lambda: gpu_cameras.measure_cameras(options.cameras),
        "reconnections": gpu_cameras.measure_reconnections,
        "memory": lambda: gpu_files.measure_memory(options.frames),
        "full-card": gpu_files.measure_full_card,
    }
    parser = argparse.ArgumentParser(prog="scripts/benchmark-gpu run KIT", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--tries", type=int, default=6, help="for networks: variants of a layer to time")
    parser.add_argument("--cameras", type=int, default=100)
    parser.add_argument("--frames", type=int, default=1_000_000, help="for memory")
    parser.parse_args(namespace=options)
    os.chdir(kit)
    for part in options.parts:
        parts[part]()


if __name__ == "__main__":
    main()
