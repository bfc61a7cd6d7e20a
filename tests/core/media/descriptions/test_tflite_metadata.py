"""TFLite files with embedded metadata, written with the schemas in MediaPipe's wheel, need no description."""

import json
import types
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from samples import box
from tflites import TfliteFile, options

SIDE = 8
SOURCE = (
    "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xffc87828"
    " ! video/x-raw,format=RGB,width=200,height=100"
)
COLOURS = {"labels.txt": "red\ngreen\nblue\n"}
AXIS_LABELS, VALUE_LABELS = 2, 3


class Writer:
    """writer.Content(range=None) is that table of MediaPipe's three schemas."""

    def __init__(self, wheel):
        self.schemas = types.ModuleType("schemas")
        for name in ("metadata", "object_detector_metadata", "image_segmenter_metadata"):
            exec(wheel.read(f"mediapipe/tasks/metadata/{name}_schema_py_generated.py"), vars(self.schemas))

    def __getattr__(self, name):
        def make(**fields):
            table = getattr(self.schemas, f"{name}T")()
            assert set(fields) <= set(vars(table))
            vars(table).update(fields)
            return table

        return make

    def port(self, name, properties=None, steps=(), labels=(), kind=AXIS_LABELS):
        """`labels` are names of files, or pairs of a name and a locale."""

        def number(union, table):
            return getattr(getattr(self.schemas, union), type(table).__name__.removesuffix("T"))

        content = properties and self.Content(
            contentPropertiesType=number("ContentProperties", properties), contentProperties=properties
        )
        units = [self.ProcessUnit(optionsType=number("ProcessUnitOptions", s), options=s) for s in steps]
        pairs = [file if isinstance(file, tuple) else (file, None) for file in labels]
        files = [self.AssociatedFile(name=file, locale=locale, type=kind) for file, locale in pairs]
        return self.TensorMetadata(name=name, content=content, processUnits=units, associatedFiles=files)

    def picture(self, mean=(0,), std=(255,)):
        normalisation = self.NormalizationOptions(mean=list(mean), std=list(std))
        return self.port("image", self.ImageProperties(colorSpace=1), [normalisation])

    def save(self, path, file, results, outputs, files=(), source=None, spoil=bytes, **custom):
        entries = [
            self.CustomMetadata(name=name, data=list(packed(t, b"V001"))) for name, t in custom.items()
        ]
        subgraph = self.SubGraphMetadata(
            inputTensorMetadata=[source or self.picture()],
            outputTensorMetadata=outputs,
            customMetadata=entries,
        )
        entry = schema.MetadataT()
        entry.name = "TFLITE_METADATA"
        entry.buffer = file.buffer(spoil(packed(self.ModelMetadata(subgraphMetadata=[subgraph]), b"M001")))
        file.model.metadata = [entry]
        file.save(path, results)
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
            for name, text in dict(files).items():
                archive.writestr(name, text)
        return path


def packed(table, identifier):
    builder = flatbuffers.Builder()
    builder.Finish(table.Pack(builder), identifier)
    return bytes(builder.Output())


@pytest.fixture(scope="module")
def writer(wheels):
    with zipfile.ZipFile(next(wheels.glob("mediapipe-*.whl"))) as wheel:
        return Writer(wheel)


@pytest.fixture
def record(gst_launch):
    def run(element, model, *properties, source=SOURCE):
        done = gst_launch(source, "!", element, f"model={model}", *properties, "! sluicepublish ! fakesink")
        assert "WARNING" not in done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


def picture_model(kind=np.float32, **levels):
    """The file, and its picture as floats."""
    file = TfliteFile()
    x = file.input(np.zeros((1, SIDE, SIDE, 3), kind), **levels)
    return file, file.op("DEQUANTIZE", [x]) if levels else x


def channel_scores(file, x):
    mean = file.op("MEAN", [x, [1, 2]], options("Reducer"))
    return file.op("LOGISTIC", [mean], to=file.tensor(shape=[1, 3]))


def constant_outputs(*arrays):
    file, x = picture_model()
    nothing = file.op("MUL", [file.op("MEAN", [x, [0, 1, 2, 3]], options("Reducer")), 0.0])
    return file, [file.op("ADD", [nothing, np.float32(a)], to=file.tensor(shape=np.shape(a))) for a in arrays]


def classifier(writer, path, files=COLOURS, labels=("labels.txt",), steps=(), **details):
    file, x = picture_model()
    scores = writer.port("probability", labels=labels, steps=steps)
    return writer.save(path / "model.tflite", file, [channel_scores(file, x)], [scores], files, **details)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def best(found, name="model"):
    return found["attributes"][name]["label"], pytest.approx(
        found["attributes"][name]["confidence"], abs=1e-3
    )


def test_a_classifier_is_normalised_and_labelled_and_a_compiled_one_too(writer, record, sluice, tmp_path):
    model = classifier(writer, tmp_path, source=writer.picture((190, 60, 50), (50, 40, 30)))
    assert best(record("sluiceclassify", model)) == ("green", sigmoid(1.5))
    sluice("compile", model, "-o", tmp_path / "model.slb")
    model.unlink()
    assert best(record("sluiceclassify", tmp_path / "model.slb")) == ("green", sigmoid(1.5))


def test_the_users_range_is_not_mixed_with_the_metadatas_mean(writer, record, tmp_path):
    model = classifier(writer, tmp_path, source=writer.picture((190, 60, 50), (50, 40, 30)))
    model.with_suffix(".toml").write_text("[input]\nrange = [0, 1]\n")
    assert best(record("sluiceclassify", model)) == ("red", sigmoid(200 / 255))


def test_a_uint8_input_gets_the_pictures_bytes(writer, record, tmp_path):
    file, x = picture_model(np.uint8, scale=1 / 127, zero=128)
    scores = [writer.port("probability", labels=COLOURS)]
    source = writer.picture((0,), (1,))
    model = writer.save(tmp_path / "model.tflite", file, [channel_scores(file, x)], scores, COLOURS, source)
    assert best(record("sluiceclassify", model)) == ("red", sigmoid((200 - 128) / 127))


def test_labels_go_by_locale(writer, record, sluice, tmp_path):
    files = {"ids.txt": "/m/1\n/m/2\n/m/3", "fr.txt": "écarlate\nvert\nbleu", "en.txt": "red\r\n\r\nblue\r\n"}
    model = classifier(writer, tmp_path, files, ["ids.txt", ("fr.txt", "fr-CA"), ("en.txt", "en")])
    assert best(record("sluiceclassify", model))[0] == "red"
    model.with_suffix(".toml").write_text('locale = "fr"\n')
    assert best(record("sluiceclassify", model))[0] == "écarlate"
    model.with_suffix(".toml").write_text('locale = "de"\n')
    assert "not among those of the model's labels: fr-CA, en" in refusal(sluice, model)


def test_each_output_has_its_own_labels_and_threshold(writer, record, tmp_path):
    file, results = constant_outputs([[0.1, 0.7, 0.2]], [[0.2, 0.8]], [[0.6, 0.4]])
    sure = writer.ScoreThresholdingOptions(globalScoreThreshold=0.75)
    ports = [
        writer.port("colour", labels=COLOURS),
        writer.port("size", labels=["sizes.txt"], steps=[sure]),
        writer.port("weight", labels=["sizes.txt"], steps=[sure]),
    ]
    model = writer.save(tmp_path / "model.tflite", file, results, ports, COLOURS | {"sizes.txt": "low\nhigh"})
    found = record("sluiceclassify", model)
    assert {name: best(found, name) for name in found["attributes"]} == {
        "colour": ("green", 0.7),
        "size": ("high", 0.8),
    }


@pytest.mark.parametrize(
    ("kind", "order", "units", "values"),
    [
        (1, [1, 0, 3, 2], 0, [0.2, 0.1, 0.8, 0.5]),
        (1, [0, 2, 1, 3], 1, [0.8, 4, 1.6, 6.4]),
        (2, None, 0, [0.1, 0.2, 0.4, 0.6]),
        (3, [1, 2, 3, 0], 0, [0.6, 0.3, 0.5, 0.4]),
    ],
)
def test_a_list_of_objects_goes_by_its_roles(writer, record, tmp_path, kind, order, units, values):
    file, results = constant_outputs([[0.4, 0.9]], [[values] * 2], [1], [[2, 0]])
    ports = [
        writer.port("score", steps=[writer.ScoreThresholdingOptions(globalScoreThreshold=0.3)]),
        writer.port("location", writer.BoundingBoxProperties(type=kind, index=order, coordinateType=units)),
        writer.port("number of detections"),
        writer.port("category", labels=["labels.txt"], kind=VALUE_LABELS),
    ]
    model = writer.save(tmp_path / "model.tflite", file, results, ports, {"labels.txt": "red\n\nblue\n"})
    (found,) = record("sluicedetect", model)["objects"]
    assert (found["label"], box(found)) == ("blue", pytest.approx([20, 20, 80, 60], abs=0.1))


def test_the_post_process_op_knows_its_outputs_better_than_their_names(writer, record, tmp_path):
    file, operands = constant_outputs(np.zeros((1, 1, 4)), [[[0.1, 0.8, 0.2]]])
    settings = {
        "max_detections": 3,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "nms_iou_threshold": 0.5,
    }
    settings |= {f"{name}_scale": 1.0 for name in "xywh"}
    boxes, classes, scores, count = file.op(
        "TFLite_Detection_PostProcess",
        [*operands, [[0.5, 0.3, 0.6, 0.4]]],
        to=[np.float32] * 4,
        custom_options=bytes(flexbuffers.Dumps(settings)),
    )
    ports = [writer.port(name) for name in ("location", "category", "score", "number of detections")]
    ports[1] = writer.port("category", labels=COLOURS, kind=VALUE_LABELS)
    model = writer.save(tmp_path / "model.tflite", file, [scores, boxes, count, classes], ports, COLOURS)
    (found,) = record("sluicedetect", model)["objects"]
    assert (found["label"], box(found)) == ("green", pytest.approx([20, 20, 80, 60], abs=0.1))


def anchored(writer, path, exponential, **changes):
    """The second of two anchors holds a box of 0.4 by 0.6 around (0.3, 0.5), and a point at its middle."""
    sizes = np.float32([0.6 / 0.5, 0.4 / 0.25])
    sizes = (np.log(sizes) if exponential else sizes) * 5
    file, results = constant_outputs(
        [[[0, 0, 1, 1, 0, 0], [-2, 4, *sizes, -2, 4]]], [[[-9] * 3, [-9, -3, 2]]]
    )
    anchors = [writer.FixedAnchor(xCenter=x, yCenter=0.6, width=0.25, height=0.5) for x in (0.9, 0.2)]
    fields = {
        "numClasses": 3,
        "numBoxes": 2,
        "numCoords": 6,
        "xScale": 10,
        "yScale": 10,
        "wScale": 5,
        "hScale": 5,
    }
    fields |= {"keypointCoordOffset": 4, "numKeypoints": 1, "numValuesPerKeypoint": 2, "sigmoidScore": True}
    table = writer.ObjectDetectorOptions(
        ssdAnchorsOptions=writer.SsdAnchorsOptions(
            fixedAnchorsSchema=writer.FixedAnchorsSchema(anchors=anchors)
        ),
        tensorsDecodingOptions=writer.TensorsDecodingOptions(
            applyExponentialOnBoxSize=exponential, **fields | changes
        ),
    )
    ports = [
        writer.port("location", writer.BoundingBoxProperties(type=1)),
        writer.port("score", labels=COLOURS),
    ]
    return writer.save(path / "model.tflite", file, results, ports, COLOURS, DETECTOR_METADATA=table)


@pytest.mark.parametrize("exponential", [True, False])
def test_mediapipes_anchors_are_decoded(writer, record, tmp_path, exponential):
    (found,) = record("sluicedetect", anchored(writer, tmp_path, exponential))["objects"]
    assert (found["label"], box(found)) == ("blue", pytest.approx([20, 20, 80, 60], abs=0.1))
    assert found["confidence"] == pytest.approx(sigmoid(2), abs=1e-3)
    assert [(point["x"], point["y"]) for point in found["keypoints"]] == [pytest.approx((60, 50), abs=0.1)]


def described(sluice, model):
    return sluice("inspect", model).stdout


def refusal(sluice, model):
    done = sluice("inspect", model, status=None)
    return done.stdout + done.stderr


@pytest.mark.parametrize(("activation", "values"), [(0, "probabilities"), (1, "logits")])
def test_a_segmenter_of_one_plane(writer, sluice, tmp_path, activation, values):
    file, x = picture_model()
    plane = file.op(
        "MEAN", [x, [3]], options("Reducer", keepDims=True), file.tensor(shape=[1, SIDE, SIDE, 1])
    )
    ports = [writer.port("segmentation_masks", writer.ImageProperties(colorSpace=2), labels=["labels.txt"])]
    table = writer.ImageSegmenterOptions(activation=activation)
    model = writer.save(
        tmp_path / "model.tflite", file, [plane], ports, {"labels.txt": "sky"}, SEGMENTER_METADATA=table
    )
    assert f'values = "{values}"' in described(sluice, model)
    assert 'labels = ["background", "sky"]' in described(sluice, model)


def test_audio_has_its_rate_window_and_labels(writer, sluice, tmp_path):
    file = TfliteFile()
    scores = file.op(
        "FULLY_CONNECTED", [file.input(np.zeros((1, 400), np.float32)), np.ones((3, 400), np.float32), None]
    )
    source = writer.port("audio", writer.AudioProperties(sampleRate=8000, channels=1))
    model = writer.save(
        tmp_path / "model.tflite", file, [scores], [writer.port("scores", labels=COLOURS)], COLOURS, source
    )
    for line in ("rate = 8000", "window = 400", 'labels = ["red", "green", "blue"]'):
        assert line in described(sluice, model)


def test_scores_that_want_calibrating_are_warned_of(writer, sluice, tmp_path):
    model = classifier(writer, tmp_path, steps=[writer.ScoreCalibrationOptions()])
    assert "calibrates its scores" in refusal(sluice, model)


def test_labels_that_are_cut_off_can_be_given_instead(writer, record, sluice, tmp_path):
    model = classifier(writer, tmp_path)
    model.write_bytes(model.read_bytes()[:-30])
    assert "cannot read labels.txt within" in refusal(sluice, model)
    (tmp_path / "own.txt").write_text("a\nb\nc\n")
    assert best(record("sluiceclassify", model, f"labels-file={tmp_path}/own.txt"))[0] == "a"


def two_outputs_described(writer, path):
    file, results = constant_outputs([[0.5, 0.5]])
    return writer.save(path / "model.tflite", file, results, [writer.port("a"), writer.port("b")])


def box_of_one_side(writer, path):
    file, results = constant_outputs(np.zeros((1, 2, 4)))
    port = writer.port("location", writer.BoundingBoxProperties(type=1, index=[0, 0, 9, 1]))
    return writer.save(path / "model.tflite", file, results, [port])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda w, p: classifier(w, p, spoil=lambda data: data[:60]),
            "TFLITE_METADATA is cut short or damaged",
        ),
        (lambda w, p: classifier(w, p, {"other.txt": "a"}), "it is not in the zip archive"),
        (
            lambda w, p: classifier(w, p, {"labels.txt": "a\n" * (9 << 20)}),
            "unpacks to more than 16777216 bytes",
        ),
        (
            lambda w, p: classifier(w, p, {"labels.txt": "a\nb\n"}),
            "has 2 labels, but the model has 3 classes",
        ),
        (lambda w, p: classifier(w, p, source=w.picture(std=[0])), "input.std"),
        (lambda w, p: classifier(w, p, source=w.picture(mean=[np.nan])), "is not a list of numbers"),
        (lambda w, p: anchored(w, p, True, xScale=0), "the scales must be above 0"),
        (lambda w, p: anchored(w, p, True, numKeypoints=1 << 30), "keypoints of 2 values at 4 in a row of 6"),
        (two_outputs_described, "has 1 outputs, but its metadata describes 2"),
        (box_of_one_side, "an order that is not one of 0, 1, 2 and 3"),
    ],
)
def test_absurd_metadata_is_named(writer, sluice, tmp_path, build, message):
    assert message in refusal(sluice, build(writer, tmp_path))


def test_damaged_metadata_never_crashes(writer, sluice, tmp_path):
    model = anchored(writer, tmp_path, True)
    whole = model.read_bytes()
    random = np.random.default_rng(0)
    for _ in range(20):
        damaged = bytearray(whole)
        damaged[whole.index(b"M001") + random.integers(600)] = random.integers(256)
        model.write_bytes(damaged)
        assert sluice("inspect", model, status=None).returncode in (0, 1)
