"""The OpenCL device as users meet it, on the best driver here. faulty_opencl.cpp makes that misbehave."""

import json
import os
import re
import subprocess

import numpy as np
import pytest

from agreement import agreement
from conftest import ROOT, run
from elements.marker_model import write_listeners, write_marker
from graphs import text_model
from oracle.test_control_flow import layer
from oracle.test_real_models import job
from samples import assert_close, box, brightness_detector, noise, read_records, run_onnxruntime

WHITE = "videotestsrc pattern=white {} ! video/x-raw,format=NV12,width=64,height=64,framerate=20/1 !"
CL_GPU, CL_ACCELERATOR, CL_CUSTOM = 4, 8, 16


@pytest.fixture
def detector(tmp_path):
    return brightness_detector(tmp_path / "brightness.onnx")


@pytest.fixture
def pool(tmp_path):
    """A model of one command that has several variants, and its inputs."""
    inputs = {"x": noise(1, 4, 6, 6)}
    text = "(float[1,4,4,4] y) { y = MaxPool <kernel_shape = [3, 3]> (x) }"
    return text_model(tmp_path / "pool.onnx", text, inputs, {}), inputs


def test_without_a_driver_the_plugin_loads_and_says_why(sluice, gst_launch, detector, tmp_path):
    (tmp_path / "vendors").mkdir()
    env = {"OCL_ICD_VENDORS": tmp_path / "vendors"}
    assert "opencl     absent: no OpenCL driver is installed" in sluice("devices", env=env).stdout
    line = [WHITE.format("num-buffers=1"), "sluicedetect", f"model={detector}"]
    refused = gst_launch(*line, "device=opencl", "! fakesink", env=env, status=None)
    assert refused.returncode != 0
    assert "device opencl is absent: no OpenCL driver is installed" in refused.stderr
    for names in ("opencl,cpu", "auto"):
        records = gst_launch(*line, f"device={names}", "! sluicepublish ! fakesink", env=env).stdout
        assert len(json.loads(records)["objects"]) == 4


def test_auto_never_takes_a_driver_for_the_cpu(sluice, pool):
    (best,) = [d for d in json.loads(sluice("devices", "--json").stdout) if d["name"] == "opencl"]
    target = json.loads(sluice("inspect", pool[0], "--device", "auto", "--json").stdout)["target"]
    assert target.startswith("cpu" if best["detail"].endswith("cpu kernels") else "opencl")
    assert "device opencl:9 is absent" in sluice("inspect", pool[0], "--device", "opencl:9", status=1).stderr


@pytest.mark.parametrize(("kind", "taken"), [(CL_GPU, "opencl"), (CL_ACCELERATOR, "cpu"), (CL_CUSTOM, "cpu")])
def test_auto_takes_only_a_gpu(sluice, faults, pool, kind, taken):
    (faults / "type").write_text(str(kind))
    report = json.loads(sluice("inspect", pool[0], "--device", "auto", "--json").stdout)
    assert report["target"].startswith(taken)


def test_no_kernel_uses_a_reserved_word():
    """Some drivers refuse these as names, though PoCL, Rusticl and NVIDIA's take most."""
    reserved = re.compile(
        r"\b(quad\d*|bool\d+|complex|imaginary|u?long long|long double|(float|double)\d+x\d+"
        r"|generic|pipe|uniform|private|read_only|write_only|read_write|vec_step)\b"
    )
    folder = ROOT / "devices/opencl"
    kernels = [re.sub("//.*", "", path.read_text()) for path in folder.rglob("*.cl")]
    generated = [text for path in folder.rglob("*.cpp") for text in re.findall('".*"', path.read_text())]
    assert kernels
    assert generated
    assert [match[0] for text in kernels + generated for match in reserved.finditer(text)] == []


@pytest.mark.parametrize(("traits", "limit"), [("gpu", 64), ("gpu", 8), ("cpu", 1)])
def test_kernels_keep_within_their_own_work_group_limit(infer, faults, tmp_path, traits, limit):
    (faults / "limit").write_text(str(limit))
    inputs = {"x": noise(1, 64, 5, 7)}
    text = "(y) { a = Conv <pads = [1, 1, 1, 1]> (x, w)  y = Softmax <axis = 1> (a) }"
    model = text_model(tmp_path / "layer.onnx", text, inputs, {"w": noise(9, 64, 3, 3, scale=0.05)})
    results = infer(model, inputs, "--device", "opencl", env={"SLUICE_OPENCL_TRAITS": traits})
    assert_close(results, run_onnxruntime(model, inputs))


@pytest.mark.parametrize("command", ["kernel", "upload", "download"])
def test_a_command_that_fails_in_its_event_gives_no_result(sluice, infer, faults, pool, command):
    (faults / command).touch()
    said = sluice("bench", pool[0], "--device", "opencl", "--seconds", "0.01", status=1).stderr
    assert f"{command} gave -5" in said
    assert_close(infer(*pool, "--device", "opencl,cpu"), run_onnxruntime(*pool))


def test_weights_that_fail_to_arrive_are_noticed(sluice, faults, detector):
    (faults / "upload").touch()
    assert "an upload of weights" in sluice("inspect", detector, "--device", "opencl", status=1).stderr


def test_inspect_says_what_runs_on_the_cpu_and_why(sluice, infer, tmp_path):
    inputs = {"x": noise(3, 8)}
    text = "(float[3,8] y) { a = Neg(x)  b = CumSum(a, axis)  y = Neg(b) }"
    model = text_model(tmp_path / "split.onnx", text, inputs, {"axis": np.array(1)})
    report = json.loads(sluice("inspect", model, "--device", "opencl", "--json").stdout)
    assert [command["device"] for command in report["commands"]] == ["opencl", "cpu", "opencl"]
    assert [refusal["op"] for refusal in report["refusals"]] == ["Cumulate"]
    shown = sluice("inspect", model, "--device", "opencl").stdout
    assert "there is no OpenCL kernel for this Cumulate of f32[3,8]" in shown
    assert_close(infer(model, inputs, "--device", "opencl"), run_onnxruntime(model, inputs))


@pytest.mark.parametrize(
    ("fault", "cause"), [("unbuildable", "could not build a kernel"), ("full", "the device is out of memory")]
)
def test_a_failure_to_load_is_an_error_or_a_reported_failover(sluice, faults, pool, fault, cause):
    (faults / fault).touch()
    assert cause in sluice("bench", pool[0], "--device", "opencl", "--seconds", "0.01", status=1).stderr
    said = sluice("bench", pool[0], "--device", "opencl,cpu", "--seconds", "0.01").stderr
    assert "device opencl cannot take the model, which runs on cpu" in said
    assert cause in said


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("hang", "did not answer within"), ("error", "faulted"), ("kernel", "a kernel gave -5")],
)
def test_an_outage_loses_no_frame_and_the_device_comes_back(gst_env, faults, detector, fault, cause):
    # The sink's clock paces the stream, which is not live, so no frame may be skipped.
    line = f"{WHITE.format('')} sluicedetect device=opencl,cpu batch-size=2 model={detector}"
    command = ["gst-launch-1.0", "-e", *line.split(), "!", "sluicepublish", "!", "fakesink", "sync=true"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(["timeout", "120", *command], env=os.environ | gst_env, **pipes) as pipeline:
        lines = []

        def read_until(words):
            for text in pipeline.stdout:
                lines.append(text)
                if words in text:
                    return
            pytest.fail(f"no '{words}' in {lines[-5:]}")

        try:
            read_until('"frame":20,')
            (faults / fault).touch()
            read_until("device opencl is down, and cpu takes over")
            assert cause in lines[-1]
            read_until('"frame":70,')
            assert not any("is back" in text for text in lines)
            (faults / fault).unlink()
            read_until("device opencl is back")
            read_until(f'"frame":{len(lines) + 10},')
        finally:
            pipeline.terminate()
    records = [json.loads(text[text.index("{") :]) for text in lines if '"frame":' in text]
    assert [record["frame"] for record in records] == list(range(len(records)))
    assert {(record["inferred"], len(record["objects"])) for record in records} == {(True, 4)}
    assert sum("WARNING" in text for text in lines) == 1


def test_binaries_and_tuning_are_cached_and_damage_is_harmless(sluice, infer, faults, pool, cache_dir):
    env = {"SLUICE_OPENCL_TRAITS": "gpu", "SLUICE_OPENCL_TUNE": 2}
    assert "tuned pool" in sluice("inspect", pool[0], "--device", "opencl", env=env).stderr
    (faults / "unbuildable").touch()
    assert sluice("inspect", pool[0], "--device", "opencl", env=env).stderr == ""
    (faults / "unbuildable").unlink()
    for entry in (cache_dir / "opencl").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert_close(infer(*pool, "--device", "opencl", env=env), run_onnxruntime(*pool))


def test_markers_land_where_the_cpu_finds_them(gst_launch, tmp_path):
    frames = np.zeros((4, 61, 97, 4), np.uint8)
    for frame, (x, y) in zip(frames, [(0, 0), (77, 0), (0, 41), (77, 41)], strict=True):
        frame[y : y + 20, x : x + 20, 0] = 255
    frames.tofile(tmp_path / "clip.raw")
    model = write_marker(tmp_path / "marker.onnx", resize="letterbox")
    boxes = {}
    for device in ("cpu", "opencl"):
        gst_launch(
            f"filesrc location={tmp_path}/clip.raw ! rawvideoparse format=rgbx width=97 height=61",
            "! videoconvert ! video/x-raw,format=NV12 ! taginject tags=image-orientation=rotate-90",
            f"! sluicedetect device={device} model={model}",
            f"! sluicepublish uri={tmp_path}/{device} ! fakesink",
        )
        boxes[device] = [box(*record["objects"]) for record in read_records(tmp_path / device)]
    assert np.array(boxes["opencl"]) == pytest.approx(np.array(boxes["cpu"]), abs=0.01)
    assert len(boxes["opencl"]) == 4


def test_the_kernels_are_clean_under_oclgrind(build_dir, tmp_path):
    log = tmp_path / "oclgrind.log"
    checks = ["--check-api", "--data-races", "--log", log]
    tests = [build_dir / "tests/devices/devices-test", "--gtest_filter=*opencl*:OpenClForGpus*"]
    env = {"SLUICE_OPENCL_TRAITS": "gpu", "SLUICE_TEST_SEEDS": os.environ.get("SLUICE_TEST_SEEDS", 3)}
    run(["oclgrind", *checks, *tests], env=env, timeout=None)
    assert log.read_text() == ""


def test_rusticl_is_used_only_when_asked_for_and_reloads_its_binaries(
    sluice, infer, pool, tmp_path, cache_dir
):
    assert "llvmpipe" not in sluice("devices").stdout
    env = {"OCL_ICD_VENDORS": "rusticl.icd", "RUSTICL_ENABLE": "llvmpipe", "SLUICE_OPENCL_TRAITS": "gpu"}
    env["MESA_SHADER_CACHE_DIR"] = tmp_path / "mesa"
    assert "opencl     llvmpipe" in sluice("devices", env=env).stdout
    for _ in range(2):
        assert_close(infer(*pool, "--device", "opencl", env=env), run_onnxruntime(*pool))
        assert list((cache_dir / "opencl").iterdir())


def test_a_recurrent_layer_runs_unrolled_on_the_device(sluice, infer, tmp_path):
    model, inputs = layer(tmp_path / "model.onnx", "LSTM", "reverse", steps=5)
    assert_close(infer(model, inputs, "--device", "opencl"), run_onnxruntime(model, inputs))
    assert json.loads(sluice("inspect", model, "--device", "opencl", "--json").stdout)["refusals"] == []


def test_a_loop_that_ends_on_its_data_runs_between_two_parts_on_the_device(infer, tmp_path):
    text = """(y) { first = Neg(x)  last = Loop("", yes, first)
        <body = b (int64 i, bool go, float[3,8] h) => (bool on, float[3,8] next) {
        next = Add(h, h)  peak = ReduceMax<keepdims = 0>(next)  on = Less(peak, limit) }>
        y = Neg(last) }"""
    inputs = {"x": noise(3, 8)}
    model = text_model(
        tmp_path / "loop.onnx", text, inputs, {"yes": np.array(True), "limit": np.array(50, "f")}
    )
    assert_close(infer(model, inputs, "--device", "opencl"), run_onnxruntime(model, inputs))


def test_yolox_matches_onnxruntime(infer, data):
    path, inputs, expected = job(data, "yolox_nano_416")
    assert_close(infer(path, inputs, "--device", "opencl"), expected)


def test_detections_in_f16_agree_with_f32(gst_launch, data, tmp_path):
    # Every 25th frame of the first two visits.
    gst_launch(
        *("filesrc", f"location={data}/media/people.mp4", "! decodebin ! identity eos-after=450"),
        "! sluicedetect device=opencl precision=f16 threshold=0.2 inference-interval=25",
        *(f"model={data}/models/yolox_nano_416.onnx", f"! sluicepublish uri={tmp_path}/out ! fakesink"),
    )
    records = [record for record in read_records(tmp_path / "out") if record["inferred"]]
    expected = read_records(data / "expected/people_yolox_nano.jsonl")
    assert len(records) >= 18
    assert agreement(records, [expected[record["frame"]] for record in records]) >= 0.98


def test_audio_goes_on_after_a_failover_and_says_that_its_state_was_lost(gst_env, faults, tmp_path):
    write_listeners(tmp_path)
    line = (
        "gst-launch-1.0 fdsrc ! rawaudioparse pcm-format=f32le sample-rate=1000 num-channels=1 "
        f"! sluiceaudiodetect model={tmp_path}/level.onnx device=opencl,cpu ! sluicepublish ! fakesink"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(line.split(), env=os.environ | gst_env, **pipes) as process:
        window = np.full(100, 0.125, np.float32).tobytes()
        process.stdin.write(window * 2)
        process.stdin.flush()
        assert any(b'"scores":{"0":0.09375}' in text for text in process.stdout)
        (faults / "error").touch()
        process.stdin.write(window * 2)
        process.stdin.close()
        rest = process.stdout.read().decode()
    assert process.returncode == 0
    assert re.findall(r'"scores":{"0":(.*?)}', rest) == ["0.0625", "0.09375"]
    assert len(re.findall("WARNING: from element.*opencl", rest)) == 2
    assert rest.count("state starts afresh") == 1
