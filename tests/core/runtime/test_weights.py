"""A model's weights are held once, on disk and in memory, and a bad cache never changes a result."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from onnx import helper

from samples import assert_close, noise, run_onnxruntime, save_model

ROOT = Path(__file__).parents[3]
INPUTS = {"x": noise(1, 3, 8, 8)}


def wide_model(path, layers=2, channels=512, **options):
    """Pointwise convolutions of any batch and size. Each but the first has `channels` squared weights."""
    nodes, constants, value = [], {}, "x"
    for i in range(layers + 1):
        constants[f"w{i}"] = noise(channels, channels if i else 3, 1, 1, seed=i, scale=channels**-0.5)
        nodes += [
            helper.make_node("Conv", [value, f"w{i}"], [f"sum{i}"]),
            helper.make_node("Tanh", [f"sum{i}"], [value := f"y{i}"]),
        ]
    ports = {"x": ["n", 3, "h", "w"]}, {value: ["n", channels, "h", "w"]}
    return save_model(path, nodes, *ports, constants, **options)


@pytest.fixture
def model(tmp_path):
    return wide_model(tmp_path / "model.onnx")


@pytest.fixture
def check(infer, model):
    def run(inputs=INPUTS, **options):
        assert_close(infer(model, inputs, "--device", "cpu", **options), run_onnxruntime(model, inputs))

    return run


def inodes(folder):
    return {path: path.stat().st_ino for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def running(sluice_path, model, shape="1x3x4x4"):
    """Gives the /proc folder of a process that has loaded the model and is running it."""
    command = [sluice_path, "bench", model, "--shape", shape, "--threads", "1", "--seconds", "600"]
    with subprocess.Popen(command) as process:
        try:
            folder = Path(f"/proc/{process.pid}")
            while "/weights/" not in (folder / "maps").read_text():
                assert process.poll() is None
                time.sleep(0.02)
            yield folder
        finally:
            process.kill()


def test_batches_and_sizes_add_no_weights_to_the_cache(check, cache_dir, model):
    check()
    first = inodes(cache_dir / "weights")
    for shape in ((8, 3, 8, 8), (1, 3, 5, 12), (8, 3, 3, 3)):
        check({"x": noise(*shape)})
    assert len(first) == 2 and inodes(cache_dir / "weights") == first
    assert sum(path.stat().st_size for path in inodes(cache_dir)) < 1.1 * model.stat().st_size


def test_processes_map_the_same_pages_even_from_a_cold_start(sluice_path, model, cache_dir):
    def mapped(process):
        """For each mapping of weights: its permissions and inode, and whether all its pages are shared."""
        found = re.findall(
            r" (\S{4}) \w+ \w+:\w+ (\d+) +\S+/weights/\w+\n.*?\nRss: +(\d+).*?\nPss: +(\d+)",
            (process / "smaps").read_text(),
            re.DOTALL,
        )
        return {(mode, int(inode), 0 < 2 * int(pss) <= int(rss) + 1) for mode, inode, rss, pss in found}

    with running(sluice_path, model) as cold, running(sluice_path, model, "2x3x6x6") as other:
        deadline = time.monotonic() + 120
        while True:
            expected = {("r--s", inode, True) for inode in inodes(cache_dir / "weights").values()}
            if (
                len(expected) == 2 and mapped(cold) == mapped(other) == expected
            ) or time.monotonic() > deadline:
                break
            time.sleep(0.02)
        assert len(expected) == 2 and mapped(cold) == mapped(other) == expected


def test_a_model_may_have_more_files_than_the_process_has_descriptors(infer, tmp_path):
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False}
    model = wide_model(tmp_path / "scattered.onnx", layers=40, channels=96, **options)
    assert len(list(tmp_path.glob("w*"))) > 32
    outputs = infer(model, INPUTS, "--device", "cpu", prefix=("prlimit", "--nofile=32"))
    assert_close(outputs, run_onnxruntime(model, INPUTS))


@pytest.mark.parametrize("form", ["one file", "external data", "saved"])
def test_a_warm_start_makes_no_copy(sluice, tmp_path, form):
    def peak_bytes(model):
        words = ("bench", model, "--shape", "1x3x2x2", "--seconds", 0, "--json")
        sluice(*words)
        return 1024 * int(sluice(*words, prefix=("/usr/bin/time", "--format=%M")).stderr.split()[-1])

    options = {"save_as_external_data": True, "location": "w.bin"} if form == "external data" else {}
    large = wide_model(tmp_path / "large.onnx", layers=16, **options)
    if form == "saved":
        sluice("compile", large, "--shape", "1x3x2x2", "-o", large := tmp_path / "large.slb")
    # The mapped weights count once.
    assert peak_bytes(large) - peak_bytes(wide_model(tmp_path / "small.onnx", channels=8)) < 1.5 * 2**24


@pytest.mark.parametrize("folder", ["weights", "facts"])
@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda path, data: path.unlink(), id="deleted"),
        pytest.param(lambda path, data: path.write_bytes(b""), id="empty"),
        pytest.param(lambda path, data: path.write_bytes(data[:-1]), id="cut"),
        pytest.param(
            lambda path, data: path.write_bytes(data[:83] + bytes([data[83] ^ 0x40]) + data[84:]),
            id="one-bit",
        ),
    ],
)
def test_damage_is_noticed_and_mended(check, cache_dir, folder, damage):
    check()
    whole = {path: path.read_bytes() for path in inodes(cache_dir / folder)}
    assert whole
    for path, data in whole.items():
        damage(path, data)
    if folder == "facts":
        shutil.rmtree(cache_dir / "compiled")  # or nothing would ask for what importing gives
    check()
    assert {path: path.read_bytes() for path in inodes(cache_dir / folder)} == whole


def test_damaged_weights_in_a_read_only_cache_are_not_used(check, cache_dir):
    check()
    one, other = inodes(cache_dir / "weights")
    one.write_bytes(other.read_bytes())
    for folder in cache_dir.iterdir():
        folder.chmod(0o555)
    before = inodes(cache_dir)
    # Root writes anywhere until it gives up that capability.
    check(prefix=["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else [])
    assert inodes(cache_dir) == before


def test_simultaneous_starts_leave_a_whole_cache(check, cache_dir):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: check(), range(4)))
    raced = inodes(cache_dir)
    check()
    assert inodes(cache_dir) == raced and len(inodes(cache_dir / "weights")) == 2


def test_a_devices_sources_change_only_the_fingerprints_of_those_that_use_them(tmp_path):
    for folder in ("core", "devices"):
        shutil.copytree(ROOT / folder, tmp_path / folder)

    def fingerprints():
        subprocess.run([ROOT / "core/runtime/fingerprint.sh", tmp_path, tmp_path / "out"], check=True)
        return set(re.findall(r'"(.+)", "(\w+)"', (tmp_path / "out").read_text()))

    def changed_by(folder):
        before = fingerprints()
        (tmp_path / folder / "new.hpp").write_text("// changed")
        return {name.removeprefix("devices/") for name, _ in fingerprints() - before}

    assert changed_by("devices/opencl/kernels") == {"opencl"}
    assert changed_by("devices/cpu/kernels") == {"cpu", "lowpower", "usb"}
    assert changed_by("devices/host") >= {"cpu", "lowpower", "reference"}
    assert changed_by("core/compiler") == {"core"}
