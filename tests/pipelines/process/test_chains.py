"""Jobs of several models, and models that give pictures, through `sluice process`."""

import csv
import shutil

import cv2
import numpy as np

from samples import read_records
from signs import sign


def test_text_is_listed_in_reading_order(process, catalogue, tmp_path, out):
    one = sign(1000)
    cv2.imwrite(str(tmp_path / "sign.png"), one.pixels[..., ::-1])
    process(
        "sign.png",
        "--model",
        "ppocr-cls@text",
        "--model",
        "ppocr-rec@text",
        "--format",
        "csv",
        model="ppocr-det",
    )
    with (out / "sign.csv").open() as file:
        assert [row["attributes"].split("text=")[1] for row in csv.DictReader(file)] == one.lines


def test_a_changed_gallery_is_not_taken_for_work_that_was_done(process, data, tmp_path, out):
    (tmp_path / "staff").mkdir()
    portrait = shutil.copy(data / "media/astronaut.png", tmp_path / "staff/ann.png")
    flags = "--model", f"{data}/models/mobilefacenet.onnx@face", "--gallery", "staff"
    for name in ("ann", "eve"):
        portrait = portrait.rename(portrait.with_stem(name))
        said = process(data / "media/astronaut.png", *flags, model=data / "models/yunet_n_320.onnx").stdout
        assert f"face ({name}): in 1 frame" in said
        (face,) = read_records(out / "astronaut.jsonl")[0]["objects"]
        assert face["attributes"]["identity"]["label"] == name


def write_film(path, picture):
    """Five frames of it."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, picture.shape[1::-1])
    for _ in range(5):
        writer.write(picture)
    writer.release()


def test_tracks_are_counted_by_name(process, data, tmp_path):
    (tmp_path / "staff").mkdir()
    portrait = shutil.copy(data / "media/astronaut.png", tmp_path / "staff/ann.png")
    write_film(tmp_path / "film.avi", cv2.imread(str(portrait)))
    flags = "--model", f"{data}/models/mobilefacenet.onnx@face", "--gallery", "staff", "--track"
    said = process("film.avi", *flags, model=data / "models/yunet_n_320.onnx").stdout
    assert "face (ann): in 5 frames, up to 1 at once, on 1 track" in said


def test_pictures_and_films_come_out_enlarged(process, data, tmp_path, out):
    cat = cv2.imread(str(data / "media/cat.png"))[:96, :128]
    cv2.imwrite(str(tmp_path / "still.png"), cat[:77, :101])
    write_film(tmp_path / "film.avi", cat)
    assert "Nothing" not in process("still.png", "film.avi", model=data / "models/espcn_x3.onnx").stdout
    assert read_records(out / "still.jsonl")[0]["width"] == 303
    video = cv2.VideoCapture(str(out / "film.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 5
    for large, small in ((cv2.imread(str(out / "still.png")), cat[:77, :101]), (video.read()[1], cat)):
        assert np.abs(large.astype(int) - cv2.resize(small, None, fx=3, fy=3)).mean() < 6


def test_a_person_from_the_pose_detector_is_blurred_whole(process, catalogue, data, out):
    process(data / "media/astronaut.png", "--blur", "person", model="pose-detection")
    sharp, blurred = (cv2.imread(str(folder / "astronaut.png"), 0) for folder in (data / "media", out))
    for eyes_or_badge in (np.s_[90:115, 190:260], np.s_[330:380, 140:200]):
        before, after = (cv2.Laplacian(one[eyes_or_badge], cv2.CV_32F).std() for one in (sharp, blurred))
        assert after < before / 5


def test_zones_and_sizes_stay_in_the_pixels_of_the_input(process, data, tmp_path, out):
    portrait = cv2.resize(cv2.imread(str(data / "media/astronaut.png"))[:256, 100:356], (96, 96))
    write_film(tmp_path / "film.avi", portrait)
    (tmp_path / "zones.toml").write_text(
        '[[zone]]\nname = "middle"\npoints = [[30, 40], [70, 40], [70, 90], [30, 90]]\n'
    )

    def last_record(*flags):
        faces = "--model", data / "models/yunet_n_320.onnx", *flags
        process("film.avi", *faces, "--format", "jsonl", model=data / "models/espcn_x3.onnx")
        return read_records(out / "film.jsonl")[4]

    assert last_record("--zones", "zones.toml", "--set", "max-size=60")["counts"]["middle"]["inside"] == 1
    assert last_record("--set", "min-size=60")["objects"] == []
    assert last_record("--set", "ignore=30,30 70,30 70,70 30,70")["objects"] == []


def test_a_reader_says_what_it_did_with_whole_pictures(process, catalogue, data):
    alone = process(data / "media/word.jpg", model="ppocr-rec")
    assert "text: in 1 frame" in alone.stdout and "whole frames" not in alone.stderr
    after = process(data / "media/word.jpg", "--model", "ppocr-rec", model="ppocr-det")
    assert "runs on whole frames" in after.stderr
