"""Aligned faces, galleries, and people who are known again by another camera."""

import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from matplotlib.cbook import get_sample_data

from samples import read_records, run_onnxruntime
from worker import wait_for

TEMPLATE = [
    (38.2946, 51.6963),
    (73.5318, 51.5014),
    (56.0252, 71.7366),
    (41.5493, 92.3655),
    (70.7299, 92.2041),
]


@pytest.fixture(scope="module")
def astronaut(data):
    return cv2.imread(str(data / "media/astronaut.png"))[..., ::-1]


@pytest.fixture(scope="module")
def visitors(data):
    """Frames of the room, by their numbers."""
    video = cv2.VideoCapture(str(data / "media/people.mp4"))
    return {
        number: frame[..., ::-1] for number in range(1360) for frame in [video.read()[1]] if number % 10 == 0
    }


@pytest.fixture
def faces(data):
    models = data / "models"
    embedder = f"sluiceclassify model={models}/mobilefacenet.onnx object-class=face"
    return f"sluicedetect model={models}/yunet_n_dynamic.onnx ! {embedder}"


@pytest.fixture
def gallery(tmp_path, data):
    (tmp_path / "gallery/Eileen C").mkdir(parents=True)
    shutil.copy(data / "media/astronaut.png", tmp_path / "gallery/Eileen C/1.PNG")
    return tmp_path / "gallery"


def turned(picture, degrees):
    return cv2.warpAffine(picture, cv2.getRotationMatrix2D((225, 120), degrees, 0.8), (512, 512))


def identities(record):
    return [found["attributes"]["identity"]["label"] for found in record["objects"]]


def similarity_fit(points):
    """Least squares over a, b, x and y of [[a, -b, x], [b, a, y]]."""
    rows = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, x, y = np.linalg.lstsq(rows, np.ravel(TEMPLATE))[0]
    return np.array([[a, -b, x], [b, a, y]])


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_embeddings_are_those_of_opencvs_alignment(show, faces, astronaut, data, device):
    pictures = [astronaut, turned(astronaut, 25), astronaut[60:, 175:]]
    showing = show(pictures, faces, f"device={device}")
    assert "WARN" not in showing.log
    for picture, record in zip(pictures, showing.records, strict=True):
        (face,) = record["objects"]
        crop = cv2.warpAffine(
            picture, similarity_fit([(p["x"], p["y"]) for p in face["keypoints"]]), (112, 112)
        )
        values = (crop.transpose(2, 0, 1)[None] / 127.5 - 1).astype(np.float32)
        expected = run_onnxruntime(data / "models/mobilefacenet.onnx", {"input": values})[0][0]
        assert np.dot(face["attributes"]["embedding"]["values"], expected / np.linalg.norm(expected)) > 0.999


def test_a_turned_portrait_is_known_and_others_are_not(show, faces, gallery, astronaut, visitors):
    portraits = [turned(astronaut, degrees) for degrees in range(-30, 31, 10)]
    admiral = cv2.imread(get_sample_data("grace_hopper.jpg", asfileobj=False))[..., ::-1]
    others = [admiral, turned(admiral, -20), turned(admiral, 20), visitors[690], visitors[1350]]
    showing = show(portraits + others, faces, f"gallery={gallery}")
    assert "WARN" not in showing.log
    assert [identities(record) for record in showing.records[:7]] == [["Eileen C"]] * 7
    assert [identities(record) for record in showing.records[7:]] == [["unknown"]] * 5


def test_a_description_that_says_nothing_of_crops_is_aligned_too(show, faces, gallery, astronaut, tmp_path):
    (tmp_path / "own.toml").write_text('[input]\nrange = [-1, 1]\n[classify]\ndecoder = "embedding"\n')
    (record,) = show(
        [turned(astronaut, 20)], faces, f"description={tmp_path}/own.toml", f"gallery={gallery}"
    ).records
    assert record["objects"][0]["attributes"]["identity"]["confidence"] > 0.8


def test_pictures_that_cannot_be_used_are_named(show, faces, gallery, astronaut, data):
    shutil.copy(data / "media/coffee.png", gallery / "cup.png")
    cv2.imwrite(str(gallery / "twins.jpg"), np.hstack([astronaut, astronaut])[..., ::-1])
    cv2.imwrite(str(gallery / "Eileen C/tight.png"), astronaut[70:175, 180:272, ::-1])
    for name in ("broken.jpg", ".DS_Store", "Eileen C/._1.PNG", "notes.txt", "Eileen C/Thumbs.db"):
        (gallery / name).write_text("not a picture")
    showing = show([astronaut], faces, f"gallery={gallery}")
    assert identities(showing.records[0]) == ["Eileen C"]
    warnings = sorted(
        {line.split("left out: ")[1] for line in showing.log.splitlines() if "left out" in line}
    )
    assert len(warnings) == 3, warnings
    assert "broken.jpg" in warnings[0] and "cup.png: it shows no face" in warnings[1]
    assert "twins.jpg: it shows 2 of the class face" in warnings[2]


def test_pictures_may_lie_deeper_in_a_folder(show, faces, gallery, astronaut):
    for folder in ("2020/May", "@eaDir/1.PNG"):
        (gallery / "Eileen C" / folder).mkdir(parents=True)
    (gallery / "Eileen C/1.PNG").rename(gallery / "Eileen C/2020/May/1.PNG")
    (gallery / "Eileen C/@eaDir/1.PNG/thumbnail.jpg").write_text("not a picture")
    showing = show([astronaut], faces, f"gallery={gallery}")
    assert identities(showing.records[0]) == ["Eileen C"] and "WARN" not in showing.log
    (gallery / "Eileen C/again").symlink_to(".")
    assert "a link to itself" in show([astronaut], faces, f"gallery={gallery}", status=255).log


def test_an_empty_gallery_knows_nobody_and_says_so(show, faces, astronaut, tmp_path):
    (tmp_path / "empty").mkdir()
    showing = show([astronaut], faces, f"gallery={tmp_path}/empty")
    assert identities(showing.records[0]) == ["unknown"] and "nobody is known" in showing.log


def test_what_cannot_match_is_refused(show, faces, gallery, astronaut, data):
    assert "cannot read the gallery" in show([astronaut], faces, f"gallery={gallery}/absent", status=255).log
    labeller = f"sluiceclassify model={data}/models/shufflenet_v2_int8.onnx"
    assert "gives an embedding" in show([astronaut], labeller, f"gallery={gallery}", status=255).log


def test_faces_without_points_need_a_landmark_model(show, faces, gallery, astronaut, data):
    boxes_only = faces.replace("yunet_n_dynamic", "ultraface_rfb_320")
    showing = show([astronaut], boxes_only)
    assert showing.records[0]["objects"][0]["attributes"] == {} and "it has 0 keypoints" in showing.log
    points = f"! sluiceclassify model={data}/models/landmarks_0009_fp32.xml object-class=face !"
    (record,) = show([turned(astronaut, 10)], boxes_only.replace("!", points), f"gallery={gallery}").records
    assert identities(record) == ["Eileen C"]


def test_a_changed_gallery_is_picked_up_while_playing(spawn, faces, gallery, data, tmp_path):
    records = tmp_path / "records.jsonl"
    line = f"sluicesrc uri={data}/media/astronaut.png ! imagefreeze is-live=true"
    line += f" ! video/x-raw,framerate=5/1 ! {faces}"
    words = [*line.split(), f"gallery={gallery}", "!", "sluicepublish", f"uri={records}", "!", "fakesink"]
    spawn(["gst-launch-1.0", "-q", *words], stderr=subprocess.DEVNULL)

    def await_name(name):
        def is_last():
            whole = records.read_text().split("\n")[:-1] if records.exists() else []
            return whole and identities(json.loads(whole[-1])) == [name]

        wait_for(is_last)

    await_name("Eileen C")
    (gallery / "Eileen C").rename(gallery / 'the "pilot"')
    await_name('the "pilot"')
    (gallery / 'the "pilot"/1.PNG').unlink()
    await_name("unknown")


def test_cameras_of_one_process_share_their_strangers(gst_launch, visitors, data, tmp_path):
    """The second camera has a mirrored, smaller and darker view of later moments, in another order."""
    cameras = {
        "hall": [visitors[number] for number in (120, 590)],
        "yard": [
            cv2.resize(visitors[number][:, ::-1], None, fx=0.7, fy=0.7) // 5 * 4 for number in (610, 140)
        ],
    }
    line = []
    for name, pictures in cameras.items():
        for number, picture in enumerate(pictures):
            cv2.imwrite(str(tmp_path / f"{name}{number}.png"), picture[..., ::-1])
        # The yard's frames are held back until the hall's have passed.
        line += [
            f"multifilesrc location={name}%d.png caps=image/png ! pngdec",
            f"! identity sleep-time={1_000_000 * (name == 'yard')}",
        ]
        line += [f"! sluicedetect model={data}/models/yolox_nano_416.onnx classes=person"]
        line += [
            f"! sluiceclassify model={data}/models/person_reid_0288.onnx object-class=person remember=60"
        ]
        line += [f"! sluicepublish uri={name}.jsonl ! fakesink"]
    gst_launch(*line, cwd=tmp_path)
    hall, yard = (
        [identities(record) for record in read_records(tmp_path / f"{name}.jsonl")] for name in cameras
    )
    assert sorted(hall) == [["person-1"], ["person-2"]] and yard == hall[::-1]
