import collections

import pytest

from elements.marker_model import write_marker
from pipelines.run.recording.footage import HEIGHT, WIDTH, film, save


class Card:
    """Stands in for a GPU: its decoder, CUDA's driver, and PoCL made to share memory with that."""

    def __init__(self, folder, build_dir, gst_env):
        self.folder = folder
        folder.mkdir()
        (folder / "interop").touch()
        self.env = {
            "GST_PLUGIN_PATH": f"{gst_env['GST_PLUGIN_PATH']}:{build_dir}/tests/elements/memory",
            "GST_REGISTRY": gst_env["GST_REGISTRY"] + "-with-card",
            "LD_LIBRARY_PATH": str(build_dir / "tests/devices/cuda"),
            "LD_PRELOAD": str(build_dir / "tests/devices/libfaulty-opencl.so"),
            "OCL_ICD_VENDORS": "pocl.icd",
            "POCL_CACHE_DIR": str(build_dir / "pocl-cache"),
            "SLUICE_TEST_FAULTS": str(folder),
            "SLUICE_TEST_MEMORY": "CUDAMemory",
        }

    def gives(self, memory):
        self.env["SLUICE_TEST_MEMORY"] = memory

    def calls(self):
        """The sizes of what CUDA was asked for since the last call of this, by kind."""
        calls, log = collections.defaultdict(list), self.folder / "cuda.log"
        for line in log.read_text().splitlines() if log.exists() else []:
            calls[line.split()[0]].append(int(line.split()[1]))
        log.unlink(missing_ok=True)
        return calls


@pytest.fixture
def card(tmp_path, build_dir, gst_env):
    return Card(tmp_path / "card", build_dir, gst_env)


@pytest.fixture
def video(tmp_path):
    """80 numbered frames, with a visitor in those from 45 to 54."""
    return save(film(80, (45, 55)), tmp_path / "video.mp4", "-c:v libx264 -crf 12 -g 10 -sc_threshold 0")


@pytest.fixture
def marker(tmp_path):
    return write_marker(tmp_path / "marker.onnx", WIDTH, HEIGHT)
