"""The tracker and zones on the stored detections of people.mp4, which shows six visits to a table."""

from pathlib import Path

import pytest

from replay import replay
from samples import assert_six_visits, read_records


@pytest.mark.parametrize(
    ("threshold", "interval", "first"),
    # At 0.5, a longer interval can leave no detection at all beyond the exit.
    [
        (least, n, first)
        for least, most in ((0.2, 5), (0.3, 5), (0.5, 3))
        for n in range(1, most + 1)
        for first in range(n)
    ],
)
def test_six_visits(build_dir, data, threshold, interval, first):
    stored = read_records(data / "expected/people_yolox_nano.jsonl")[first:]
    frames = [[found for found in record["objects"] if found["confidence"] >= threshold] for record in stored]
    records, _ = replay(
        build_dir, frames, 10, 768, 432, Path(__file__).with_name("table.toml"), interval=interval
    )
    assert_six_visits(records)


@pytest.mark.parametrize(("step", "first"), [(1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (3, 2), (4, 0), (5, 0)])
def test_two_cars_pass_each_way_whatever_they_are_called(build_dir, data, tmp_path, step, first):
    """Seen from above, the detector takes them for telephones, suitcases and buses."""
    (tmp_path / "gate.toml").write_text('[[line]]\nname = "gate"\npoints = [[0.0, 0.5], [1.0, 0.5]]\n')
    frames = [record["objects"] for record in read_records(data / "expected/cars_yolox_nano.jsonl")]
    records, _ = replay(build_dir, frames[first::step], 12.5 / step, 768, 432, tmp_path / "gate.toml")
    assert records[-1]["counts"]["gate"] == {"in": 2, "out": 2}


@pytest.mark.parametrize("step", [2, 2.5, 3])
def test_no_car_is_counted_that_did_not_cross(build_dir, data, tmp_path, step):
    """With fewer weak boxes, the last car may be first seen beyond the line. The other three never are."""
    (tmp_path / "gate.toml").write_text('[[line]]\nname = "gate"\npoints = [[0.0, 0.5], [1.0, 0.5]]\n')
    stored = read_records(data / "expected/cars_yolox_nano.jsonl")
    for first in range(5):
        chosen = [stored[first + int(n * step)] for n in range(int((len(stored) - first) / step))]
        frames = [[found for found in record["objects"] if found["confidence"] >= 0.3] for record in chosen]
        records, _ = replay(build_dir, frames, 12.5 / step, 768, 432, tmp_path / "gate.toml")
        assert records[-1]["counts"]["gate"] in ({"in": 2, "out": 2}, {"in": 1, "out": 2}), first
