"""Folders with an ONNX file and the settings that transformers and timm save."""

import base64
import json
import tomllib

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper

from hugging_face import probed, recorded, textured_picture, write_folder
from samples import box, noise, save_model

PROCESSORS = recorded("processors")
OPEN = ["batch", 3, "height", "width"]
LABELS = {"0": "tabby, tabby cat", "2": "vélo", "1": 'a "dog"'}
VIT = {"model_type": "vit", "architectures": ["ViTForImageClassification"], "id2label": LABELS}
SMALL = {"image_processor_type": "ViTImageProcessor", "size": 32}


def constant_model(path, shape=OPEN, name="pixel_values", ballast=1, **outputs):
    """Gives these outputs for any picture."""
    path.parent.mkdir(parents=True, exist_ok=True)
    nodes = [helper.make_node("ReduceMean", [name], ["mean"], keepdims=0)]
    nodes += [helper.make_node("Mul", ["mean", "zeros"], ["many"])]
    nodes += [helper.make_node("ReduceMean", ["many"], ["zero"], keepdims=0)]
    nodes += [helper.make_node("Add", [f"{output}_value", "zero"], [output]) for output in outputs]
    constants = {f"{output}_value": np.float32(value) for output, value in outputs.items()}
    constants["zeros"] = np.zeros(ballast, np.float32)
    return save_model(path, nodes, {name: shape}, {n: np.shape(v) for n, v in outputs.items()}, constants)


def classifier(folder, file="model.onnx", config=VIT, processor=SMALL, **options):
    constant_model(folder / file, logits=[[0, 1, 3]], **options)
    return write_folder(folder, config=config, preprocessor_config=processor)


@pytest.fixture
def record(gst_launch):
    def run(element, model):
        source = f"videotestsrc num-buffers=1 ! video/x-raw,width=128,height=64 ! {element}"
        return json.loads(gst_launch(source, f"model={model}", "! sluicepublish ! fakesink").stdout)

    return run


@pytest.fixture
def described(sluice):
    """The description in force, and the warnings."""

    def run(model):
        result = sluice("inspect", model, "--json")
        return tomllib.loads(json.loads(result.stdout)["description"]), result.stderr

    return run


def test_pictures_are_prepared_as_each_image_processor_does(gst_launch, tmp_path):
    cv2.imwrite(str(tmp_path / "picture.png"), textured_picture()[..., ::-1])
    stages = []
    for index, case in enumerate(PROCESSORS):
        folder = write_folder(tmp_path / f"case-{index}", **case["files"])
        nodes = [
            helper.make_node("Reshape", ["pixel_values", "flat"], ["all"]),
            helper.make_node("Gather", ["all", "probes"], [f"values{index}"], axis=1),
            helper.make_node("Shape", ["pixel_values"], ["sizes"]),
            helper.make_node("Cast", ["sizes"], [f"shape{index}"], to=onnx.TensorProto.FLOAT),
        ]
        constants = {"flat": np.int64([1, -1]), "probes": probed(np.prod(case["shape"]))}
        outputs = {f"values{index}": [1, None], f"shape{index}": [4]}
        save_model(folder / "model.onnx", nodes, {"pixel_values": OPEN}, outputs, constants)
        stages += ["! sluiceinfer", f"model={folder}"]
    output = gst_launch(
        "sluicesrc", f"uri={tmp_path}/picture.png", *stages, "! sluicepublish ! fakesink"
    ).stdout
    tensors = json.loads(output[output.index('{"') :])["tensors"]

    for index, case in enumerate(PROCESSORS):
        shape, values = (
            np.frombuffer(base64.b64decode(tensors[f"{n}{index}"]["data"]), np.float32)
            for n in ("shape", "values")
        )
        assert list(shape) == case["shape"], case["files"]
        # A level of a pixel is about 1% of the spread. Pillow and torchvision differ by as much.
        assert np.abs(values - case["values"]).max() < 0.015 * np.ptp(case["values"]), case["files"]


def test_a_classifier_has_its_labels_and_its_folders_name(record, tmp_path):
    found = record("sluiceclassify", classifier(tmp_path / "pets"))["attributes"]["pets"]
    assert [guess["label"] for guess in (found, *found["runners_up"])] == [
        "vélo",
        'a "dog"',
        "tabby, tabby cat",
    ]
    assert found["confidence"] == pytest.approx(0.844, abs=1e-3)


@pytest.mark.parametrize(
    ("logits", "config", "expected"),
    [
        ([0, 1, 3], {"problem_type": "multi_label_classification"}, {"label": "vélo", "confidence": 0.953}),
        ([0.2, 0.3, 0.5], {}, {"label": "vélo", "confidence": 0.391}),
        ([2], {"id2label": {"0": "cracked"}}, {"label": "cracked", "confidence": 0.881}),
        ([41.5], {"id2label": {"0": "age"}, "problem_type": "regression"}, {"values": [41.5]}),
    ],
)
def test_logits_are_read_as_the_problem_type_says(record, tmp_path, logits, config, expected):
    constant_model(tmp_path / "m/model.onnx", logits=[logits])
    write_folder(tmp_path / "m", config=VIT | config, preprocessor_config=SMALL)
    found = record("sluiceclassify", tmp_path / "m")["attributes"]["m"]
    for key, value in expected.items():
        assert found[key] == pytest.approx(value, abs=1e-3)


@pytest.mark.parametrize(
    ("model_type", "has_pooler", "expected"),
    [
        ("dinov2", False, [0.6, 0.8]),
        ("vit", True, [0.6, 0.8]),
        ("swin", True, [0, 1]),
        ("swin", False, [1, 0]),
    ],
)
def test_an_embedder_gives_one_vector(record, tmp_path, model_type, has_pooler, expected):
    outputs = {"last_hidden_state": [[[3, 4], [1, -4]]]} | ({"pooler_output": [[0, 2]]} if has_pooler else {})
    constant_model(tmp_path / "model.onnx", **outputs)
    write_folder(tmp_path, config={"model_type": model_type, "id2label": LABELS}, preprocessor_config=SMALL)
    assert record("sluiceclassify", tmp_path)["attributes"]["embedding"]["values"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model_type", "logits", "confidence"),
    [("detr", [0, 0, 3, 0], 0.870), ("yolos", [0, 0, 3, 0], 0.870), ("d_fine", [-5, -5, 3], 0.953)],
)
def test_a_detector_is_read_by_its_model_type(record, tmp_path, model_type, logits, confidence):
    path = constant_model(tmp_path / "model.onnx", logits=[[logits]], pred_boxes=[[[0.5, 0.5, 0.25, 0.5]]])
    model = onnx.load(path)
    # The boxes come out right only if the mask is all ones.
    model.graph.input.append(
        helper.make_tensor_value_info("pixel_mask", onnx.TensorProto.INT64, ["batch", "h", "w"])
    )
    model.graph.node[-1].output[0] = "boxes"
    model.graph.node.extend(
        [
            helper.make_node("Cast", ["pixel_mask"], ["mask"], to=onnx.TensorProto.FLOAT),
            helper.make_node("ReduceMean", ["mask"], ["one"], keepdims=0),
            helper.make_node("Mul", ["boxes", "one"], ["pred_boxes"]),
        ]
    )
    onnx.save(model, path)
    write_folder(tmp_path, config={"model_type": model_type, "id2label": LABELS}, preprocessor_config=SMALL)
    [found] = record("sluicedetect", tmp_path)["objects"]
    assert (found["label"], box(found)) == ("vélo", [48, 16, 32, 32])
    assert found["confidence"] == pytest.approx(confidence, abs=1e-3)


@pytest.mark.parametrize(("first", "background"), [("wall", -1), ("Background", 0)])
def test_a_segmenters_first_class_is_hidden_only_if_it_is_none(described, tmp_path, first, background):
    constant_model(tmp_path / "model.onnx", logits=noise(1, 3, 8, 8))
    config = {"model_type": "segformer", "id2label": LABELS | {"0": first}}
    table = described(write_folder(tmp_path, config=config, preprocessor_config=SMALL))[0]["segment"]
    assert (table["background"], table["labels"][0]) == (background, first)


def test_a_repository_in_the_hubs_cache_gives_its_unquantised_export(described, tmp_path):
    repository = tmp_path / "models--owner--pets"
    snapshot = classifier(repository / "snapshots/abc", "onnx/model.onnx")
    (snapshot / "onnx/model_quantized.onnx").write_text("never read")
    (snapshot / "model.safetensors").write_text("never read")
    (repository / "blobs").mkdir()
    for number, file in enumerate([path for path in snapshot.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(repository / "blobs" / str(number)))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    for model in (repository, snapshot, f"{snapshot}/", snapshot / "onnx", snapshot / "onnx/model.onnx"):
        description, warnings = described(model)
        assert (description["classify"]["name"], description["input"]["width"], warnings) == ("pets", 32, "")


def test_a_saved_model_keeps_its_labels_and_input(described, sluice, tmp_path):
    folder = classifier(tmp_path / "pets", "onnx/model.onnx")
    expected = described(folder)
    sluice("compile", folder, "-o", tmp_path / "pets.slb")
    folder.rename(tmp_path / "gone")
    assert described(tmp_path / "pets.slb") == expected


def test_settings_that_are_added_or_edited_count_for_a_large_model(described, tmp_path):
    constant_model(tmp_path / "m/model.onnx", ballast=300_000, logits=[[0, 1, 3]])
    folder = write_folder(tmp_path / "m", config=VIT)
    description, warnings = described(folder)
    assert description["input"]["width"] == 224
    assert "there is no preprocessor_config.json" in warnings
    for size in (32, 48):
        write_folder(folder, preprocessor_config=SMALL | {"size": size})
        assert described(folder)[0]["input"]["width"] == size
    write_folder(folder, config=VIT | {"id2label": LABELS | {"2": "bike"}})
    assert described(folder)[0]["classify"]["labels"][2] == "bike"


def test_another_programs_config_is_neither_read_nor_saved(sluice, tmp_path):
    constant_model(tmp_path / "model.onnx", [1, 3, 8, 8], logits=[[0, 1, 3]])
    (tmp_path / "config.json").write_text('{"password": "hunter2", ')
    sluice("compile", tmp_path, "-o", tmp_path / "saved.slb")
    assert b"hunter2" not in (tmp_path / "saved.slb").read_bytes()


def test_a_stranger_in_the_folder_does_not_get_its_settings(sluice, tmp_path):
    folder = classifier(tmp_path / "m", "other.onnx", name="x", shape=[1, 3, 8, 8])
    result = sluice("inspect", folder / "other.onnx")
    assert "is taken for another model's" in result.stderr
    assert "vélo" not in result.stdout


@pytest.mark.parametrize(
    ("processor", "shape", "difference"),
    [
        ({"resample": 1}, OPEN, "the filter lanczos"),
        ({"size": {"shortest_edge": 30}}, OPEN, "of the same proportions"),
        ({"do_resize": False}, OPEN, "does not resize"),
        ({"do_center_crop": True, "crop_size": 40}, OPEN, "its crop is padded"),
        ({"do_thumbnail": True}, OPEN, "the step do_thumbnail"),
        ({"image_processor_type": "NovelImageProcessor"}, OPEN, "NovelImageProcessor is unknown"),
        ({}, [1, 3, 16, 24], "it gives 32x32, and the model's file has another size"),
    ],
)
def test_a_difference_is_said_until_the_user_answers_it(described, tmp_path, processor, shape, difference):
    folder = classifier(tmp_path / "m", processor=SMALL | processor, shape=shape)
    description, warnings = described(folder)
    assert difference in warnings
    (folder / "model.toml").write_text(warnings[warnings.index("\n[input]") :])
    assert described(folder) == (description, "")


@pytest.mark.parametrize(
    ("lines", "levels"),
    [
        ("mean = 0.25", [[0, 1], 0.25, 0.5]),
        ("range = [-1, 1]", [[-1, 1], 0, 1]),
        ("mean = 128\nstd = 64", [[0, 255], 128, 64]),
    ],
)
def test_a_users_levels_are_not_mixed_with_others_in_another_unit(described, tmp_path, lines, levels):
    (classifier(tmp_path / "m") / "model.toml").write_text(f"[input]\n{lines}\n")
    table = described(tmp_path / "m")[0]["input"]
    assert [np.squeeze(table[key]).tolist() for key in ("range", "mean", "std")] == levels


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("config.json", '{"model_type": ', "config.json is not valid JSON"),
        (
            "config.json",
            '{"id2label": {"first": "cat"}}',
            "config.json: id2label.first is not a class number",
        ),
        (
            "config.json",
            '{"id2label": {"0": "cat", "1": "dog"}}',
            "has 2 labels, but the model has 3 classes",
        ),
        ("preprocessor_config.json", "[]", "preprocessor_config.json is not a JSON object"),
        ("preprocessor_config.json", '{"size": {"height": "32"}}', "size.height must be a number"),
        ("preprocessor_config.json", '{"size": {"longest_edge": 32}}', "size must give a height and a width"),
        ("preprocessor_config.json", '{"image_std": [1, 2]}', "image_std must be one number or three"),
    ],
)
def test_bad_settings_are_named(sluice, tmp_path, file, text, cause):
    (classifier(tmp_path / "m") / file).write_text(text)
    result = sluice("inspect", tmp_path / "m", status=None)
    assert cause in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ([], "a folder with no model in it"),
        (["a.onnx", "onnx/b.onnx"], "name one of them: a.onnx, onnx/b.onnx"),
        (["config.json", "pytorch_model.bin"], "optimum-cli export onnx --model"),
        (["config.json", "model.safetensors.index.json", "a.safetensors", "b.safetensors"], "optimum-cli"),
    ],
)
def test_a_folder_without_one_model_names_the_way_on(sluice, tmp_path, files, advice):
    (tmp_path / "m/onnx").mkdir(parents=True)
    for name in files:
        (tmp_path / "m" / name).write_text("{}")
    assert advice in sluice("inspect", tmp_path / "m", status=1).stderr
