import cv2
import numpy as np
import pytest

from conftest import run
from elements.marker_model import write_marker


@pytest.fixture
def marker(tmp_path):
    return write_marker(tmp_path / "marker.onnx")


@pytest.fixture
def picture(tmp_path):
    """picture("a/b.png", x) writes 64x64 pixels with a red square of 16 at (x, 8)."""

    def write(name, x=8):
        pixels = np.zeros((64, 64, 3), np.uint8)
        pixels[8:24, x : x + 16, 2] = 255
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(path.suffix, pixels)[1])
        return path

    return write


@pytest.fixture
def film(tmp_path):
    """film("a.mp4", *ffmpeg's flags) has 20 frames of 128x128, with a red square of 32 at (4n, 16)."""
    frames = np.zeros((20, 128, 128, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[16:48, 4 * number : 4 * number + 32, 0] = 255
    frames.tofile(tmp_path / "film.rgb")

    def write(name, *flags):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "128x128", "-r", "10", "-i"]
        run(
            [
                "ffmpeg",
                "-v",
                "error",
                "-y",
                *source,
                tmp_path / "film.rgb",
                *flags,
                "-pix_fmt",
                "yuv420p",
                path,
            ]
        )
        return path

    return write


@pytest.fixture
def process(sluice, marker, tmp_path, gst_env):
    """process(input, *flags) runs the marker model, or another `model`, into the folder "out"."""

    def call(*words, model=marker, **options):
        return sluice("process", "--model", model, "-o", "out", *words, cwd=tmp_path, env=gst_env, **options)

    return call


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
