"""The catalogue's models of text, by name and with no description of the user's."""

import cv2
import numpy as np
import pytest

FILES = {
    "ppocr-det": "PP-OCRv6_det_small",
    "ppocr-cls": "ch_ppocr_mobile_v2.0_cls_mobile",
    "ppocr-rec": "PP-OCRv6_rec_small",
}


@pytest.fixture
def record(show, wheels, cache_dir):
    """record(picture, element, name), with the model in the cache as one that was copied in by hand."""

    def run(picture, element, name):
        (cache_dir / "models").mkdir(parents=True, exist_ok=True)
        (cache_dir / f"models/{name}.onnx").symlink_to(wheels / f"{FILES[name]}.onnx")
        showing = show([np.ascontiguousarray(picture)], element, f"model={name}")
        assert "WARN" not in showing.log
        return showing.records[0]

    return run


@pytest.fixture
def word(data):
    return cv2.imread(str(data / "media/word.jpg"))[..., ::-1]


def test_a_line_is_read(record, word):
    assert record(word, "sluiceclassify", "ppocr-rec")["attributes"]["text"]["text"] == "OpenVINO"


@pytest.mark.parametrize(("turns", "angle"), [(0, "0"), (2, "180")])
def test_a_line_is_upright_or_upside_down(record, word, turns, angle):
    found = record(np.rot90(word, turns), "sluiceclassify", "ppocr-cls")["attributes"]["angle"]
    assert found["label"] == angle and found["confidence"] > 0.9


@pytest.mark.parametrize("has_text", [True, False])
def test_the_mask_covers_text_only(record, has_text):
    page = np.full((480, 640, 3), 255, np.uint8)
    if has_text:
        cv2.putText(page, "Keep this gate shut", (60, 240), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (0, 0, 0), 3)
    classes = record(page, "sluicesegment", "ppocr-det")["masks"]["text"]["classes"]
    share = sum(one["share"] for one in classes if one["label"] == "text")
    assert 0.01 < share < 0.08 if has_text else share == 0
