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
        process(data / "media/astronaut.png", *flags, model=data / "models/yunet_n_320.onnx")
        (face,) = read_records(out / "astronaut.jsonl")[0]["objects"]
        assert face["attributes"]["identity"]["label"] == name


def test_pictures_and_films_come_out_enlarged(process, data, tmp_path, out):
    cat = cv2.imread(str(data / "media/cat.png"))[:96, :128]
    cv2.imwrite(str(tmp_path / "still.png"), cat[:77, :101])
    writer = cv2.VideoWriter(str(tmp_path / "film.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (128, 96))
    for _ in range(5):
        writer.write(cat)
    writer.release()
    assert "Nothing" not in process("still.png", "film.avi", model=data / "models/espcn_x3.onnx").stdout
    assert read_records(out / "still.jsonl")[0]["width"] == 303
    video = cv2.VideoCapture(str(out / "film.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 5
    for large, small in ((cv2.imread(str(out / "still.png")), cat[:77, :101]), (video.read()[1], cat)):
        assert np.abs(large.astype(int) - cv2.resize(small, None, fx=3, fy=3)).mean() < 6
