"""Galleries, text and transforms as stages of `sluice run`."""

import shutil

import cv2
import numpy as np

from signs import lettering
from worker import read_records, tables


def test_a_dark_camera_is_brightened_before_faces_and_text_are_read(site, data, catalogue):
    (site.folder / "staff").mkdir()
    shutil.copy(data / "media/astronaut.png", site.folder / "staff/ann.png")
    picture = cv2.imread(str(data / "media/astronaut.png"))
    ink = lettering("Gate 47", 48)[..., None]
    picture[380 : 380 + ink.shape[0], 40 : 40 + ink.shape[1]] = 255 - ink
    writer = cv2.VideoWriter(str(site.folder / "door.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (512, 512))
    for step in range(3):
        writer.write(np.roll(picture, step, 1) // 6)
    writer.release()
    models = data / "models"
    stages = tables(
        "stage",
        {"element": "transform", "model": models / "sci_lowlight.onnx"},
        {"element": "detect", "model": models / "yunet_n_320.onnx"},
        {"element": "detect", "model": "ppocr-det"},
        {"element": "track"},
        {
            "element": "classify",
            "model": models / "mobilefacenet.onnx",
            "object-class": "face",
            "gallery": "staff",
        },
        {"element": "classify", "model": "ppocr-rec", "object-class": "text"},
    )
    cameras = tables("camera", {"name": "door", "uri": "door.avi"}, {"name": "back", "uri": "door.avi"})
    assert site.launch(stages, tables("output", {"uri": "records.jsonl"}), cameras).wait(120) == 0
    records = read_records(site.folder / "records.jsonl")
    assert len(records) == 6
    for record in records:
        said = [attribute for found in record["objects"] for attribute in found["attributes"].values()]
        assert {"ann", "Gate 47"} <= {attribute.get("label", attribute.get("text")) for attribute in said}
