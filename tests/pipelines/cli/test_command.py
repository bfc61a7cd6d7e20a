"""The `sluice` command as a user meets it."""

import json

import numpy as np
import pytest
from onnx import helper

from samples import (
    DEVICES,
    assert_close,
    box,
    brightness_detector,
    convolution_model,
    noise,
    read_records,
    run_onnxruntime,
    save_model,
)

INPUTS = {"x": noise(1, 3, 24, 20)}


@pytest.fixture
def model(tmp_path):
    return convolution_model(tmp_path / "my model.onnx")


def assert_one_message(result, *words):
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert str(word) in result.stderr


@pytest.mark.parametrize("device", DEVICES)
def test_infer_writes_outputs_in_the_models_order(infer, model, device):
    assert_close(infer(model, INPUTS, "--device", device), run_onnxruntime(model, INPUTS))


def test_infer_binds_inputs_by_name(infer, tmp_path):
    nodes = [helper.make_node("Sub", ["a:0", "b/1"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"a:0": [5], "b/1": [5]}, {"y": [5]}, {})
    a, b = noise(5, seed=1), noise(5, seed=2)
    assert_close(infer(model, {"b/1": b, "a:0": a}), [a - b])


def test_infer_reads_an_array_saved_in_column_order(infer, model):
    assert_close(infer(model, {"x": np.asfortranarray(INPUTS["x"])}), run_onnxruntime(model, INPUTS))


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        pytest.param({"y": INPUTS["x"]}, ["y", "x"], id="name"),
        pytest.param({"x": noise(1, 3, 24, 21)}, ["21", "20"], id="shape"),
        pytest.param({"x": INPUTS["x"].astype(np.int64)}, ["i64", "f32"], id="type"),
    ],
)
def test_infer_refuses_an_input_that_does_not_fit(sluice, model, tmp_path, inputs, words):
    [(name, array)] = inputs.items()
    np.save(tmp_path / "in.npy", array)
    result = sluice(
        "infer", model.name, "--input", f"{name}=in.npy", "--output-dir", "out", cwd=tmp_path, status=1
    )
    assert_one_message(result, *words)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("keep", [0, 7, 60, -1])
def test_infer_refuses_a_cut_array(sluice, model, tmp_path, keep):
    path = tmp_path / "in.npy"
    np.save(path, INPUTS["x"])
    path.write_bytes(path.read_bytes()[:keep])
    assert_one_message(
        sluice("infer", model, "--input", f"x={path}", "--output-dir", tmp_path, status=1), path
    )


def test_bench_reports_a_median(sluice, model):
    report = json.loads(sluice("bench", model, "--threads", 1, "--seconds", 0.05, "--json").stdout)
    assert report["median_ms"] > 0


def test_a_batch_reaches_a_recurrent_state(sluice, data):
    line = ("bench", data / "models/silero_vad.onnx", "--seconds", 0.01, "--json", "--batch")
    one, four = (json.loads(sluice(*line, batch).stdout)["gflop"] for batch in (1, 4))
    assert four == pytest.approx(4 * one) and one > 0


@pytest.mark.parametrize("device", DEVICES)
def test_inspect_lists_commands_and_memory(sluice, model, device):
    report = json.loads(sluice("inspect", model, "--json", "--device", device).stdout)
    assert report["arena_bytes"] >= report["arena_lower_bound_bytes"] > 0
    assert all(command["kernel"] for command in report["commands"])
    assert device in {command["device"] for command in report["commands"]}
    assert (
        {"compute"} <= {c["kind"] for c in report["commands"]} <= {"compute", "copy", "reorder", "transfer"}
    )


def test_inspect_draws_the_graph(sluice, model):
    drawing = sluice("inspect", model, "--dot").stdout
    assert drawing.startswith("digraph")
    assert "->" in drawing


def test_shape_binds_symbolic_sizes(sluice, tmp_path):
    model = convolution_model(tmp_path / "m.onnx", size=("height", "width"))
    small, large = (
        json.loads(sluice("inspect", model, "--json", "--shape", f"x=1x3x{side}x{side}").stdout)
        for side in (8, 64)
    )
    assert large["arena_bytes"] > small["arena_bytes"]
    assert_one_message(sluice("bench", model, status=1), "--shape")


def test_devices_lists_both(sluice):
    assert set(DEVICES) <= set(sluice("devices").stdout.split())


@pytest.mark.parametrize("device", DEVICES)
def test_a_blob_runs_without_its_model_on_any_device(sluice, infer, model, tmp_path, device):
    expected = run_onnxruntime(model, INPUTS)
    sluice("compile", model, "-o", tmp_path / "m.slb")
    model.unlink()
    cold = {"SLUICE_CACHE_DIR": tmp_path / "another cache"}
    assert_close(infer(tmp_path / "m.slb", INPUTS, "--device", device, env=cold), expected)
    assert_close(infer(tmp_path / "m.slb", INPUTS, env=cold | {"SLUICE_CPU_ISA": "baseline"}), expected)


def compile_twice(sluice, model, folder):
    for name in "ab":
        sluice("compile", model, "-o", folder / f"{name}.slb", env={"SLUICE_CACHE_DIR": folder / name})
    return [(folder / f"{name}.slb").read_bytes() for name in "ab"]


def test_two_processes_compile_the_same_bytes(sluice, model, tmp_path):
    first, second = compile_twice(sluice, model, tmp_path)
    assert first == second


def test_two_processes_compile_the_same_bytes_for_a_real_model(sluice, data, tmp_path):
    first, second = compile_twice(sluice, data / "models/yolox_nano_416.onnx", tmp_path)
    assert first == second


def test_a_blob_detects_in_a_pipeline(sluice, gst_launch, tmp_path):
    model = brightness_detector(tmp_path / "m.onnx")
    sluice("compile", model, "-o", tmp_path / "m.slb")
    model.unlink()
    gst_launch(
        "videotestsrc num-buffers=2 pattern=white ! video/x-raw,format=I420,width=128,height=128",
        *(
            "! sluicedetect",
            f"model={tmp_path}/m.slb",
            "! sluicepublish",
            f"uri={tmp_path}/out.jsonl",
            "! fakesink",
        ),
    )
    quarters = [[x, y, 64, 64] for x in (0, 64) for y in (0, 64)]
    records = read_records(tmp_path / "out.jsonl")
    assert [sorted(box(found) for found in record["objects"]) for record in records] == [quarters] * 2
    assert {found["label_id"] for record in records for found in record["objects"]} == {1}


def test_a_cut_blob_is_refused(sluice, model, tmp_path):
    blob = tmp_path / "m.slb"
    sluice("compile", model, "-o", blob)
    whole = blob.read_bytes()
    for keep in (0, 3, 20, len(whole) // 2, -1):
        blob.write_bytes(whole[:keep])
        assert_one_message(sluice("inspect", blob, status=1), blob)


def test_a_failed_compile_keeps_the_earlier_blob(sluice, model, tmp_path):
    blob = tmp_path / "m.slb"
    sluice("compile", model, "-o", blob)
    earlier = blob.read_bytes()
    model.write_bytes(model.read_bytes()[:-100])
    sluice("compile", model, "-o", blob, status=1)
    assert blob.read_bytes() == earlier


@pytest.mark.parametrize("verb", ["bench", "inspect"])
@pytest.mark.parametrize("contents", [None, b"", b"<!DOCTYPE html><html></html>", b"\xff" * 999])
def test_a_file_that_is_no_model_gives_one_message(sluice, tmp_path, verb, contents):
    path = tmp_path / "m.onnx"
    if contents is not None:
        path.write_bytes(contents)
    assert_one_message(sluice(verb, path, status=1), path)


def test_an_unknown_device_is_named_with_those_there_are(sluice, model):
    assert_one_message(sluice("bench", model, "--device", "abacus", status=1), "abacus", "cpu")


def test_an_unwritable_output_is_named(sluice, model):
    assert_one_message(sluice("compile", model, "-o", model / "m.slb", status=1), model / "m.slb")


@pytest.mark.parametrize(
    "line",
    [
        "",
        "frobnicate",
        "infer",
        "compile MODEL",
        "bench MODEL --no-such-flag",
        "bench MODEL --threads many",
        "bench MODEL --threads -1",
        "bench MODEL --shape x=1xx3",
        "models pull",
    ],
)
def test_wrong_usage_exits_with_2(sluice, model, line):
    result = sluice(*(model if word == "MODEL" else word for word in line.split()), status=2)
    assert result.stderr


def test_help_names_every_verb(sluice):
    assert {"infer", "bench", "compile", "inspect", "devices", "models"} <= set(
        sluice("--help").stdout.split()
    )
