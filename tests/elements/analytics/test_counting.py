"""sluicetrack and sluicezones between a detector and the records, on generated video."""

import cv2
import numpy as np
import pytest

from elements.marker_model import write_marker
from samples import read_records

WIDTH, HEIGHT = 320, 180
RED, GREEN = (255, 0, 0), (0, 255, 0)
GATE = '[[line]]\nname = "gate"\npoints = [[0.5, 1.0], [0.5, 0.0]]\n'


@pytest.fixture
def count(gst_launch, tmp_path):
    """count(RGB frames, zone file, elements before the detector, tracker's properties) gives the records."""
    model = write_marker(tmp_path / "marker.onnx", WIDTH, HEIGHT)

    def run(frames, zones, before="", tracker=""):
        (tmp_path / "in.rgb").write_bytes(np.array(frames, np.uint8).tobytes())
        (tmp_path / "zones.toml").write_text(zones)
        gst_launch(
            *("filesrc", f"location={tmp_path}/in.rgb"),
            f"! rawvideoparse format=rgb width={WIDTH} height={HEIGHT} framerate=10/1",
            f"{before} ! sluicedetect",
            *(f"model={model}", f"! sluicetrack {tracker} ! sluicezones", f"config={tmp_path}/zones.toml"),
            *("! sluicepublish", f"uri={tmp_path}/out.jsonl", "! fakesink"),
        )
        return read_records(tmp_path / "out.jsonl")

    return run


def scene():
    """Dark grey patches, with room for a camera to move over them."""
    patches = np.random.default_rng(0).integers(0, 110, (40, 60, 1), np.uint8).repeat(3, axis=2)
    return cv2.resize(patches, (WIDTH + 160, HEIGHT + 140), interpolation=cv2.INTER_NEAREST)


def marked(picture, x, y, w, h, colour=RED):
    picture = picture.copy()
    picture[y : y + h, x : x + w] = colour
    return picture


def test_a_shaking_camera_makes_no_new_track_and_no_crossing(count):
    """The red mark stands beside the line, and the green one walks over it."""
    jolts = np.random.default_rng(1).integers(-16, 17, (50, 2))
    frames = [
        marked(marked(scene(), 222, 110, 10, 20), 150 + 3 * n, 170, 10, 20, GREEN)[70 + y :, 80 + x :][
            :HEIGHT, :WIDTH
        ]
        for n, (x, y) in enumerate(jolts)
    ]

    def outcome(tracker):
        records = count(frames, GATE, tracker=tracker)
        tracks = {found.get("track") for record in records for found in record["objects"]}
        return tracks, [(event["label"], event["direction"]) for r in records for event in r["events"]]

    assert outcome("") == ({1, 2}, [("green", "in")])
    assert outcome("camera-motion=false") != ({1, 2}, [("green", "in")])


def test_the_last_record_of_a_file_has_the_visits_that_were_open(count):
    """The last frame is also the first in which the mark is past the line."""
    frames = [marked(np.zeros((HEIGHT, WIDTH, 3)), x, 60, 40, 40) for x in range(50, 151, 10)]
    records = count(frames, GATE + '[[zone]]\nname = "all"\npoints = [[0, 0], [1, 0], [1, 1], [0, 1]]\n')
    assert [record["frame"] for record in records] == list(range(len(frames)))
    last = records[-1]
    assert [event["type"] for event in last["events"]] == ["line-cross"]
    assert last["counts"] == {"all": {"in": 1, "out": 0, "inside": 1}, "gate": {"in": 1, "out": 0}}
    assert last["closed"] == [
        {"type": "zone-leave", "zone": "all", "track": 1, "label": "red", "seconds": 1.0, "reason": "end"}
    ]


@pytest.mark.parametrize(("tag", "side"), [("rotate-0", "below"), ("rotate-90", "right")])
def test_the_anchor_follows_the_orientation_tag(count, tag, side):
    zones = (
        '[[zone]]\nname = "below"\npoints = [[130, 110], [150, 110], [150, 130], [130, 130]]\n'
        '[[zone]]\nname = "right"\npoints = [[170, 80], [190, 80], [190, 100], [170, 100]]\n'
    )
    frames = [marked(np.zeros((HEIGHT, WIDTH, 3)), 100, 60, 80, 60)] * 3
    records = count(frames, zones, before=f"! taginject tags=image-orientation={tag}")
    assert [event["zone"] for record in records for event in record["events"]] == [side]
