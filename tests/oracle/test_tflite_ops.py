"""TFLite's ops with seeded random attributes, against LiteRT's reference kernels.

SLUICE_TEST_SEEDS says how many files each case makes.
"""

import os

import numpy as np
import pytest

from cases import run_cases, write_inputs
from oracle import tflite_cases, tflite_weights
from oracle.tflite_cases import make_case
from samples import DEVICES, assert_close
from tflites import run_litert

SEEDS = range(int(os.environ.get("SLUICE_TEST_SEEDS", "6")))


def assert_same(output, wanted, is_quantised):
    """A quantised value may round the other way: LiteRT's own kernels differ by as much among themselves."""
    assert (output.shape, output.dtype) == (wanted.shape, wanted.dtype)
    if is_quantised:
        assert np.abs(output.astype(np.int64) - wanted).max() <= 1
    else:
        assert_close([output], [wanted], 1e-4 if wanted.dtype.kind == "f" else 0)


@pytest.mark.parametrize("build", tflite_cases.CASES + tflite_weights.CASES, ids=lambda build: build.__name__)
def test_ops_match_litert(build, build_dir, tmp_path):
    files, folders, expected = [make_case(build, seed) for seed in SEEDS], [], []
    for seed, file in enumerate(files):
        folders.append(folder := tmp_path / str(seed))
        folder.mkdir()
        (folder / "model.tflite").write_bytes(file.to_bytes())
        write_inputs(folder, file.feeds.values())
        expected.append(run_litert(folder / "model.tflite", file.feeds, file.reference_kernels))

    failures = []
    for device in DEVICES:
        for seed, (file, result) in enumerate(zip(files, run_cases(build_dir, device, folders), strict=True)):
            assert not isinstance(result, str), f"{device}, seed {seed}: {result}"
            for index, pair in enumerate(zip(result, expected[seed], strict=True)):
                try:
                    assert_same(*pair, file.table.tensors[file.table.outputs[index]].quantization is not None)
                except AssertionError as error:
                    failures.append(f"{device}, seed {seed}, output {index}: {str(error)[:60]}")
    assert not failures, "\n".join(failures)
