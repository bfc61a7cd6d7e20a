"""The package of the build folder, imported into the tests' own process."""

import importlib
import sys

import numpy as np
import pytest

from conftest import run
from elements.marker_model import write_marker


@pytest.fixture(scope="session")
def package_path(build_dir):
    return build_dir / "pipelines/library/python"


@pytest.fixture(scope="session")
def sluice(package_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(package_path)
        return importlib.import_module("sluice")


@pytest.fixture
def marker(tmp_path):
    return write_marker(tmp_path / "marker.onnx")


@pytest.fixture
def red_at():
    """64x64 pixels with a red square of 16 at (x, 8)."""

    def draw(x):
        pixels = np.zeros((64, 64, 3), np.uint8)
        pixels[8:24, x : x + 16, 0] = 255
        return pixels

    return draw


@pytest.fixture
def clip(tmp_path, red_at):
    """Two seconds, in which the square moves right by 2 in each of 20 frames."""
    np.stack([red_at(2 * number) for number in range(20)]).tofile(tmp_path / "clip.rgb")
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "64x64", "-r", "10", "-i"]
    run(["ffmpeg", *source, tmp_path / "clip.rgb", "-c:v", "ffv1", tmp_path / "a ! clip.mkv"])
    return tmp_path / "a ! clip.mkv"


@pytest.fixture
def program(package_path, marker, tmp_path):
    """Runs a text in a Python of its own, beside marker.onnx, for what forks, signals or exits."""

    def call(text, path=package_path, **options):
        return run(
            [sys.executable, "-c", text], cwd=tmp_path, env={"PYTHONPATH": path}, timeout=60, **options
        )

    return call
