"""What the overlay is told to hide stays hidden, whatever was skipped or lost on the way."""

import numpy as np
import pytest

from elements.films import is_sharp, striped
from elements.marker_model import write_marker
from graphs import text_model

RED, BLUE, GREY = ("red", 8, 8, 36, 36), ("blue", 140, 80, 36, 36), ("grey", 8, 84, 36, 36)


def picture(*marks):
    return striped(192, 128, GREY, *marks)


def sharp(showing, mark):
    return [bool(is_sharp(frame, mark)) for frame in showing.pictures]


@pytest.mark.parametrize("tracker", ["", "sluicetrack !"])
def test_blur_holds_while_one_of_two_detectors_skips(show, detect, tracker):
    showing = show(
        [picture(RED, BLUE)] * 7,
        f"{detect} classes=red ! {detect} classes=blue inference-interval=3 ! {tracker}",
        "sluiceoverlay draw=none blur=red,blue",
    )
    assert sharp(showing, RED) == sharp(showing, BLUE) == [False] * 7
    assert sharp(showing, GREY) == [True] * 7
    assert [[stage["ran"] for stage in record["stages"]] for record in showing.records] == [
        [True, frame % 3 == 0] for frame in range(7)
    ]
    assert {(o["label"], o["stage"]) for record in showing.records for o in record["objects"]} == {
        ("red", 0),
        ("blue", 1),
    }


@pytest.mark.parametrize("video", ["RGB", "NV12", "I420_10LE", "YUY2"])
def test_what_comes_on_a_skipped_frame_never_shows(show, detect, video):
    marks = [("blue", 70 + 12 * frame, 20, 36, 36) for frame in range(6)]
    showing = show(
        [picture(), *map(picture, marks)],
        f"videoconvert ! video/x-raw,format={video} ! {detect} inference-interval=4",
        "! sluiceoverlay draw=none blur=blue",
    )
    assert [is_sharp(frame, mark) for frame, mark in zip(showing.pictures[1:], marks, strict=True)] == [
        False
    ] * 6
    assert sharp(showing, GREY) == [True] * 7


def test_a_faint_newcomer_is_told_from_noise(show, detect):
    rng = np.random.default_rng(1)
    faint = striped(192, 128, ("grey", 120, 30, 36, 36)) // 7
    scenes = [picture() + 20 + faint * (frame > 0) for frame in range(4)]
    noisy = [(scene + rng.normal(0, 3, scene.shape)).round().astype(np.uint8) for scene in scenes]
    showing = show(noisy, f"{detect} inference-interval=4 ! sluiceoverlay draw=none blur=blue")
    for frame in showing.pictures[1:]:
        assert np.abs(np.diff(frame[30:66, 120:156].mean(axis=(0, 2)))).max() < 3
    assert sharp(showing, GREY) == [True] * 4


def test_changes_can_be_left_sharp(show, detect):
    line = f"{detect} inference-interval=2 ! sluiceoverlay draw=none blur=red,blue blur-changes=false"
    showing = show([picture(RED), picture(RED, BLUE)], line)
    assert (sharp(showing, RED), sharp(showing, BLUE)) == ([False, False], [False, True])


def test_a_stage_that_cannot_give_the_class_may_skip(show, detect):
    line = f"{detect} classes=red inference-interval=2 ! {detect} classes=blue"
    showing = show([picture(), picture(RED)], line, "! sluiceoverlay draw=none blur=blue")
    assert sharp(showing, RED) == [False, True]


def test_a_cascade_is_blind_where_its_first_stage_skipped(show, detect):
    newcomer = picture(("red", 120, 60, 68, 64), BLUE)
    showing = show(
        [picture(), newcomer, newcomer],
        f"{detect} classes=red inference-interval=2 ! {detect} classes=blue object-class=red",
        "! sluiceoverlay draw=none blur=blue",
    )
    assert sharp(showing, BLUE) == [False] * 3


def test_a_cascade_is_blind_where_it_reuses_results(show, detect):
    body = ("red", 120, 60, 68, 64)
    showing = show(
        [picture(body)] * 3 + [picture(body, BLUE)] * 2,
        f"{detect} classes=red ! sluicetrack ! {detect} classes=blue object-class=red reclassify-interval=0",
        "! sluiceoverlay draw=none blur=blue",
    )
    assert sharp(showing, BLUE)[3:] == [False] * 2


def test_held_boxes_follow_a_change_of_size(show, detect):
    small = picture(BLUE)
    large = small.repeat(2, axis=0).repeat(2, axis=1)
    line = f"{detect} inference-interval=3 ! sluiceoverlay draw=none blur=blue blur-changes=false"
    last = show([small, large], line).pictures[1]
    assert not is_sharp(last, ("blue", 280, 160, 72, 72))
    assert is_sharp(last, ("grey", 16, 168, 72, 72))


def test_a_live_stream_under_overload_shows_nothing_new(gst_launch, tmp_path):
    """The detector sees only a corner, so the frames that it skips are those in which the ball is hidden."""
    model = write_marker(tmp_path / "slow.onnx", 256, 256, window=(1, 1))
    out = tmp_path / "out.raw"
    result = gst_launch(
        "videotestsrc is-live=true pattern=ball num-buffers=40",
        "! video/x-raw,format=GRAY8,width=320,height=240",
        f"! sluicedetect model={model} device=reference tiles=3 ! sluicepublish",
        *("! sluiceoverlay draw=none blur=white ! filesink", f"location={out}"),
    )
    inferred = ['"inferred":true' in line for line in result.stdout.splitlines()]
    frames = np.fromfile(out, np.uint8).reshape(-1, 240, 320).astype(int)
    assert inferred.count(False) > 0
    assert [bool(np.abs(np.diff(frame)).max() > 60) for frame in frames] == inferred


def test_a_live_matte_is_never_an_old_one(gst_launch, tmp_path):
    text = "(planes) { planes = MaxPool<kernel_shape = [9, 9], pads = [4, 4, 4, 4]>(image) }"
    model = text_model(tmp_path / "slow.onnx", text, {"image": np.zeros((1, 3, 384, 384), np.float32)}, {})
    model.with_suffix(".toml").write_text("[segment]")
    lines = gst_launch(
        "videotestsrc is-live=true num-buffers=60",
        "! video/x-raw,format=RGBA,width=64,height=64,framerate=200/1",
        f"! sluicesegment model={model} device=reference alpha=1 ! sluicepublish ! fakesink",
    ).stdout.splitlines()
    assert 0 < len(lines) < 60 and all('"inferred":true' in line for line in lines)


@pytest.mark.parametrize(
    "between",
    [
        "videocrop left=4 top=4 ! videobox left=-4 top=-4",
        "videoflip method=rotate-180 ! videoflip method=rotate-180",
    ],
)
def test_blur_follows_crops_and_flips(show, detect, between):
    showing = show([picture(BLUE)] * 2, f"{detect} ! {between} ! sluiceoverlay draw=none blur=blue")
    assert (sharp(showing, BLUE), sharp(showing, GREY), showing.log) == ([False] * 2, [True] * 2, "")


@pytest.mark.parametrize("tracker", ["", "sluicetrack !"])
def test_all_is_hidden_after_an_element_that_loses_results(show, detect, tracker):
    line = (
        f"{detect} ! videoconvert ! rotate name=tilt angle=0.01 ! {tracker} sluiceoverlay draw=none blur=blue"
    )
    showing = show([picture(BLUE)] * 2, line)
    assert sharp(showing, BLUE) == sharp(showing, GREY) == [False] * 2
    assert showing.log.count("through tilt (rotate)") == 1
    assert [record["inferred"] for record in showing.records] == [False] * 2


def test_all_is_hidden_where_there_is_no_detector(show):
    showing = show([picture(BLUE)], "sluiceoverlay blur=blue")
    assert sharp(showing, BLUE) == [False]
    assert "all of it is blurred" in showing.log


@pytest.mark.parametrize(
    ("element", "message"),
    [
        ("sluiceoverlay blur=blue", 'blur names the class "blue"'),
        ("sluiceoverlay keep=red,rde", 'keep names the class "rde"'),
        ("{} object-class=7", 'object-class names the class "7"'),
    ],
)
def test_a_class_that_no_stage_gives_is_an_error_before_any_frame(show, detect, element, message):
    showing = show([picture(BLUE)], f"{detect} classes=red,green !", element.format(detect), status=1)
    assert message in showing.log and "red, green" in showing.log
    assert showing.records == []


def test_keep_hides_all_else_behind_a_soft_edge(show, detect):
    scene = striped(192, 128, ("grey", 0, 0, 192, 128), RED, BLUE)
    showing = show([scene] * 2, f"{detect} inference-interval=2 ! sluiceoverlay draw=none keep=blue")
    assert sharp(showing, BLUE) == [True] * 2
    assert sharp(showing, RED) == sharp(showing, GREY) == [False] * 2
    above_the_edge = np.abs(np.diff(showing.pictures[0][76:80, 146:170, 0].astype(int))).max(axis=1)
    assert above_the_edge[1] < 5 < above_the_edge[2] < above_the_edge[3] < 50
