import pytest


@pytest.fixture(autouse=True)
def driver_cache(build_dir, monkeypatch):
    monkeypatch.setenv("POCL_CACHE_DIR", str(build_dir / "pocl-cache"))


@pytest.fixture
def faults(build_dir, tmp_path, monkeypatch):
    """A folder in which a file's presence is a fault of the driver, which is PoCL."""
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    folder = tmp_path / "faults"
    folder.mkdir()
    monkeypatch.setenv("LD_PRELOAD", str(build_dir / "tests/devices/libfaulty-opencl.so"))
    monkeypatch.setenv("SLUICE_TEST_FAULTS", str(folder))
    return folder
