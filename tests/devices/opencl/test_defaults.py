"""What a GPU does with no setting but `device=auto`. PoCL plays the GPU."""

import re
import subprocess

import numpy as np
import pytest

from agreement import agreement
from conftest import ROOT, run
from graphs import text_model
from samples import brightness_detector, noise
from worker import read_records, wait_for

CL_GPU = 4
FRAMES = "videotestsrc pattern=white {} ! video/x-raw,format=NV12,width=64,height=64,framerate=20/1"
ENDLESS = FRAMES.format("")


@pytest.fixture
def gpu(faults, monkeypatch):
    (faults / "type").write_text(str(CL_GPU))
    (faults / "count").touch()
    monkeypatch.setenv("SLUICE_OPENCL_TRAITS", "gpu")
    return faults


def calls(folder, kind):
    log = folder / "opencl.log"
    return [int(size) for size in re.findall(rf"{kind} (\d+)\n", log.read_text() if log.exists() else "")]


class Stream:
    """Of white frames, each of which has four objects."""

    def __init__(self, spawn, folder, sink="fakesink sync=true", env=None, source=ENDLESS):
        self.log_path, self.records_path = folder / "log.txt", folder / "records.jsonl"
        model = brightness_detector(folder / "brightness.onnx")
        line = f"{source} ! sluicedetect model={model} device=auto"
        line += f" ! sluicepublish uri={self.records_path}"
        with self.log_path.open("w") as log:
            command = ["gst-launch-1.0", "-e", *line.split(), "!", *sink.split()]
            self.process = spawn(
                command,
                {"GST_DEBUG": "sluicedetect:5"} | (env or {}),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

    def log(self):
        return self.log_path.read_text()

    def await_more(self, count=5):
        wanted = len(read_records(self.records_path)) + count
        wait_for(lambda: len(read_records(self.records_path)) >= wanted)

    def stop(self):
        self.await_more()
        self.process.send_signal(2)
        self.check_end()

    def check_end(self):
        assert self.process.wait(timeout=60) == 0 and "WARNING" not in self.log(), self.log()[-2000:]
        records = read_records(self.records_path)
        assert [record["frame"] for record in records] == list(range(len(records)))
        assert {(record["inferred"], len(record["objects"])) for record in records} == {(True, 4)}


def test_the_cpu_gives_results_while_the_kernels_build(gpu, spawn, tmp_path):
    (gpu / "slow").touch()
    stream = Stream(spawn, tmp_path)
    stream.await_more()
    assert "cpu runs the model while device opencl builds its kernels" in stream.log()
    assert calls(gpu, "launch") == []
    (gpu / "slow").unlink()
    wait_for(lambda: "device opencl takes over" in stream.log())
    launches = len(calls(gpu, "launch"))
    stream.stop()
    assert len(calls(gpu, "launch")) > launches


def test_a_gpu_that_cannot_build_the_model_leaves_it_to_the_cpu(gpu, gst_launch, tmp_path):
    (gpu / "unbuildable").touch()
    detect = f"! sluicedetect model={brightness_detector(tmp_path / 'brightness.onnx')} device=auto"
    done = gst_launch(
        FRAMES.format("num-buffers=60"),
        detect,
        "! sluicepublish ! fakesink sync=true",
        env={"GST_DEBUG": "2"},
    )
    assert "device opencl cannot take the model, which runs on cpu" in done.stderr
    assert done.stdout.count('"inferred":true') == 60


@pytest.mark.parametrize("helper", ["sluice", "false"])
def test_other_processes_build_the_kernels_if_they_can(gpu, sluice_path, tmp_path, helper):
    (tmp_path / "bin").mkdir()
    program = sluice_path if helper == "sluice" else "false"
    script = tmp_path / "bin/sluice"
    script.write_text(f'#!/bin/sh\nSLUICE_TEST_FAULTS={tmp_path} {program} "$@"\necho $? >>{tmp_path}/ends\n')
    script.chmod(0o755)
    (gpu / "memory").write_text(str(16 << 30))
    (tmp_path / "type").write_text(str(CL_GPU))
    layers = " ".join(f"x{n + 1} = MaxPool <kernel_shape = [2, 2]> (x{n})" for n in range(8))
    model = text_model(tmp_path / "pools.onnx", f"(x8) {{ {layers} }}", {"x0": noise(1, 4, 9, 9)}, {})
    run([sluice_path, "inspect", model, "--device", "opencl"], env={"PATH": f"{script.parent}:/usr/bin:/bin"})
    assert (tmp_path / "ends").read_text() == ("0\n" if helper == "sluice" else "1\n")


def test_frames_that_wait_are_batched(gpu, spawn, tmp_path):
    stream = Stream(spawn, tmp_path, "fakesink")
    wait_for(lambda: "in a batch of 16" in stream.log())
    stream.stop()


@pytest.mark.parametrize("fault", ["long-build", "long-launch"])
def test_a_driver_that_compiles_for_a_batch_is_not_taken_for_hung(gpu, spawn, tmp_path, fault):
    source = "fdsrc ! rawvideoparse format=rgb width=64 height=64"
    stream = Stream(spawn, tmp_path, "fakesink", source=source)

    def feed_until(condition, frames_at_once):
        def feed():
            stream.process.stdin.buffer.write(b"\xff" * (frames_at_once * 64 * 64 * 3))
            stream.process.stdin.flush()
            return condition()

        wait_for(feed)

    feed_until(lambda: len(calls(gpu, "launch")) > 50, 1)
    (gpu / fault).touch()
    feed_until(lambda: not (gpu / fault).exists(), 200)
    stream.process.stdin.close()
    stream.check_end()


@pytest.mark.alone  # tuning has the lowest priority, so other tests would starve it
def test_tuning_happens_by_itself_and_is_kept(gpu, spawn, sluice_path, tmp_path, cache_dir):
    (gpu / "memory").write_text(str(16 << 30))
    env = {"SLUICE_OPENCL_TUNE_AFTER": "0", "PATH": f"{sluice_path.parent}:/usr/bin:/bin"}
    stream = Stream(spawn, tmp_path, env=env)
    wait_for(lambda: len(list(cache_dir.glob("opencl/tuned-*"))) == 3, 120)
    stream.await_more(20)
    stream.stop()
    winners = {path: path.stat().st_ino for path in cache_dir.glob("opencl/tuned-*")}
    (gpu / "unbuildable").touch()
    (tmp_path / "records.jsonl").unlink()
    Stream(spawn, tmp_path, env={"SLUICE_OPENCL_TUNE_AFTER": "0"}).stop()
    assert {path: path.stat().st_ino for path in winners} == winners


@pytest.mark.parametrize("model", ["yolox_nano_416", "picodet_s_320", "yunet_n_320"])
def test_only_what_passes_the_threshold_is_downloaded(faults, gst_launch, data, tmp_path, model):
    def detect(device):
        gst_launch(
            *("filesrc", f"location={data}/media/people.mp4", "! decodebin ! identity eos-after=330"),
            f"! sluicedetect device={device} threshold=0.2 inference-interval=10",
            *(f"model={data}/models/{model}.onnx", f"! sluicepublish uri={tmp_path}/{device} ! fakesink"),
        )
        return read_records(tmp_path / device)[:320]

    (faults / "count").touch()
    assert agreement(detect("opencl"), detect("cpu")) == 1
    downloads = calls(faults, "download")
    assert sum(downloads[-5:]) < max(downloads) / 2


@pytest.mark.parametrize("traits", ["hopper", "nvidia"])
def test_kernels_with_ptx_compile(build_dir, tmp_path, traits):
    """Only the front end sees them here. They run in `scripts/benchmark-gpu run KIT networks`."""
    inputs = {"x": noise(1, 64, 6, 6)}
    text = """(y) { a = Conv <pads = [1, 1, 1, 1]> (x, w)  b = Conv <pads = [1, 1, 1, 1]> (a, w)
        c = Add(b, a)
        d = Reshape(c, shape)  q = Transpose <perm = [0, 2, 1]> (d)  e = Mul(q, factor)  s = MatMul(e, d)
        p = Softmax(s)  o = MatMul(p, q)  y = LayerNormalization(o, gain) }"""
    constants = {
        "w": noise(64, 64, 3, 3),
        "shape": np.array([1, 64, 36]),
        "factor": np.array(0.1, "f"),
        "gain": noise(64),
    }
    model = text_model(tmp_path / "attention.onnx", text, inputs, constants)
    listed = run([build_dir / "tests/devices/write-kernels", model, traits, tmp_path]).stdout
    assert "attention" in listed and listed.count("elementwise") == 1, "only the input is reordered"
    assert ("w\n" in listed) == (traits == "hopper")
    flags = "-x cl -cl-std=CL1.2 -cl-no-stdinc -target nvptx64 -Werror=variadic-macros -pedantic"
    flags += " -fsyntax-only -include opencl-c.h"
    run(["clang-14", *flags.split(), *tmp_path.glob("*.cl"), ROOT / "devices/opencl/kernels/cells.cl"])
