"""Video models with state, or with clips, against a frame-by-frame loop on ONNX Runtime."""

import base64

import numpy as np
import onnx
import pytest

from conftest import ROOT, run
from graphs import text_model
from samples import noise, read_records, run_onnxruntime

WIDTH, HEIGHT, FRAMES, STREAMS = 16, 10, 13, 8
INPUT = "[input]\nrange = [0, 1]\n"


def film(seed, frames=FRAMES):
    return np.random.default_rng(seed).integers(0, 256, (frames, HEIGHT, WIDTH, 3), np.uint8)


def planes(frames):
    return (frames.transpose(0, 3, 1, 2) / 255).astype(np.float32)


def tensor_of(record, name="y"):
    return np.frombuffer(base64.b64decode(record["tensors"][name]["data"]), np.float32)


@pytest.fixture
def streams(gst_launch, tmp_path):
    """streams(element) plays eight films at once, and gives each with its records."""

    def play(element):
        line = []
        for seed in range(STREAMS):
            film(seed).tofile(tmp_path / f"{seed}.rgb")
            (tmp_path / f"{seed}.jsonl").unlink(missing_ok=True)
            line += [
                f"filesrc location={seed}.rgb ! rawvideoparse format=rgb width={WIDTH} height={HEIGHT} !"
            ]
            line += [element, f"! sluicepublish uri={seed}.jsonl ! fakesink"]
        gst_launch(*line, cwd=tmp_path)
        return [(film(seed), read_records(tmp_path / f"{seed}.jsonl")) for seed in range(STREAMS)]

    return play


@pytest.fixture
def recurrent(tmp_path):
    """Its state has an open size, and starts as one zero, as Robust Video Matting's does."""
    text = """(float[1,1,10,16] y, float[1,4,10,16] after) {
        seen = Conv<pads=[1,1,1,1]>(x, into) sum = Add(seen, before) after = Tanh(sum)
        logits = Conv(after, out) y = Sigmoid(logits) }"""
    weights = {"into": noise(4, 3, 3, 3, scale=0.2), "out": noise(1, 4, 1, 1, seed=1)}
    path = text_model(
        tmp_path / "recurrent.onnx",
        text,
        {"x": noise(1, 3, HEIGHT, WIDTH), "before": noise(1, 1, 1, 1)},
        weights,
    )
    model = onnx.load(path)
    for size, name in zip(model.graph.input[1].type.tensor_type.shape.dim, "nchw", strict=True):
        size.dim_param = name
    onnx.save(model, path)
    path.with_suffix(".toml").write_text(
        INPUT + '[state]\ninputs = ["before"]\noutputs = ["after"]\n[segment]\ndecoder = "scores"\n'
    )
    return path


def recurrent_loop(model, frames):
    state = np.zeros((1, 1, 1, 1), np.float32)
    for frame in planes(frames):
        matte, state = run_onnxruntime(model, {"x": frame[None], "before": state})
        yield matte.ravel()


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_each_stream_has_its_own_state(streams, recurrent, device):
    for frames, records in streams(f"sluiceinfer model={recurrent} device={device}"):
        assert list(records[0]["tensors"]) == ["y"]
        np.testing.assert_allclose(
            [tensor_of(record) for record in records], list(recurrent_loop(recurrent, frames)), atol=2e-4
        )


def test_recurrent_matting_gives_alpha(gst_launch, recurrent, tmp_path):
    film(0).tofile(tmp_path / "in.rgb")
    source = f"filesrc location=in.rgb ! rawvideoparse format=rgb width={WIDTH} height={HEIGHT}"
    gst_launch(
        source,
        "! videoconvert ! video/x-raw,format=RGBA",
        f"! sluicesegment model={recurrent} alpha=foreground ! filesink location=out.rgba",
        cwd=tmp_path,
    )
    alpha = np.fromfile(tmp_path / "out.rgba", np.uint8)[3::4].reshape(FRAMES, -1)
    np.testing.assert_allclose(alpha, 255 * np.array(list(recurrent_loop(recurrent, film(0)))), atol=1)


def test_state_needs_whole_frames(show, detect, recurrent):
    log = show([film(0)[0]], detect, f"! sluicesegment model={recurrent} object-class=red", status=255).log
    assert "has state, so it runs on whole frames" in log


# How four frames of [4,3,H,W] become a model's inputs.
LAYOUTS = {
    "ncthw": lambda clip: [clip.transpose(1, 0, 2, 3)[None]],
    "ntchw": lambda clip: [clip[None]],
    "nthwc": lambda clip: [clip.transpose(0, 2, 3, 1)[None]],
    "channels": lambda clip: [clip.reshape(1, 12, HEIGHT, WIDTH)],
    "channels last": lambda clip: [clip.reshape(1, 12, HEIGHT, WIDTH).transpose(0, 2, 3, 1)],
    "inputs": lambda clip: list(clip[:, None]),
}


def clip_model(folder, layout, description):
    """Gives the file, and what makes its inputs. Each value of the clip has a weight of its own."""

    def inputs_for(frames):
        return {
            f"x{number}": np.ascontiguousarray(part)
            for number, part in enumerate(LAYOUTS[layout](planes(frames)))
        }

    inputs = inputs_for(film(0, 4))
    text = f"""(float[1,5] y) {{
        all = Concat<axis=1>({", ".join(inputs)}) flat = Flatten(all) y = MatMul(flat, weights) }}"""
    path = text_model(
        folder / "clip.onnx", text, inputs, {"weights": noise(12 * HEIGHT * WIDTH, 5, scale=0.05)}
    )
    path.with_suffix(".toml").write_text(INPUT + "[clip]\nframes = 4\n" + description)
    return path, inputs_for


@pytest.mark.parametrize(
    ("layout", "stride", "setting", "ends"),
    [
        *((layout, 1, "", range(3, FRAMES)) for layout in LAYOUTS),
        ("ncthw", 2, "device=opencl", [6, 8, 10, 12]),
        ("inputs", 2, "inference-interval=3", [8, 12]),
    ],
)
def test_clips_end_at_each_frame_that_is_due(streams, tmp_path, layout, stride, setting, ends):
    model, inputs_for = clip_model(tmp_path, layout, f"stride = {stride}\n")
    for frames, records in streams(f"sluiceinfer model={model} {setting}"):
        assert [record["frame"] for record in records if record["inferred"]] == list(ends)
        for end in ends:
            (expected,) = run_onnxruntime(model, inputs_for(frames[end - 3 * stride : end + 1 : stride]))
            np.testing.assert_allclose(tensor_of(records[end]), expected[0], atol=1e-3)


def test_a_stream_too_short_for_a_clip_says_so(show, tmp_path):
    model, _ = clip_model(tmp_path, "ncthw", '[classify]\ndecoder = "labels"\n')
    assert "ended before the 4 frames" in show(film(0, 3), f"sluiceclassify model={model}").log


@pytest.mark.parametrize("restart", ["flush", "stream"])
@pytest.mark.parametrize("kind", ["state", "clip"])
def test_a_flush_or_a_new_stream_starts_afresh(gst_env, recurrent, tmp_path, kind, restart):
    model = recurrent if kind == "state" else clip_model(tmp_path, "ncthw", "")[0]
    film(0, 6).tofile(tmp_path / "in.rgb")
    line = f"sluiceinfer model={model} ! sluicepublish uri={tmp_path}/out.jsonl"
    run(
        [
            "/usr/bin/python3",
            ROOT / "tests/elements/inference/play_twice.py",
            line,
            tmp_path / "in.rgb",
            WIDTH,
            HEIGHT,
            restart,
        ],
        env=gst_env,
    )
    tensors = [record.get("tensors") for record in read_records(tmp_path / "out.jsonl")]
    assert len(tensors) == 12 and tensors[:6] == tensors[6:] and tensors[5] != tensors[4]


def test_flow_is_in_the_frames_pixels(show, tmp_path):
    """The flow of this model is the change in red and in green, in its own pixels."""
    text = "(float[1,2,10,16] flow) { change = Sub(second, first) flow = Slice(change, zero, two, one) }"
    pair = {name: noise(1, 3, HEIGHT, WIDTH) for name in ("first", "second")}
    path = text_model(
        tmp_path / "flow.onnx",
        text,
        pair,
        {"zero": np.array([0]), "one": np.array([1]), "two": np.array([2])},
    )
    pictures = [
        np.full((3 * HEIGHT, 2 * WIDTH, 3), colour, np.uint8)
        for colour in ((9, 9, 9), (13, 9, 9), (13, 4, 9))
    ]
    showing = show(pictures, f"sluicetransform model={path}")
    flows = [record["maps"]["flow"]["values"][:2] for record in showing.records]
    np.testing.assert_allclose(flows, [(0, 0), (8, 0), (0, -15)], atol=0.05)
    assert [picture[9, 9].tolist() for picture in showing.pictures[:2]] == [[255, 255, 255], [255, 0, 0]]
