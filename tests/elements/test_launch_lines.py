"""The elements as gst-launch-1.0 users meet them: pictures in; records, messages and files out."""

import json
import os
import random
import resource
import signal
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from elements.marker_model import write_colour_meter, write_marker

RED = "videotestsrc pattern=red num-buffers=3 ! video/x-raw,format=I420,width=64,height=48,framerate=10/1 !"


def parse(text):
    assert text == "" or text.endswith("\n")
    return [json.loads(line) for line in text.splitlines()]


def edges(found):
    return [found["x"], found["y"], found["x"] + found["w"], found["y"] + found["h"]]


def picture(width, height, box):
    pixels = np.zeros((height, width, 4), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2], 0] = 255
    return pixels


@pytest.fixture
def marker(tmp_path):
    return write_marker(tmp_path / "marker.onnx")


@pytest.fixture
def detect(gst_launch):
    """detect(source, model, "threshold=0.1") gives the records."""

    def records(source, model, *properties):
        line = [source, "sluicedetect", f"model={model}", *properties, "! sluicepublish ! fakesink"]
        return parse(gst_launch(*line).stdout)

    return records


@pytest.fixture
def clip(tmp_path):
    """clip(pictures) gives the start of a pipeline that plays them."""

    def source(pictures, options=""):
        np.stack(pictures).tofile(tmp_path / "clip.raw")
        height, width, _ = pictures[0].shape
        parser = f"rawvideoparse format=rgbx width={width} height={height} {options}"
        return f"filesrc location={tmp_path}/clip.raw ! {parser} !"

    return source


@pytest.fixture
def start(gst_env):
    """start("-e", ...) gives a running gst-launch-1.0, which is killed when the test ends."""
    processes = []

    def launch(*words, **options):
        command = ["gst-launch-1.0", *" ".join(words).split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, env=os.environ | gst_env, **pipes, **options))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.wait()


def only_error(result):
    assert result.returncode in (1, 255), result.stderr
    errors = [line for line in result.stderr.splitlines() if line.startswith("ERROR: from element")]
    assert len(errors) == 1, result.stderr
    return errors[0]


def test_the_marker_model_finds_its_marker_on_another_runtime(marker):
    onnx.checker.check_model(marker, full_check=True)
    image = picture(64, 64, (3, 10, 20, 64))[None, :, :, :3].transpose(0, 3, 1, 2).astype(np.float32)
    boxes, scores = onnxruntime.InferenceSession(marker).run(None, {"image": image})
    assert boxes[0, 0].tolist() == [3, 10, 20, 64]
    assert scores[0].diagonal().tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox", "letterbox-top-left"])
@pytest.mark.parametrize("model_size", [(64, 64), (96, 48)])
@pytest.mark.parametrize("size", [(321, 181), (181, 321)])
def test_markers_on_every_edge_and_corner(tmp_path, detect, clip, resize, model_size, size):
    model = write_marker(tmp_path / "marker.onnx", *model_size, resize)
    ratios = np.array(size) / model_size
    pixel = {"stretch": ratios, "crop": ratios.min()}.get(resize, ratios.max()) * np.ones(2)
    margin = np.maximum(size - pixel * model_size, 0) / 2
    # Each marker runs from the frame's edge, or the middle, to 30 pixels inside what the model sees.
    spans = [
        [(0, int(cut) + 30), (side // 2 - 15, side // 2 + 15), (side - int(cut) - 30, side)]
        for side, cut in zip(size, margin, strict=True)
    ]
    boxes = [(x[0], y[0], x[1], y[1]) for x in spans[0] for y in spans[1]]
    records = detect(clip([picture(*size, box) for box in boxes]), model)
    for box, record in zip(boxes, records, strict=True):
        (found,) = record["objects"]
        expected = np.clip(box, np.tile(margin, 2), np.tile(size - margin, 2))
        assert np.all(np.abs(edges(found) - expected) <= np.tile(pixel, 2)), (box, found)
        assert np.all(np.clip(edges(found), 0, np.tile(size, 2) + 1e-6) == edges(found))


@pytest.mark.parametrize("flip", ["", "flip-"])
@pytest.mark.parametrize("angle", [0, 90, 180, 270])
def test_the_model_sees_what_videoflip_shows(tmp_path, gst_launch, detect, clip, flip, angle):
    # This model reports only what is in the top left quarter of the picture as it sees it.
    model = write_marker(tmp_path / "corner.onnx", window=(32, 32))
    corners = [(x, y, x + 16, y + 8) for x in (8, 104) for y in (8, 48)]
    source = clip([picture(128, 64, box) for box in corners])
    source += f" taginject tags=image-orientation={flip}rotate-{angle} !"
    gst_launch(source, "videoflip video-direction=auto ! filesink", f"location={tmp_path}/upright.raw")
    height, width = (128, 64) if angle % 180 else (64, 128)
    upright = np.fromfile(tmp_path / "upright.raw", np.uint8).reshape(4, height, width, 4)
    in_view = upright[:, : height // 2, : width // 2, 0].any(axis=(1, 2))
    assert in_view.sum() == 1
    found = [[edges(each) for each in record["objects"]] for record in detect(source, model)]
    assert found == [[list(box)] if seen else [] for box, seen in zip(corners, in_view, strict=True)]


@pytest.mark.parametrize(("tag", "aspect"), [(0, "2/1"), (90, "1/2")])
def test_wide_and_tall_pixels_are_not_distorted(tmp_path, detect, clip, tag, aspect):
    # Shown, the frame is twice as wide as high, so a top left letterbox puts all of it in the window.
    model = write_marker(tmp_path / "half.onnx", resize="letterbox-top-left", window=(64, 32))
    source = clip([picture(64, 64, (8, 4, 60, 56))], f"pixel-aspect-ratio={aspect}")
    (record,) = detect(f"{source} taginject tags=image-orientation=rotate-{tag} !", model)
    assert edges(record["objects"][0]) == [8, 4, 60, 56]


@pytest.mark.parametrize(
    ("matrix", "kr", "kb"), [(4, 0.299, 0.114), (3, 0.2126, 0.0722), (6, 0.2627, 0.0593)]
)
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("bits", [8, 10])
def test_colour_follows_the_matrix_and_range_in_the_caps(tmp_path, detect, matrix, kr, kb, full, bits):
    colours = np.random.default_rng(1).uniform(0.05, 0.95, (12, 3))
    luma = colours @ [kr, 1 - kr - kb, kb]
    chroma = [(colours[:, 2] - luma) / (2 - 2 * kb), (colours[:, 0] - luma) / (2 - 2 * kr)]
    unit = 2 ** (bits - 8)
    floor, span = (0, [2**bits - 1] * 3) if full else (16 * unit, np.array([219, 224, 224]) * unit)
    codes = np.rint(np.stack([luma, *chroma], axis=1) * span + [floor, 128 * unit, 128 * unit])
    frames = np.repeat(codes, 64, axis=1).astype("u1" if bits == 8 else "<u2")
    frames.tofile(tmp_path / "clip.raw")
    layout = "Y444" if bits == 8 else "Y444_10LE"
    caps = f"video/x-raw,format={layout},width=8,height=8,colorimetry={1 if full else 2}:{matrix}:5:1"
    source = f"filesrc location={tmp_path}/clip.raw blocksize={frames[0].nbytes} ! {caps},framerate=1/1 !"
    records = detect(source, write_colour_meter(tmp_path / "meter.onnx"), "threshold=0.01")
    for colour, record in zip(colours, records, strict=True):
        seen = [found["confidence"] for found in sorted(record["objects"], key=lambda o: o["label_id"])]
        assert seen == pytest.approx(colour, abs=2 / 255)


def test_a_record_has_every_field(gst_launch, marker, tmp_path):
    path = tmp_path / "a b.jsonl"
    path.write_text("left from an earlier run\n" * 1000)
    before = datetime.now(UTC).timestamp()
    publish = ["! sluicepublish", f"uri={path.as_uri()}", "stream=</script>'é", "! fakesink"]
    gst_launch(
        RED, "sluicedetect inference-interval=2", f"model={marker}", *publish, env={"LC_ALL": "C.UTF-8"}
    )
    records = parse(path.read_text())
    for record in records:
        assert before - 1 <= datetime.fromisoformat(record.pop("utc")).timestamp() <= time.time()
    red = {"label": "red", "label_id": 0, "confidence": 1, "x": 0, "y": 0, "w": 64, "h": 48}
    red |= {"attributes": {}, "keypoints": [], "children": []}
    common = {"version": 1, "stream": "</script>'é", "width": 64, "height": 48, "events": []}
    assert records == [
        common | {"frame": 0, "pts": 0.0, "inferred": True, "objects": [red]},
        common | {"frame": 1, "pts": 0.1, "inferred": False, "objects": []},
        common | {"frame": 2, "pts": 0.2, "inferred": True, "objects": [red]},
    ]


@pytest.mark.parametrize("frames", [0, 1, 7, 8, 9, 301])
def test_one_record_a_frame(gst_launch, marker, tmp_path, frames):
    path = tmp_path / "out.jsonl"
    path.write_text("left from an earlier run\n")
    source = f"videotestsrc num-buffers={frames} ! video/x-raw,width=64,height=48,framerate=10/1 !"
    gst_launch(source, f"sluicedetect batch-size=8 model={marker} ! sluicepublish uri={path} ! fakesink")
    records = [(record["frame"], record["pts"], record["inferred"]) for record in parse(path.read_text())]
    assert records == [(frame, frame / 10, True) for frame in range(frames)]


def test_streams_can_share_a_file(gst_launch, tmp_path):
    path = tmp_path / "out.jsonl"
    gst_launch(
        *[f"videotestsrc num-buffers=50 ! sluicepublish uri={path} stream={s} ! fakesink" for s in "abc"]
    )
    records = parse(path.read_text())
    for stream in "abc":
        assert [record["frame"] for record in records if record["stream"] == stream] == list(range(50))


@pytest.mark.parametrize(
    ("contents", "label"),
    [
        (None, "0"),
        ("rouge\nvert\nbleu\nblanc\n", "rouge"),
        ("\ufeff赤い箱\r\n緑\r\n青\r\n白", "赤い箱"),
        ('0 say "red"\n1 green\n2 blue\n3 white\n', 'say "red"'),
    ],
)
def test_labels(tmp_path, detect, contents, label):
    model = write_marker(tmp_path / "unlabelled.onnx", labels=None)
    properties = []
    if contents:
        (tmp_path / "labels.txt").write_bytes(contents.encode())
        properties = [f"labels-file={tmp_path}/labels.txt"]
    assert detect(RED, model, *properties)[0]["objects"][0]["label"] == label


def test_classes_thresholds_and_descriptions_are_applied(tmp_path, detect):
    meter = write_colour_meter(tmp_path / "meter.onnx")
    source = "videotestsrc pattern=solid-color foreground-color=0xffe69933 num-buffers=1 !"

    def labels(*properties):
        return [found["label"] for found in detect(source, meter, *properties)[0]["objects"]]

    assert labels() == ["red", "green"]
    assert labels("threshold=0.7") == ["red"]
    assert labels("threshold=0.1", "classes=2, green") == ["green", "blue"]
    assert labels("device=reference", "precision=f32") == ["red", "green"]
    other = tmp_path / "other.toml"
    other.write_text(meter.with_suffix(".toml").read_text().replace("[input]", '[input]\nchannels = "bgr"'))
    assert labels(f"description={other}") == ["blue", "green"]


def test_nan_warns_once_and_reaches_no_record(tmp_path, gst_launch, clip):
    model = write_marker(tmp_path / "nan.onnx", nan_on_blue=True)
    red = picture(64, 64, (0, 0, 8, 8))
    source = clip([red, *[red[:, :, [2, 1, 0, 3]]] * 5, red])
    line = f"sluicedetect model={model} ! sluicepublish ! sluiceoverlay ! fakesink"
    result = gst_launch(source, line, env={"GST_DEBUG": "2"})
    assert result.stderr.count("warning: The model gave NaN") == 1
    assert [len(record["objects"]) for record in parse(result.stdout)] == [1, 0, 0, 0, 0, 0, 1]


def hostile_model(kind):
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 64, 64])
    output = helper.make_tensor_value_info("out", TensorProto.FLOAT, None)
    nodes = [helper.make_node("Relu", ["image"], ["out"])]
    if kind == "cycle":
        nodes = [helper.make_node("Add", ["image", "b"], ["out"]), helper.make_node("Relu", ["out"], ["b"])]
    if kind == "huge":
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 2**40, 2**40])
    model = helper.make_model(helper.make_graph(nodes, kind, [image], [output]))
    model.opset_import[0].version = 13
    graph = model.graph
    for _ in range(2000 if kind == "nested" else 0):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    return model.SerializeToString()


BAD_MODELS = {
    "empty": lambda good: b"",
    "cut": lambda good: good[: len(good) // 2],
    "noise": lambda good: random.Random(1).randbytes(4096),
    "pointer": lambda good: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n",
    "page": lambda good: b"<!DOCTYPE html>\n<html><body>Not found</body></html>\n",
    **{kind: lambda good, kind=kind: hostile_model(kind) for kind in ("cycle", "huge", "nested", "other")},
}


@pytest.mark.parametrize("kind", BAD_MODELS)
def test_a_bad_model_is_one_error_and_old_records_are_kept(gst_launch, marker, tmp_path, kind):
    marker.write_bytes(BAD_MODELS[kind](marker.read_bytes()))
    path = tmp_path / "out.jsonl"
    path.write_text("yesterday's\n")
    line = f"sluicedetect model={marker} ! sluicepublish uri={path} ! fakesink"
    assert "marker.onnx" in only_error(gst_launch(RED, line, status=None, timeout=60))
    assert path.read_text() == "yesterday's\n"


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('model=""', ["no model"]),
        ("device=abacus", ["abacus"]),
        ("precision=f13", ["f13"]),
        ("threshold=-0.5", ["threshold", "-0.5"]),
        ("classes=purple", ["purple"]),
        ("description={folder}/absent.toml", ["absent.toml"]),
        ("labels-file={folder}/three.txt", ["three.txt", " 3 ", " 4 "]),
    ],
)
def test_a_bad_setting_is_one_error(gst_launch, marker, tmp_path, setting, words):
    (tmp_path / "three.txt").write_text("a\nb\nc\n")
    line = [f"sluicedetect model={marker}", setting.format(folder=tmp_path), "! fakesink"]
    error = only_error(gst_launch(RED, *line, status=None))
    assert all(word in error for word in words), error


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("{folder}/absent/out.jsonl", "absent/out.jsonl"),
        ("{folder}", "Is a directory"),
        ("file://out.jsonl", "file:///absolute/path"),
        ("gopher://user:secret@localhost/topic", "cannot publish to gopher://"),
    ],
)
def test_a_place_that_takes_no_records_is_one_error(gst_launch, tmp_path, uri, cause):
    result = gst_launch(RED, "sluicepublish", f"uri={uri.format(folder=tmp_path)}", "! fakesink", status=None)
    assert cause in only_error(result)
    assert "secret" not in result.stderr


def test_a_full_file_is_an_error_and_keeps_whole_lines(start, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))

    path = tmp_path / "out.jsonl"
    publish = f"sluicepublish uri={path} stream={'x' * 10007}"
    process = start(f"-q videotestsrc ! {publish} ! fakesink", preexec_fn=limit_files)
    assert "File too large" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert len(parse(path.read_text())) > 250


def test_a_reader_that_leaves_is_an_error_not_a_signal(start):
    process = start("-q videotestsrc ! sluicepublish uri=- ! fakesink")
    assert json.loads(process.stdout.readline())["frame"] == 0
    process.stdout.close()
    assert process.wait(timeout=60) == 1
    assert "Broken pipe" in process.stderr.read()


@pytest.mark.parametrize("live", ["false", "true"])
def test_interrupting_leaves_whole_records_and_a_playable_file(start, gst_launch, marker, tmp_path, live):
    path, video = tmp_path / "out.jsonl", tmp_path / "out.mp4"
    process = start(
        f"-q -e videotestsrc is-live={live} ! video/x-raw,format=I420,width=160,height=120,framerate=100/1",
        f"! sluicedetect model={marker} batch-size=8 ! sluicepublish uri={path} ! sluiceoverlay",
        f"! videoconvert ! x264enc ! mp4mux ! filesink location={video}",
    )
    deadline = time.monotonic() + 60
    while not path.exists() or path.read_bytes().count(b"\n") < 100:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 0
    frames = [record["frame"] for record in parse(path.read_text())]
    played = parse(gst_launch(f"filesrc location={video} ! decodebin ! sluicepublish ! fakesink").stdout)
    assert [record["frame"] for record in played] == frames == list(range(len(frames)))
    assert played[0]["pts"] == 0, "times count from the clip's start, whatever the container's offset"


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        ("sluicezones", "set the config property"),
        ("sluicezones config={folder}/absent.toml", "absent.toml"),
        ("sluicezones config={folder}/zones.toml", "zones.toml:2: nmae is unknown"),
        ("sluiceoverlay draw=boxes,hats", "draw cannot be hats"),
    ],
)
def test_bad_zones_or_drawing_is_one_error(gst_launch, tmp_path, element, cause):
    (tmp_path / "zones.toml").write_text("[[zone]]\nnmae = 'door'\n")
    assert cause in only_error(gst_launch(RED, element.format(folder=tmp_path), "! fakesink", status=None))


def silent_cameras(start, marker, count, **options):
    """Gives the /proc folder of a pipeline whose cameras have each sent some frames and then nothing."""
    chain = (
        f"sluicedetect model={marker} ! sluicetrack ! sluicepublish ! sluiceoverlay ! fakesink async=false"
    )
    source = "-q fdsrc ! rawvideoparse format=gray8 width=64 height=64 ! tee name=t"
    process = start(source, *[f"t. ! {chain}"] * count, stdin=subprocess.PIPE, **options)
    process.stdin.write("~" * 64 * 64 * 20)
    process.stdin.flush()
    for _ in range(20 * count):
        assert json.loads(process.stdout.readline())["inferred"]
    return Path(f"/proc/{process.pid}")


@pytest.mark.alone
def test_an_idle_pipeline_uses_under_a_hundredth_of_a_core(start, marker):
    tasks = silent_cameras(start, marker, 8) / "task"

    def seconds():
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks.iterdir()) / 1e9

    time.sleep(0.3)
    before = seconds()
    time.sleep(1)
    assert seconds() - before < 0.01


def test_workers_follow_the_cores_and_a_camera_adds_only_its_streaming_thread(start, marker):
    def threads(cameras, cores):
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        folder = silent_cameras(start, marker, cameras, preexec_fn=lambda: os.sched_setaffinity(0, allowed))
        return len(list((folder / "task").iterdir()))

    alone = threads(1, 1)
    assert threads(17, 1) == alone + 16
    # A further core brings a runner, and at most one worker to share a request.
    assert threads(17, 2) <= alone + 16 + 2
