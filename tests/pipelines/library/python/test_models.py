"""Model, Analyser and their results."""

import io
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from elements.films import is_sharp, striped
from elements.marker_model import write_marker
from samples import assert_close, convolution_model, masking_detector, noise, run_onnxruntime


def save_text(path, graph):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> model {graph}'), path)
    return path


def test_a_model_gives_what_onnxruntime_gives_for_any_layout(sluice, tmp_path):
    path, x = convolution_model(tmp_path / "net.onnx"), noise(1, 3, 24, 20)
    model, expected = sluice.Model(path, threads=1), run_onnxruntime(path, {"x": x})
    assert model.inputs == [("x", "float32", (1, 3, 24, 20))]
    assert [port.name for port in model.outputs] == ["pooled", "features"]
    misaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for given in (
        x,
        [x],
        {"x": x},
        [np.asfortranarray(x)],
        np.repeat(x, 2, 3)[..., ::2],
        x.astype(">f4"),
        misaligned,
    ):
        assert_close(model.run(given), expected)
    first = model(x)[0]
    model(x + 1)
    first += 0
    assert_close([first], expected[:1])


@pytest.mark.parametrize("name", ["bool", "uint8", "int8", "int32", "int64", "float16", "double"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_types_and_shapes_pass_through(sluice, tmp_path, name, shape):
    port = f"{name}{list(shape) or ''}"
    given = np.array(3 * noise(*shape)).astype(name)
    (result,) = sluice.Model(
        save_text(tmp_path / "same.onnx", f"({port} x) => ({port} y) {{ y = Identity(x) }}")
    ).run(given)
    np.testing.assert_array_equal(result, given, strict=True)


def test_contiguous_arrays_and_crops_are_not_copied(sluice, marker, tmp_path):
    model = sluice.Model(
        save_text(tmp_path / "sum.onnx", "(float[4000000] x) => (float[1] y) { y = ReduceSum(x) }")
    )
    detector, values, pixels = (
        sluice.Analyser(marker),
        np.ones(4_000_000, np.float32),
        np.zeros((2000, 2000, 3), np.uint8),
    )
    tracemalloc.start()
    assert model.run(values)[0] == 4_000_000
    for view in (pixels, pixels[100:-100, 50:], pixels[..., ::-1]):
        detector.run(view)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


def test_every_kind_of_picture_gives_the_same_box(sluice, marker, red_at, tmp_path):
    detector, rgb = sluice.Analyser(marker), red_at(20)
    bgr, i420 = rgb[..., ::-1].copy(), cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    nv12 = np.vstack([i420[:64], i420[64:].reshape(2, -1).T.reshape(32, 64)])
    exif = Image.Exif()
    exif[0x112] = 8
    Image.fromarray(np.rot90(rgb, -1)).save(tmp_path / "turned.png", exif=exif)
    given = [
        (rgb, "rgb"),
        (bgr, "bgr"),
        (bgr[..., ::-1], "rgb"),
        (rgb[..., ::-1], "bgr"),
        (np.dstack([rgb, rgb[..., 1]]), "rgb"),
        (np.dstack([bgr, rgb])[..., 3:], "rgb"),
        (rgb[::-1].copy()[::-1], "rgb"),
        (rgb.repeat(2, 0).repeat(2, 1)[::2, ::2], "rgb"),
        (rgb.transpose(2, 0, 1).copy().transpose(1, 2, 0), "rgb"),
        (np.pad(rgb, [(3, 3), (5, 5), (0, 0)])[3:-3, 5:-5], "rgb"),
        (i420, "i420"),
        (nv12, "nv12"),
        (nv12.astype(np.uint16) << 8, "p010"),
        (cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2), "yuy2"),
        (sluice.Frame(i420, "i420", matrix="bt601"), "rgb"),
        (Image.fromarray(rgb).convert("P"), "rgb"),
        (tmp_path / "turned.png", "rgb"),
        (Image.open(tmp_path / "turned.png"), "rgb"),
    ]
    for index, (picture, format) in enumerate(given):
        results = detector.run(picture, format=format)
        assert (results.labels, results.boxes.tolist()) == (["red"], [[20, 8, 16, 16]]), index
        assert np.abs(results.picture.astype(int) - rgb).max() <= 2, index
    assert detector.run(rgb[..., 0]).labels == ["white"]
    np.testing.assert_array_equal(sluice.read_picture(tmp_path / "turned.png"), rgb)


def test_a_pillow_image_looks_as_its_file_does(sluice, marker, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 4), np.uint8)
    light = noise | np.uint8([224, 224, 224, 0])
    images = [
        Image.fromarray(pixels) for pixels in (noise, light, noise[..., :2], noise[..., 0] * np.uint16(257))
    ]
    detector = sluice.Analyser(marker)
    for index, image in enumerate([*images, images[0].quantize()]):
        image.save(path := tmp_path / f"{index}.png")
        difference = detector.run(Image.open(path)).picture.astype(int) - sluice.read_picture(path)
        assert np.abs(difference).max() <= 1, index


def test_lists_folders_and_generators_keep_their_order(sluice, marker, red_at, tmp_path):
    detector, lefts = sluice.Analyser(marker), list(range(30))
    (tmp_path / "in").mkdir()
    for x in lefts:
        Image.fromarray(red_at(x)).save(tmp_path / f"in/{x:02}.png")

    def refilled():
        pixels = red_at(0)
        for x in lefts:
            pixels[:] = red_at(x)
            yield pixels

    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(detector, map(red_at, lefts)))
    for all in (
        detector.run([red_at(x) for x in lefts]),
        detector.stream(tmp_path / "in"),
        detector.stream(refilled()),
        threaded,
    ):
        assert [results[0].box.x for results in all] == lefts
    assert next(detector.stream(tmp_path / "in")).path == tmp_path / "in/00.png"


def test_results_are_arrays_objects_records_and_supervisions(sluice, marker):
    pixels = striped(64, 64, ("red", 4, 8, 16, 20), ("blue", 30, 32, 24, 10))
    results = sluice.Analyser(
        marker, classes=["red", "blue"], class_thresholds={"red": 0.5}, min_size=(2, 2)
    ).run(pixels)
    assert results.xyxy.tolist() == [[4, 8, 20, 28], [30, 32, 54, 42]]
    assert (results.classes.tolist(), results.scores.tolist(), results.tracks.tolist(), results.masks) == (
        [0, 2],
        [1, 1],
        [0, 0],
        None,
    )
    assert (
        [one["label"] for one in json.loads(results.json())["objects"]] == results.labels == ["red", "blue"]
    )
    assert results[results.classes == 2].labels == results[1:].labels == [results[-1].label] == ["blue"]
    assert results[[]].boxes.shape == (0, 4)

    detections = results.to_supervision()
    assert (detections.box_area.tolist(), list(detections["class_name"]), detections.tracker_id) == (
        [320, 240],
        results.labels,
        None,
    )
    back = sluice.Results.from_supervision(detections[[1]], size=(64, 64))
    assert (back.labels, back.classes.tolist(), back[0].box) == (["blue"], [2], (30, 32, 24, 10))
    assert len(results[[]].to_supervision()) == 0


def test_masks_are_of_the_pictures_size(sluice, red_at, tmp_path):
    model, mask = masking_detector(tmp_path / "masks.onnx")
    results = sluice.Analyser(model).run(red_at(0).repeat(2, 0).repeat(2, 1))
    np.testing.assert_array_equal(results.masks, [mask.repeat(2, 0).repeat(2, 1)])
    assert results.to_supervision().area.tolist() == [4 * mask.sum()]


def test_plots_leave_the_array_alone_and_show_in_a_notebook(sluice, marker, tmp_path):
    red, green = ("red", 16, 16, 64, 64), ("green", 160, 140, 64, 64)
    pixels = striped(256, 256, red, green)
    results = sluice.Analyser(marker).run(pixels)
    drawn = results.plot(draw="boxes")
    assert drawn[16, 20:76].any(axis=1).all()
    np.testing.assert_array_equal(pixels, striped(256, 256, red, green))
    assert [is_sharp(results.plot(blur=["red"], draw="none"), mark) for mark in (red, green)] == [False, True]
    results.save(tmp_path / "saved.png")
    for file in (io.BytesIO(results._repr_png_()), tmp_path / "saved.png"):
        np.testing.assert_array_equal(Image.open(file), results.plot())
    assert sluice.Results(8, 8)._repr_png_() is None
    with pytest.raises(sluice.SettingError, match="face"):
        results.plot(blur="face")
    with pytest.raises(sluice.InputError, match="256x256"):
        results.plot(pixels[:100])


def test_real_models_give_keypoints_labels_and_masks(sluice, data):
    astronaut = data / "media/astronaut.png"
    (face,) = sluice.Analyser(data / "models/yunet_n_320.onnx").run(astronaut)
    assert face.keypoints.shape == (5, 3) and (face.keypoints[:, 0] > face.box.x).all()
    classifier = sluice.Analyser(
        data / "models/shufflenet_v2_int8.onnx", labels_file=data / "labels/imagenet_1000.txt", top=3
    )
    (label,) = classifier.run(data / "media/cat.png").attributes.values()
    assert (classifier.task, len(label.runners_up)) == ("classify", 2) and 281 <= label.label_id <= 285
    (mask,) = sluice.Analyser(data / "models/deeplabv3_257.onnx").run(astronaut).class_masks.values()
    assert [mask.labels[cell] for cell in mask.pixels(512, 512)[[120, 20], [225, 480]]] == [
        "person",
        "background",
    ]


def test_a_decoder_in_python(sluice, marker, red_at):
    setups = []

    def make(setup):
        setups.append(setup)
        setup.set_classes(1)
        shift = setup.number("shift", 0)

        def decode(outputs, threshold):
            boxes, scores = outputs
            if scores[0, 2, 2]:
                raise ZeroDivisionError("blue")
            return sluice.Decoded(boxes[0, :1] + shift, scores[0, 0, :1], [0], [[[1, 2, threshold]]])

        return decode

    sluice.register_decoder("first", make, ["shift"])
    marker.with_suffix(".toml").write_text(
        '[detect]\ndecoder = "first"\nshift = 2\nlabels = ["spot"]\nthreshold = 0.25\n'
    )
    detector = sluice.Analyser(marker)
    for results in detector.run([red_at(10).repeat(2, 0).repeat(2, 1)] * 9):
        assert (results.labels, results[0].box, results[0].keypoints.tolist()) == (
            ["spot"],
            (24, 20, 32, 32),
            [[2, 4, 0.25]],
        )
    with pytest.raises(sluice.Error, match="ZeroDivisionError: blue"):
        detector.run(red_at(10), format="bgr")
    with pytest.raises(sluice.Error, match="only while"):
        setups[0].number("shift", 0)


def test_any_detections_can_be_tracked_and_counted(sluice):
    tracker = sluice.Tracker(min_hits=1)
    zones = sluice.Zones(
        zones='[[line]]\nname = "door"\npoints = [[0, 0.5], [1, 0.5]]\n'
        '[[zone]]\nname = "hall"\npoints = [[0, 0.5], [1, 0.5], [1, 1], [0, 1]]'
    )
    events = []
    for frame in range(30):
        found = sluice.Results.from_arrays(
            [[40, 5 * frame, 60, 5 * frame + 40], [150, 10, 170, 50]],
            [0.9, 0.8],
            [0, 1],
            size=(200, 200),
            names=["cat", "dog"],
        )
        results = zones.update(tracker.update(found, frame / 10))
        assert results.tracks.tolist() == results.to_supervision().tracker_id.tolist() == [1, 2]
        events += [(event.type, event.label) for event in results.events]
    assert sorted(events) == [("line-cross", "cat"), ("zone-enter", "cat")]
    assert results.counts == {"hall": (1, 0, 1), "door": (1, 0, 0)}
    assert [(event.type, event.track) for event in zones.close()] == [("zone-leave", 1)]
    with pytest.raises(sluice.InputError, match="Tracker"):
        zones.update(found, 3)
    with pytest.raises(sluice.InputError, match="no time"):
        tracker.update(found)


def test_errors_have_types(sluice, marker, red_at, tmp_path):
    (tmp_path / "text").write_text("text")
    detector, model = sluice.Analyser(marker), sluice.Model(marker)
    cases = [
        (FileNotFoundError, "absent", lambda: sluice.Model("absent.onnx")),
        (sluice.NotFoundError, "absent\ufffd", lambda: detector.run("absent\udce9.jpg")),
        (sluice.ModelError, "text", lambda: sluice.Analyser(tmp_path / "text")),
        (sluice.InputError, "not a JPEG", lambda: detector.run(tmp_path / "text")),
        (sluice.InputError, "stream", lambda: detector.run(tmp_path)),
        (sluice.SettingError, "treshold", lambda: sluice.Analyser(marker, treshold=0.3)),
        (sluice.SettingError, "min-hits", lambda: sluice.Tracker(min_hits=0)),
        (sluice.SettingError, "hsv", lambda: detector.run(red_at(0), format="hsv")),
        (sluice.DeviceError, "usb", lambda: sluice.Model(marker, device="usb:absent")),
        (sluice.InputError, "float64", lambda: detector.run(red_at(0) / 255)),
        (sluice.InputError, r"\(3, 64, 64\)", lambda: detector.run(red_at(0).T)),
        (sluice.InputError, "64x0", lambda: detector.run(red_at(0)[:0])),
        (sluice.InputError, "NoneType", lambda: detector.run(None)),
        (ValueError, "must be f32", lambda: model.run(np.zeros((1, 3, 64, 64)))),
        (sluice.InputError, "not a tensor", lambda: model.run(np.array(["a"]))),
        (sluice.InputError, "not a box", lambda: sluice.Object("a", (0, 0, float("nan"), 1))),
    ]
    for kind, text, call in cases:
        with pytest.raises(kind, match=text) as raised:
            call()
        assert isinstance(raised.value, sluice.Error)
    with pytest.warns(RuntimeWarning, match="NaN"):
        sluice.Analyser(write_marker(tmp_path / "nan.onnx", nan_on_blue=True)).run(red_at(0), format="bgr")


def test_a_stream_of_frames_may_use_the_same_memory_again(sluice, marker, red_at):
    def frames(pixels):
        for x in range(0, 40, 4):
            pixels[:] = red_at(x)
            yield sluice.Frame(pixels)

    found = sluice.Analyser(marker).stream(frames(red_at(0)))
    assert [results[0].box.x for results in found] == list(range(0, 40, 4))


def test_results_are_not_drawn_on_a_file_that_has_changed(sluice, marker, red_at, tmp_path):
    cv2.imwrite(tmp_path / "a.png", red_at(0))
    results = sluice.Analyser(marker).run(tmp_path / "a.png")
    cv2.imwrite(tmp_path / "a.png", red_at(30)[:48])
    with pytest.raises(sluice.FileError, match="has changed"):
        results.plot()


def test_mistaken_calls_do_not_pass_for_empty_results(sluice, marker, red_at, tmp_path):
    analyser = sluice.Analyser(marker, classes=np.array([0, 1]))
    results = analyser.run(red_at(0))
    assert results[0] in results
    with pytest.raises(TypeError, match="isin"):
        results[results.labels == "red"]
    with pytest.raises(sluice.InputError, match="no pictures"):
        analyser.stream(tmp_path)
    with pytest.raises(sluice.InputError, match="run"):
        analyser.stream(red_at(0))
