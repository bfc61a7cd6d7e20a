"""Pretrained models through the elements, most with `model=` alone, against results made without Sluice."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import openvino
import pytest

from samples import box, run_onnxruntime

DESCRIPTIONS = Path(__file__).parents[3] / "pipelines/descriptions"


@pytest.fixture
def look(gst_launch, data):
    """look("cat.png", "sluicedetect", "model=x.onnx") gives the record. Models are found by name."""

    def run(picture, *elements):
        source = ("filesrc", f"location={data / 'media' / picture}", "! decodebin !")
        return json.loads(
            gst_launch(*source, *elements, "! sluicepublish ! fakesink", cwd=data / "models").stdout
        )

    return run


@pytest.fixture
def stills(data):
    return json.loads((data / "expected/stills.json").read_text())


def crop(data, picture, found, size):
    """BGR, in a batch of one, channels last."""
    x, y, w, h = box(found)
    pixels = cv2.imread(str(data / "media" / picture))[round(y) : round(y + h), round(x) : round(x + w)]
    return cv2.resize(pixels.astype(np.float32), size)[None]


def run_openvino(model, pixels):
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return {port.any_name: value for port, value in compiled(pixels.transpose(0, 3, 1, 2)).items()}


@pytest.mark.parametrize("model", ["yolox_nano_416", "yunet_n_320"])
def test_detections(look, stills, model):
    for picture, expected in stills[model].items():
        objects = look(picture, "sluicedetect threshold=0.5", f"model={model}.onnx")["objects"]
        assert [found["label"] for found in objects] == [wanted["label"] for wanted in expected]
        for found, wanted in zip(objects, expected, strict=True):
            assert box(found) == pytest.approx(box(wanted), abs=1.5)
            assert found["confidence"] == pytest.approx(wanted["confidence"], abs=0.02)


def test_classes(look, stills, data):
    for picture, expected in stills["shufflenet_v2_int8"].items():
        options = ("model=shufflenet_v2_int8.onnx", f"labels-file={data}/labels/imagenet_1000.txt")
        best = look(picture, "sluiceclassify top=3", *options)["attributes"]["shufflenet_v2_int8"]
        assert [guess["label"] for guess in (best, *best["runners_up"])] == expected


def test_text(look, stills, data):
    for picture, expected in stills["ppocr_rec_en_lstm"].items():
        for alphabet in ([], [f"labels-file={data}/labels/ppocr_en.txt"]):
            record = look(picture, "sluiceclassify model=ppocr_rec_en_lstm.onnx", *alphabet)
            assert record["attributes"]["text"]["text"] == expected


def test_class_masks(look, stills):
    for picture, expected in stills["deeplabv3_257"].items():
        classes = look(picture, "sluicesegment model=deeplabv3_257.onnx")["masks"]["deeplabv3_257"]["classes"]
        shares = {entry["label"]: entry["share"] for entry in classes if entry["share"] > 0.01}
        assert shares == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("model", ["nanodet_m_320.onnx", "deimv2_atto_320.onnx"])
def test_other_detectors_find_the_same_person(look, stills, data, model):
    options = (f"model={model}", f"labels-file={data}/labels/coco_80.txt")
    found = look("astronaut.png", "sluicedetect", *options)["objects"][0]
    assert found["label"] == "person"
    assert box(found) == pytest.approx(box(stills["yolox_nano_416"]["astronaut.png"][0]), abs=25)


def test_a_detector_with_suppression_inside(look, stills, data, tmp_path):
    parts = [onnx.load(data / f"models/{name}.onnx") for name in ("yolox_nano_416", "nms_postprocess_3549")]
    parts[0].ir_version = parts[1].ir_version
    onnx.save(
        onnx.compose.merge_models(*parts, [("output", "post_input")], prefix1="net/"), tmp_path / "m.onnx"
    )
    line = ("sluicedetect", f"model={tmp_path}/m.onnx", f"description={DESCRIPTIONS}/nms-inside.toml")
    found = look("astronaut.png", *line)["objects"][0]
    # This decoding counts from the middle of a cell, and YOLOX from its corner.
    assert found["label"] == "0"
    assert box(found) == pytest.approx(box(stills["yolox_nano_416"]["astronaut.png"][0]), abs=25)
    assert (
        look("astronaut.png", "videoconvert ! videobalance contrast=0 saturation=0 !", *line)["objects"] == []
    )


@pytest.mark.parametrize(
    "faces",
    [
        ["model=ultraface_rfb_320.onnx"],
        ["model=face_detection_0004_fp16.xml", f"description={DESCRIPTIONS}/face-detection-retail.toml"],
        ["model=face_detection_0004_int8.xml", f"description={DESCRIPTIONS}/face-detection-retail.toml"],
    ],
)
def test_faces_to_landmarks(look, stills, data, faces):
    landmarks = "! sluiceclassify model=landmarks_0009_fp32.xml object-class=face"
    face = look("astronaut.png", "sluicedetect", *faces, landmarks)["objects"][0]
    assert box(face) == pytest.approx(box(stills["yunet_n_320"]["astronaut.png"][0]), abs=15)
    pixels = crop(data, "astronaut.png", face, (48, 48))
    (shares,) = run_openvino(data / "models/landmarks_0009_fp32.xml", pixels).values()
    expected = box(face)[:2] + shares.reshape(5, 2) * box(face)[2:]
    assert np.abs([[point["x"], point["y"]] for point in face["keypoints"]] - expected).max() < 1


def test_vehicles_to_attributes(look, data):
    attributes = "! sluiceclassify model=vehicle_attributes_0039_fp16.xml object-class=car"
    (car,) = look("vehicle.png", "sluicedetect model=nanodet_m_320.onnx classes=car", attributes)["objects"]
    assert {name: head["label"] for name, head in car["attributes"].items()} == {
        "type": "car",
        "color": "black",
    }
    pixels = crop(data, "vehicle.png", car, (72, 72))
    for name, scores in run_openvino(data / "models/vehicle_attributes_0039_fp16.xml", pixels).items():
        assert car["attributes"][name]["confidence"] == pytest.approx(scores.max(), abs=0.01)


def test_people_to_faces_to_landmarks_and_embeddings(look, data):
    (person,) = look(
        "astronaut.png",
        "sluicedetect model=yolox_nano_416.onnx classes=person",
        "! sluicedetect model=ultraface_rfb_320.onnx object-class=person",
        "! sluiceclassify model=landmarks_0009_fp32.xml object-class=face",
        "! sluiceclassify model=person_reid_0288.onnx object-class=person",
    )["objects"]
    assert [len(face["keypoints"]) for face in person["children"]] == [5]
    pixels = crop(data, "astronaut.png", person, (128, 256))
    expected = run_onnxruntime(data / "models/person_reid_0288.onnx", {"inputs:0": pixels})[0][0]
    assert np.dot(person["attributes"]["embedding"]["values"], expected / np.linalg.norm(expected)) > 0.999


def test_long_lines_are_read_as_onnxruntime_reads_them_unsqueezed(look, data, tmp_path):
    alphabet = ["", *(data / "labels/ppocr_en.txt").read_text().split("\n")[:95], " "]
    model = data / "models/ppocr_rec_en_lstm.onnx"
    for repeats in (1, 3, 7):
        text = " ".join(["PLATFORM 17 TRAIN 4096 LATE"] * repeats)
        width = cv2.getTextSize(text, cv2.FONT_HERSHEY_DUPLEX, 1.2, 2)[0][0] + 12
        line = np.full((48, width, 3), 255, np.uint8)
        cv2.putText(line, text, (6, 37), cv2.FONT_HERSHEY_DUPLEX, 1.2, (0, 0, 0), 2, cv2.LINE_AA)
        cv2.imwrite(str(tmp_path / "line.png"), line)
        pixels = cv2.resize(line, (-(-width * 32 // 48), 32)).transpose(2, 0, 1)[None] / np.float32(127.5) - 1
        best = run_onnxruntime(model, {"x": pixels})[0][0].argmax(1)
        expected = "".join(alphabet[number] for number in best[np.diff(best, prepend=0) != 0])
        read = look(tmp_path / "line.png", "sluiceclassify", f"model={model}")["attributes"]["text"]["text"]
        assert read.replace(" ", "") == expected.replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize("model", ["yolox_nano_416.onnx", "deimv2_atto_320.onnx"])
def test_the_label_files_of_other_tools(look, data, tmp_path, model):
    names = (data / "labels/coco_80.txt").read_text().splitlines()
    unused = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
    ids = [number for number in range(1, 91) if number not in unused]
    files = {
        "data.yaml": "path: .\nnames:\n"
        + "".join(f"  {number}: {name}\n" for number, name in enumerate(names)),
        "map.pbtxt": "".join(
            f'item {{ id: {i} display_name: "{name}" }}\n' for i, name in zip(ids, names, strict=True)
        ),
        "labels.txt": ";".join(names),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        objects = look("coffee.png", "sluicedetect", f"model={model}", f"labels-file={tmp_path / name}")[
            "objects"
        ]
        assert "cup" in [found["label"] for found in objects]


@pytest.mark.parametrize(
    ("model", "element"),
    [
        ("nms_postprocess_3549", "sluicedetect"),
        ("espcn_x3", "sluicedetect"),
        ("sci_lowlight", "sluiceclassify"),
    ],
)
def test_models_that_no_decoder_reads_are_refused_without_a_description_to_try(
    gst_launch, data, model, element
):
    result = gst_launch(
        "videotestsrc num-buffers=1 !",
        element,
        f"model={data}/models/{model}.onnx",
        "! fakesink",
        status=None,
    )
    assert result.returncode != 0 and "no shipped description fits" in result.stderr
    assert "\n[input]" not in result.stderr


@pytest.mark.parametrize(
    "model",
    [
        "yolox_nano_416.onnx",
        "nanodet_m_320.onnx",
        "deimv2_atto_320.onnx",
        "ultraface_rfb_320.onnx",
        "face_detection_0004_fp16.xml",
    ],
)
def test_a_blank_or_noisy_start_contradicts_no_real_detector(gst_launch, data, model):
    branches = []
    for pattern in ("black", "white", "snow", "smpte", "gradient"):
        branches += [
            f"videotestsrc num-buffers=1 pattern={pattern} ! sluicedetect",
            f"model={data}/models/{model}",
            "! sluicepublish ! fakesink",
        ]
    assert len(gst_launch(*branches).stdout.splitlines()) == 5
