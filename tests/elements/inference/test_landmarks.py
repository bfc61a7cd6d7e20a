"""Hands, the face mesh and pose, from the detector to the points, against MediaPipe's own graphs."""

import json
import sys
import zipfile

import cv2
import numpy as np
import pytest

from conftest import ROOT, run
from hands import drawn_hand

pytestmark = pytest.mark.usefixtures("catalogue")

STAGES = {
    "hands": ("sluicedetect model=palm-detection", "sluiceclassify model=hand-landmarks object-class=palm"),
    "mesh": ("sluicedetect model=face-detection", "sluiceclassify model=face-mesh object-class=face"),
    "pose": ("sluicedetect model=pose-detection", "sluiceclassify model=pose-landmarks object-class=person"),
}


@pytest.fixture(scope="module")
def mediapipe(wheels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mediapipe")
    with zipfile.ZipFile(next(wheels.glob("mediapipe-*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if ".so" in name or "/modules/" in name])

    def find(job, pictures):
        np.savez(folder / "pictures.npz", *map(np.ascontiguousarray, pictures))
        return json.loads(
            run(
                [sys.executable, ROOT / "tests/oracle/run_solution.py", folder, job, folder / "pictures.npz"]
            ).stdout
        )

    return find


def subject_of(job, data):
    if job == "hands":
        return drawn_hand()
    return cv2.imread(str(data / "media/astronaut.png"))[..., ::-1]


def turned(picture, degrees):
    matrix = cv2.getRotationMatrix2D((256, 256), degrees, 0.9) + np.array([[0, 0, 60], [0, 0, -10]])
    return cv2.warpAffine(picture, matrix, (640, 480), borderMode=cv2.BORDER_REPLICATE)


def points_of(found):
    return np.array([[point[axis] for axis in "xyz"] for point in found["keypoints"]])


@pytest.mark.parametrize(
    ("job", "device"), [("hands", "cpu"), ("mesh", "cpu"), ("pose", "cpu"), ("mesh", "opencl")]
)
def test_points_are_mediapipes(show, mediapipe, data, job, device):
    pictures = [
        turned(subject_of(job, data), degrees)
        for degrees in ((0, 70, -150) if job == "hands" else (0, 25, -35))
    ]
    detector, landmarks = STAGES[job]
    showing = show(pictures, detector, f"device={device}", "!", landmarks, f"device={device}")
    assert "WARN" not in showing.log
    for record, (expected,) in zip(showing.records, mediapipe(job, pictures), strict=True):
        (found,) = record["objects"]
        apart = points_of(found) - expected
        assert np.linalg.norm(apart[:, :2], axis=1).mean() < 2
        assert np.abs(apart[:, 2]).mean() < 0.05 * np.abs(np.array(expected)[:, 2]).mean()


@pytest.mark.parametrize("job", STAGES)
def test_there_are_no_points_where_nothing_is(show, data, job):
    """At a threshold this low, the detector takes anything for its subject."""
    pictures = [cv2.imread(str(data / "media/coffee.png"))[..., ::-1], np.full((200, 300, 3), 90, np.uint8)]
    detector, landmarks = STAGES[job]
    found = [
        one
        for record in show(pictures, detector, "threshold=0.03", "!", landmarks).records
        for one in record["objects"]
    ]
    absent = [one for one in found if one["attributes"]["presence"]["values"][0] < 0.5]
    assert absent and not any(one["keypoints"] for one in absent)
    assert not any(
        one["keypoints"]
        for record in show(pictures, detector, "!", landmarks).records
        for one in record["objects"]
    )


def test_a_tracks_points_are_steadied(show, data):
    random = np.random.default_rng(0)
    film = [
        (subject_of("pose", data) + random.normal(0, 3, (512, 512, 3))).clip(0, 255).astype(np.uint8)
        for _ in range(12)
    ]
    detector, landmarks = STAGES["pose"]

    def jitter(*settings):
        records = show(film, detector, "! sluicetrack !", landmarks, *settings).records
        return np.abs(
            np.diff([points_of(record["objects"][0])[:13, :2] for record in records], axis=0)
        ).mean()

    assert jitter() < 0.7 * jitter("smoothing=0")
