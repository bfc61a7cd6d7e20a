"""`sluice eval`, beside pycocotools."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from elements.marker_model import LABELS, write_marker

SIZES = ["small", "medium", "large"]
MEASURES = ["map", "map50", "map75", *(f"map_{size}" for size in SIZES)]
MEASURES += ["ar1", "ar10", "ar100", *(f"ar_{size}" for size in SIZES)]
COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]


@pytest.fixture
def evaluate(sluice, marker, gst_env, tmp_path):
    """Gives the figures, or the message if a status is expected."""

    def call(*words, model=marker, status=0):
        done = sluice("eval", model, *words, "--json", env=gst_env, cwd=tmp_path, status=status)
        return done.stderr if status else json.loads(done.stdout)

    return call


def by_pycocotools(truth, results):
    labelled = COCO(truth)
    evaluation = COCOeval(labelled, labelled.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return [None if value < 0 else value for value in evaluation.stats]


def roughly(box, random):
    """As another person would have marked it."""
    return (np.array(box) + random.normal(0, 0.07, 4) * np.tile(box[2:], 2)).clip(0).round(2).tolist()


def coco_set(images, annotations, categories):
    numbered = [
        {"id": id, "area": one["bbox"][2] * one["bbox"][3], "iscrowd": 0} | one
        for id, one in enumerate(annotations, 1)
    ]
    return {
        "info": {},
        "images": images,
        "annotations": numbered,
        "categories": [{"id": id, "name": name} for id, name in categories.items()],
    }


@pytest.fixture
def dataset(tmp_path):
    """Pictures of marks, labelled roughly in both layouts. Its classes are not in the model's order."""
    random, images, annotations = np.random.default_rng(1), [], []
    for folder in ("images/val", "labels/val", "annotations"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    for id in range(12):
        pixels, rows = np.zeros((192, 384, 3), np.uint8), ""
        for colour in range(3 if id else 0):
            x, y, w, h = 128 * colour + 6, *random.integers([0, 18, 18], [60, 118, 125]).tolist()
            pixels[y : y + h, x : x + w] = COLOURS[colour]
            x, y, w, h = roughly([x, y, w, h], random)
            annotations.append({"image_id": id, "category_id": 9 - colour, "bbox": [x, y, w, h]})
            rows += f"{2 - colour} {(x + w / 2) / 384} {(y + h / 2) / 192} {w / 384} {h / 192}\n"
        Image.fromarray(pixels).save(tmp_path / f"set/images/val/{id}.png")
        images.append({"id": id, "file_name": f"{id}.png", "width": 384, "height": 192})
        if rows:
            (tmp_path / f"set/labels/val/{id}.txt").write_text(rows)
    (tmp_path / "set/annotations/instances_val.json").write_text(
        json.dumps(coco_set(images, annotations, {7: "Blue", 8: "green", 9: "red"}))
    )
    (tmp_path / "set/data.yaml").write_text(
        "path: /where/it/once/lay\nval: images/val\nnames: [blue, green, red]\n"
    )
    return tmp_path / "set"


def test_both_layouts_give_the_figures_of_pycocotools(evaluate, dataset, tmp_path):
    truth = dataset / "annotations/instances_val.json"
    ours = evaluate(truth, "-o", "results.json")
    expected = by_pycocotools(truth, str(tmp_path / "results.json"))
    assert 0.2 < expected[0] < 0.8
    assert [ours[name] for name in MEASURES] == pytest.approx(expected, abs=1e-9)
    assert [(one["name"], one["objects"]) for one in ours["classes"]] == [
        ("Blue", 11),
        ("green", 11),
        ("red", 11),
    ]
    # Equal scores rank by their pictures' order, which a COCO file's ids give and YOLO's names.
    for path in [*(dataset / "images/val").iterdir(), *(dataset / "labels/val").iterdir()]:
        path.rename(path.with_stem(path.stem.zfill(2)))
    assert [evaluate(dataset)[name] for name in MEASURES[:3]] == pytest.approx(expected[:3], abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_real_detector_among_crowds_and_wrong_labels(evaluate, process, data, out, tmp_path, seed):
    """The labels are the model's own surer boxes: moved, and some made another class or a crowd."""
    random, model = np.random.default_rng(seed), data / "models/yolox_nano_416.onnx"
    photos = [
        Image.open(data / "media" / name).convert("RGB")
        for name in ("astronaut.png", "cat.png", "coffee.png")
    ]
    (tmp_path / "images").mkdir()
    for id in range(1, 9):
        sheet = Image.new("RGB", (480, 400))
        for _ in range(9):
            side = int(random.integers(40, 260))
            sheet.paste(
                photos[random.integers(3)].resize((side, side)), tuple(random.integers(0, 300, 2).tolist())
            )
        sheet.save(tmp_path / f"images/{id:012}.jpg")
    process("images", "--threshold", 0.001, "--format", "coco", model=model)
    found = json.loads((out / "coco.json").read_text())
    labels = [
        {
            "image_id": one["image_id"],
            "category_id": one["category_id"] if random.random() < 0.9 else 1,
            "bbox": roughly(one["bbox"], random),
            "iscrowd": int(random.random() < 0.1),
            "area": one["area"] * random.uniform(0.3, 1),
        }
        for one in found["annotations"]
        if one["score"] > random.uniform(0.01, 0.3)
    ]
    truth = tmp_path / "truth.json"
    truth.write_text(
        json.dumps(coco_set(found["images"], labels, {one["id"]: one["name"] for one in found["categories"]}))
    )
    expected = by_pycocotools(truth, found["annotations"])
    assert len(labels) > 30 and 0.1 < expected[0] < 0.9
    ours = evaluate(truth, model=model)
    assert [ours[name] for name in MEASURES] == pytest.approx(expected, abs=1e-9)


def test_yolo_labels_as_people_save_them(evaluate, dataset):
    expected = evaluate(dataset)["map"]
    for path in (dataset / "labels/val").iterdir():
        rows = [
            f"{id:.1f}\t{x - w / 2} {y - h / 2} {x + w / 2} {y} {x} {y + h / 2} "
            for id, x, y, w, h in np.loadtxt(path).tolist()
        ]
        path.unlink()
        (dataset / "images/val" / path.name).write_bytes(("\ufeff" + "\r\n\r\n".join(rows)).encode())
    (dataset / "images/val/classes.txt").write_text("blue\r\ngreen\r\nred\r\n")
    assert evaluate(dataset / "images/val")["map"] == pytest.approx(expected)


@pytest.mark.parametrize("layout", ["valid", "backslashes", "darknet"])
def test_layouts_of_labelling_tools(evaluate, dataset, tmp_path, layout):
    truth, other = dataset / "annotations/instances_val.json", tmp_path / "other"
    expected = evaluate(dataset if layout == "darknet" else truth)["map"]
    (other / "valid").mkdir(parents=True)
    for path in (dataset / "images/val").iterdir():
        path.rename(other / "valid" / path.name)
    if layout == "darknet":
        for path in (dataset / "labels/val").iterdir():
            path.rename(other / "valid" / path.name)
        (other / "valid/_darknet.labels").write_text("blue\ngreen\nred\n")
        other /= "valid"
    elif layout == "valid":
        truth.rename(other / "valid/_annotations.coco.json")
    else:
        (other / "set.json").write_text(truth.read_text().replace('"file_name": "', r'"file_name": "valid\\'))
    assert evaluate(other)["map"] == pytest.approx(expected)


@pytest.mark.parametrize("labelled_upright", [True, False])
def test_a_turned_photo_is_seen_as_it_was_labelled(evaluate, tmp_path, labelled_upright):
    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[8:24, 16:80, 0] = 255
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    width, height, box = (64, 128, [40, 16, 16, 64]) if labelled_upright else (128, 64, [16, 8, 64, 16])
    images = [{"id": "a", "file_name": "a.png", "width": width, "height": height}]
    (tmp_path / "set.json").write_text(
        json.dumps(coco_set(images, [{"image_id": "a", "category_id": 1, "bbox": box}], {1: "red"}))
    )
    assert evaluate(tmp_path)["map"] == pytest.approx(1)


def test_classes_are_matched_by_name_or_else_said_not_to_be(evaluate, sluice, dataset, tmp_path, gst_env):
    other = write_marker(tmp_path / "other.onnx", labels=["a", "b", "c", "d"])
    assert "--labels-file" in evaluate(dataset, model=other, status=1)
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    assert evaluate(dataset, "--labels-file", "labels.txt", model=other) == evaluate(dataset)
    done = sluice("eval", write_marker(other, labels=["red", "green", "c", "d"]), dataset, env=gst_env)
    assert "score 0: blue" in done.stderr
    assert ["blue", "11", "0.0000", "0.0000"] in [line.split() for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("labels/val/3.txt", "0 10 20 30 40", "3.txt: its positions are not shares"),
        ("labels/val/3.txt", "0 0,5 0,5 0,1 0,1", '"0,5" is not a number'),
        ("labels/val/3.txt", "3 0.5 0.5 0.1 0.1", "names only 3"),
        ("images/val/3.png", "text", "3.png"),
        ("data.yaml", "val: [", "data.yaml"),
        ("data.yaml", "val: absent", "are not there"),
        ("set.json", "[]", "not a COCO dataset"),
        ("set.json", '{"categories":[{"id":1,"name":"a"},{"id":2}]}', "categories[1]: key 'name'"),
        ("set.json", "{", "parse error"),
        ("set.json", "[" * 100_000, "nested"),
        (
            "set.json",
            '{"images":[{"id":1,"file_name":"x.png"}],"annotations":[],"categories":[]}',
            "--images",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_dataset_gets_one_message(evaluate, dataset, file, text, cause):
    (dataset / file).write_text(text)
    (line,) = evaluate(dataset / file if file == "set.json" else dataset, status=1).splitlines()
    assert cause in line


def test_the_dataset_is_not_overwritten(evaluate, dataset):
    truth = dataset / "annotations/instances_val.json"
    assert "is there already" in evaluate(truth, "-o", truth, status=1)
