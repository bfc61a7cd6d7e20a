"""The compile cache saves time and never changes a result."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from samples import assert_close, convolution_model, noise, run_onnxruntime

INPUTS = {"x": noise(1, 3, 24, 20)}


@pytest.fixture
def model(tmp_path):
    return convolution_model(tmp_path / "model.onnx")


@pytest.fixture
def check(infer, model):
    """Runs the model as it now is on disk, and compares with ONNX Runtime."""

    def run(*arguments, inputs=INPUTS, **options):
        assert_close(infer(model, inputs, *arguments, **options), run_onnxruntime(model, inputs))

    return run


@pytest.fixture
def entries(cache_dir):
    """Each cached file with its inode, which changes when the file is written anew."""
    return lambda: {path: path.stat().st_ino for path in (cache_dir / "compiled").iterdir()}


def test_is_on_by_default_and_reused(check, entries):
    check()
    first = entries()
    assert len(first) == 1
    check()
    assert entries() == first


def test_defaults_to_the_users_cache_folder(check, tmp_path):
    check(env={"SLUICE_CACHE_DIR": "", "XDG_CACHE_HOME": tmp_path / "xdg"})
    assert len(list((tmp_path / "xdg/sluice/compiled").iterdir())) == 1


@pytest.mark.parametrize(
    "storage", [{}, {"save_as_external_data": True, "location": "w.bin", "size_threshold": 256}]
)
def test_new_weights_with_the_same_size_and_date_are_noticed(check, entries, model, tmp_path, storage):
    for seed in (1, 2):
        (tmp_path / "w.bin").unlink(missing_ok=True)
        convolution_model(model, seed, **storage)
        for path in (model, *tmp_path.glob("w.bin")):
            os.utime(path, (1e9, 1e9))
        check()
    assert len(entries()) == 2


def test_another_shape_gets_its_own_entry(check, entries, model):
    convolution_model(model, size=("height", "width"))
    check()
    check(inputs={"x": noise(1, 3, 9, 31)})
    assert len(entries()) == 2


def test_another_device_gets_its_own_entry(check, entries):
    check()
    check("--device", "reference")
    assert len(entries()) == 2


def test_another_instruction_set_gets_its_own_entry(check, entries, sluice):
    baseline = {"SLUICE_CPU_ISA": "baseline"}
    has_more = sluice("devices").stdout != sluice("devices", env=baseline).stdout
    check()
    check(env=baseline)
    assert len(entries()) == (2 if has_more else 1)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda blob: b"", id="empty"),
        pytest.param(lambda blob: blob[:10], id="cut-in-header"),
        pytest.param(lambda blob: blob[:-1], id="cut-by-one"),
        pytest.param(lambda blob: blob[:-200] + bytes([blob[-200] ^ 0x40]) + blob[-199:], id="one-bit"),
    ],
)
def test_a_damaged_entry_is_replaced(check, entries, damage):
    check()
    [path] = entries()
    blob = path.read_bytes()
    path.write_bytes(damage(blob))
    check()
    assert path.read_bytes() == blob


def test_a_cache_that_cannot_be_made_is_harmless(check, cache_dir):
    cache_dir.write_text("a file in the folder's place")
    check()
    assert cache_dir.read_text() == "a file in the folder's place"


def test_a_read_only_cache_is_harmless(check, entries, cache_dir, model):
    check()
    before = entries()
    (cache_dir / "compiled").chmod(0o555)
    # Root writes anywhere until it gives up that capability.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    check(prefix=prefix)
    convolution_model(model, seed=1)
    check(prefix=prefix)
    assert entries() == before


def test_simultaneous_starts_leave_one_whole_entry(check, entries):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: check(), range(8)))
    raced = entries()
    assert len(raced) == 1
    check()
    assert entries() == raced
