"""Runs many small models in a few processes, through tests/oracle/run_cases.cpp."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def write_inputs(folder, arrays):
    for index, array in enumerate(arrays):
        np.save(folder / f"input-{index}.npy", array)


def read_result(folder, device):
    """The outputs, or the text of the refusal."""
    refusal = folder / f"{device}-refusal.txt"
    if refusal.exists():
        return refusal.read_text().partition("model.onnx: ")[2] or refusal.read_text()
    return [np.load(folder / f"{device}-{i}.npy") for i in range(len(list(folder.glob(f"{device}-*.npy"))))]


def run_cases(build_dir, device, folders):
    """Each folder holds model.onnx or model.tflite, and its inputs. Gives each one's result."""

    def run_share(share):
        finished = subprocess.run(
            [build_dir / "tests/oracle/run-cases", device, *share],
            env=os.environ | {"SLUICE_CACHE_DIR": folders[0].parent / "cache"},
            capture_output=True,
            text=True,
            timeout=3600,
        )
        assert finished.returncode == 0, finished.stderr.splitlines()[-3:]

    # An OpenCL driver builds kernels for nearly every case, and one at a time in each process.
    processes = min(len(os.sched_getaffinity(0)), len(folders))
    with ThreadPoolExecutor(processes) as pool:
        list(pool.map(run_share, [folders[first::processes] for first in range(processes)]))
    return [read_result(folder, device) for folder in folders]
