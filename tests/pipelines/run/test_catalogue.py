"""`sluice run` with a model that it must first download."""

import subprocess

import pytest

from pipelines.run.sites import ABSENT_CAMERA
from samples import brightness_detector
from worker import tables

SITE = tables("stage", {"element": "detect", "model": "sample"}), ABSENT_CAMERA
AUTO = {"SLUICE_AUTO_PULL": "1"}


@pytest.fixture(autouse=True)
def detector(publisher, tmp_path):
    publisher.publish(brightness_detector(tmp_path / "detector.onnx").read_bytes())


def read_until(process, words):
    return next(line for line in process.stderr if words in line)


def test_it_waits_for_the_network(site, publisher):
    publisher.status = 503
    worker = site.launch(*SITE, env=AUTO, stderr=subprocess.PIPE)
    assert "503" in read_until(worker, "Trying again")
    publisher.status = 200
    read_until(worker, "Cameras: 1 started")


def test_it_stops_during_a_download(site, publisher, cache_dir):
    publisher.flowing.clear()
    worker = site.launch(*SITE, env=AUTO, stderr=subprocess.PIPE)
    read_until(worker, "Downloading sample")
    worker.terminate()
    assert worker.wait() == 0
    assert not (cache_dir / "models/sample.onnx").exists()


@pytest.mark.parametrize(("flags", "env"), [(["--check"], AUTO), ([], {})])
def test_it_says_how_to_pull_where_it_may_not(sluice, site, publisher, gst_env, cache_dir, flags, env):
    said = sluice(
        "run", site.write(*SITE), "--listen", "127.0.0.1:0", *flags, env=gst_env | env, status=1
    ).stderr
    assert "run.toml:" in said and "sluice models pull sample" in said
    assert publisher.requests == 0 and not cache_dir.exists()
