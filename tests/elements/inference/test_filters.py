"""sluicedetect's thresholds by class, sizes and polygons to ignore."""

import numpy as np
import pytest

from elements.films import striped
from elements.marker_model import write_colour_meter

SCENE = striped(192, 128, ("red", 8, 8, 20, 20), ("green", 60, 8, 20, 100), ("blue", 100, 40, 84, 60))


def labels(showing):
    return [sorted(found["label"] for found in record["objects"]) for record in showing.records]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ([], "blue green red"),
        (["min-size=20"], "blue green red"),
        (["min-size=21"], "blue"),
        (["min-size=0x70"], "green"),
        (["min-size=0.2"], "blue"),
        (["max-size=90"], "blue red"),
        (["max-size=0 X 0.5"], "blue red"),
        (["min-size=10x30", "max-size=50x0"], "green"),
        (["ignore=0,0 50,0 50,50 0,50"], "blue green"),
        (["ignore=0,0 0.5,0 0.5,1 0,1"], "blue"),
        (["ignore=0,0 50,0 0,50; 0.6,0.4 1,0.4 1,1 0.6,1;"], "green"),
        (["ignore=[[0,0],[50,0],[0,50]]"], "blue green"),
        (["ignore=[[[0, 0], [50, 0], [0, 50]], [[110, 50], [190, 50], [150, 120],],]"], "green"),
        (["min-size=50", "tiles=2"], "blue"),
    ],
)
def test_sizes_and_polygons(show, detect, settings, kept):
    assert labels(show([SCENE], detect, *settings)) == [kept.split()]


def test_a_polygon_in_pixels_keeps_its_place_when_the_size_changes(show, detect):
    large = SCENE.repeat(2, axis=0).repeat(2, axis=1)
    showing = show([SCENE, large], detect, "ignore=100,40 184,40 184,100 100,100")
    assert labels(showing) == [["green", "red"]] * 2


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ([], "blue green"),
        (["class-thresholds=red=0.2"], "blue green red"),
        (["class-thresholds= Red = 0.2, 1=0.7"], "blue red"),
        (["class-thresholds=blue=0.1", "threshold=0.7"], "blue"),
    ],
)
def test_thresholds_by_class(show, tmp_path, settings, kept):
    scores = np.full((8, 8, 3), (0.3 * 255, 0.6 * 255, 0.9 * 255), np.uint8)
    meter = write_colour_meter(tmp_path / "meter.onnx")
    assert labels(show([scores], f"sluicedetect model={meter}", *settings)) == [kept.split()]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["class-thresholds=red=50"], 'class-thresholds has "red=50"'),
        (["class-thresholds=red:0.5"], 'class-thresholds has "red:0.5"'),
        (["class-thresholds=red=0.5,RED=0.6"], 'names "RED" twice'),
        (["class-thresholds=red=0.5", "classes=blue"], 'class-thresholds names the class "red"'),
        (["min-size=-3"], 'min-size is "-3"'),
        (["max-size=3,5"], 'max-size is "3,5"'),
        (["min-size=50", "max-size=40"], "greater than max-size"),
        (["ignore=0,0 5,5"], "polygon 1 has 4 numbers"),
        (["ignore=0,0 5,5 a,nan"], '"a" is not a number'),
    ],
)
def test_a_bad_setting_is_named(show, detect, settings, message):
    assert message in show([SCENE], detect, *settings, status=None).log
