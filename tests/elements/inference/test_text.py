"""Finding and reading text with PP-OCR, by the catalogue's names alone."""

import cv2
import numpy as np
import pytest

from elements.marker_model import write_marker
from signs import character_errors, lettering, sign

pytestmark = pytest.mark.usefixtures("catalogue")

FIND = "sluicedetect model=ppocr-det"
READ = "sluiceclassify model=ppocr-cls object-class=text ! sluiceclassify model=ppocr-rec object-class=text"


def texts(objects):
    return [line["attributes"]["text"]["text"] for line in objects]


def page(*lines, size=(480, 320)):
    """Each line is its text, its top left corner and the height of its letters."""
    paper = np.full((size[1], size[0], 3), 235, np.uint8)
    for text, (x, y), height in lines:
        ink = lettering(text, height)[..., None]
        paper[y : y + ink.shape[0], x : x + ink.shape[1]] = 235 - ink * 0.85
    return paper


@pytest.fixture
def word(data):
    return cv2.imread(str(data / "media/word.jpg"))[..., ::-1]


def test_a_photographed_word_is_read(show, word):
    (record,) = show([word], "sluiceclassify model=ppocr-rec").records
    assert record["attributes"]["text"]["text"] == "OpenVINO"


def test_a_line_is_upright_or_upside_down(show, word):
    records = show([word, np.rot90(word, 2)], "sluiceclassify model=ppocr-cls").records
    assert [record["attributes"]["angle"]["label"] for record in records] == ["0", "180"]


def test_turned_and_slanted_lines_are_read_in_order(show):
    # In the last three, the classifier is unsure which way up a line is.
    signs = [sign(seed) for seed in (1000, 1002, 1009, 1016, 1035)]
    showing = show([one.pixels for one in signs], FIND, "!", READ)
    assert "WARN" not in showing.log
    for record, one in zip(showing.records, signs, strict=True):
        assert texts(record["objects"]) == one.lines
        assert all(line["label"] == "text" and len(line["keypoints"]) == 4 for line in record["objects"])


def test_batches_and_devices_read_alike(show):
    one = sign(1004)
    for setting in ("batch-size=4", "device=opencl"):
        for record in show([one.pixels] * 3, FIND, "!", READ, setting).records:
            assert character_errors(texts(record["objects"]), one.lines) == 0, setting


def test_the_detectors_size_follows_the_picture(show):
    small = page(("Gate 4", (0, 2), 18), size=(72, 30))
    lines = [("Keep this gate shut", (x, y), 13) for y in (30, 540, 1050) for x in (20, 860, 1700)]
    large = page(*lines, size=(1920, 1080))
    blank = page(size=(333, 777))
    records = show([small, large, blank], FIND, "!", READ).records
    assert [texts(record["objects"]) for record in records] == [["Gate 4"], ["Keep this gate shut"] * 9, []]
    corners = [(point["x"], point["y"]) for point in records[1]["objects"][-1]["keypoints"]]
    np.testing.assert_allclose(corners, [(1704, 1051), (1828, 1051), (1828, 1069), (1704, 1069)], atol=5)


def test_lines_that_run_up_or_down_are_read(show):
    paper = page(("Platform nine", (60, 100), 32))
    records = show([np.rot90(paper), np.rot90(paper, -1)], FIND, "!", READ).records
    assert [texts(record["objects"]) for record in records] == [["Platform nine"]] * 2


def test_a_page_is_in_order_whichever_way_it_lies(show):
    lines = [
        ("North gate", (20, 40), 24),
        ("open daily", (300, 40), 24),
        ("No loading until nine", (60, 200), 24),
    ]
    turned = [np.rot90(page(*lines), quarters) for quarters in range(4)]
    for readers in ([READ], [READ, "!", READ]):
        for record in show(turned, FIND, "!", *readers).records:
            assert texts(record["objects"]) == [text for text, *_ in lines]


def test_tiles_give_each_line_once_and_in_order(show):
    lines = [
        ("North gate", (20, 40), 20),
        ("open daily", (330, 40), 20),
        ("No loading until nine", (110, 200), 24),
    ]
    (record,) = show([page(*lines)], FIND, "tiles=2", "!", READ).records
    assert texts(record["objects"]) == [text for text, *_ in lines]


@pytest.mark.parametrize("votes", [25, 0])
def test_readings_vote_along_a_track(show, votes):
    plates = ["KX 4821"] * 4 + ["KX 4827", "KX 4821"]
    film = [page((plate, (60 + 3 * step, 100), 32)) for step, plate in enumerate(plates)]
    records = show(film, FIND, "! sluicetrack !", READ, f"votes={votes}").records
    assert [texts(record["objects"])[0] for record in records] == (["KX 4821"] * 6 if votes else plates)


def test_a_plate_is_followed_along_with_its_car(show, tmp_path):
    film = []
    for plate in ["KX 4821"] * 3 + ["KX 4827"]:
        car = np.zeros((128, 192, 3), np.uint8)
        car[20:110, 20:180, 0] = 255
        ink = lettering(plate, 24)
        car[50 : 50 + ink.shape[0], 40 : 40 + ink.shape[1], 0] = 255 - ink
        film.append(car)
    cars = f"sluicedetect model={write_marker(tmp_path / 'marker.onnx', 192, 128)} ! sluicetrack !"
    records = show(film, cars, FIND, "object-class=red", "!", READ).records
    assert [texts(record["objects"][0]["children"]) for record in records] == [["KX 4821"]] * 4
