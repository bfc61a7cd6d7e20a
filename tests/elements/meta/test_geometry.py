"""Results follow stock crops, flips and scalers. The oracle is a second detector, on the changed picture."""

import numpy as np
import pytest

from elements.films import striped
from elements.marker_model import write_marker

SCENE = striped(192, 128, ("red", 28, 20, 44, 30), ("blue", 124, 70, 36, 44))
DIRECTIONS = ["identity", "90r", "180", "90l", "horiz", "vert", "ul-lr", "ur-ll"]
CHANGES = [
    *(f"videoflip video-direction={direction}" for direction in DIRECTIONS),
    "videocrop left=20 top=10 right=6",
    "videocrop left=92",
    "videocrop top=30 bottom=30",
    "videocrop left=-1 right=-1 top=-1 bottom=4 ! video/x-raw,width=160,height=112",
    "aspectratiocrop aspect-ratio=5/4",
    "videobox left=-20 top=10 bottom=-30",
    "videobox autocrop=true ! video/x-raw,width=160,height=160",
    "videoscale ! video/x-raw,width=200,height=200,pixel-aspect-ratio=1/1",
    "videoscale ! video/x-raw,width=300,height=128,pixel-aspect-ratio=1/1",
    "videoscale ! video/x-raw,width=160,height=128,pixel-aspect-ratio=2/1",
    "videoscale add-borders=false ! video/x-raw,width=200,height=200,pixel-aspect-ratio=1/1",
    "tee ! queue ! ( videoflip video-direction=90r ! videocrop left=8 ) ! videoconvert",
]


def assert_follows(show, detect, tmp_path, change):
    showing = show([SCENE] * 2, f"{detect} ! sluicetrack ! {change}")
    moved = showing.pictures[-1]
    oracle = write_marker(tmp_path / "oracle.onnx", moved.shape[1], moved.shape[0])
    expected = show([moved], f"sluicedetect model={oracle}").boxes[0]
    assert expected and showing.log == ""
    assert np.array(showing.boxes) == pytest.approx(np.array([expected] * 2), abs=1.5), change


@pytest.mark.parametrize("change", CHANGES)
def test_boxes_follow(show, detect, tmp_path, change):
    assert_follows(show, detect, tmp_path, change)


@pytest.mark.parametrize("seed", range(4))
def test_boxes_follow_any_chain(show, detect, tmp_path, seed):
    rng = np.random.default_rng(seed)

    def sides(low, high):
        return " ".join(f"{side}={rng.integers(low, high)}" for side in ("left", "right", "top", "bottom"))

    steps = [f"videoflip video-direction={direction}" for direction in rng.choice(DIRECTIONS, 3)]
    steps += [f"videocrop {sides(0, 7)}", f"videobox {sides(-20, 7)}"]
    assert_follows(show, detect, tmp_path, " ! ".join(rng.permutation(steps)))


def test_boxes_follow_a_flip_by_the_tag(show, detect):
    line = (
        f"taginject tags=image-orientation=rotate-180 ! {detect} classes=red ! videoflip video-direction=auto"
    )
    assert show([SCENE], line).boxes == [[[120, 78, 44, 30]]]
