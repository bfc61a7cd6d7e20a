"""Uses Sluice as an app would, for test_installed.py: `python_app.py FUNCTION WORD...` prints JSON."""

import gc
import importlib
import json
import sys

import numpy as np


def load():
    import gi

    gi.require_versions({"Gst": "1.0", "Sluice": "0"})
    from gi.repository import Gst, Sluice

    Gst.init(None)
    return Gst, Sluice


def play(launch, read):
    """What `read` makes of each buffer that reaches an appsink, and the events on the bus."""
    Gst, _ = load()
    pipeline = Gst.parse_launch(f"{launch} ! appsink name=sink sync=false")
    assert pipeline.set_state(Gst.State.PLAYING) != Gst.StateChangeReturn.FAILURE
    seen, events = [], []
    while sample := pipeline.get_by_name("sink").emit("try-pull-sample", 120 * Gst.SECOND):
        seen.append(read(sample.get_buffer()))
    while message := pipeline.get_bus().pop_filtered(Gst.MessageType.ELEMENT):
        if (fields := message.get_structure()).has_name("sluice-event"):
            events.append(
                {
                    name: fields.get_value(name)
                    for name in map(fields.nth_field_name, range(fields.n_fields()))
                }
            )
    pipeline.set_state(Gst.State.NULL)
    return seen, events


def beside(order, model, picture):
    """Each library does real work as soon as it is imported, and again once all are."""

    def sluice():
        launch = f"filesrc location={picture} ! pngdec ! sluiceinfer model={model} ! sluiceoverlay"
        arrays, _ = play(launch, lambda buffer: load()[1].buffer_get_results(buffer).tensors["pooled"].array)
        gc.collect()  # the array alone now keeps its data
        return arrays[0].tolist()

    def onnxruntime(module):
        pixels = np.zeros((1, 3, 64, 64), np.float32)
        pixels[0, 0, 8:24, 4:20] = 255
        return module.InferenceSession(model).run(None, {"x": pixels})[0].tolist()

    jobs = {
        "onnx": lambda module: len(module.shape_inference.infer_shapes(module.load(model)).graph.node),
        "onnxruntime": onnxruntime,
        "cv2": lambda module: module.GaussianBlur(module.imread(picture), (5, 5), 0).shape,
    }
    done = {}
    for name in order.split(",") * 2:
        done[name] = sluice() if name == "sluice" else jobs[name](importlib.import_module(name))
    return done | {"nodes": done["onnx"]}


def read(detector, segmenter, zones, clip, records):
    def summary(buffer):
        results = load()[1].buffer_get_results(buffer)
        return {
            "boxes": [tuple(one.box) for one in results.objects],
            "events": results.events,
            "counts": results.counts,
            "mask": results.class_masks["parts"].array.tolist(),
            "labels": results.class_masks["parts"].labels,
        }

    frames, messages = play(
        f'sluicesrc uri={clip} stream=yard ! sluicedetect model="{detector}" ! sluicetrack'
        f" ! sluicezones config={zones} ! sluicesegment model={segmenter} ! sluicepublish uri={records}",
        summary,
    )
    return {"frames": frames, "messages": messages}


def depths(model, clip):
    def summary(buffer):
        depth = load()[1].buffer_get_results(buffer).maps["depth"]
        return {"area": tuple(depth.area), "cells": depth.array.tolist()}

    return play(f"sluicesrc uri={clip} ! sluicetransform model={model}", summary)[0]


def listen(model, speech):
    launch = f"filesrc location={speech} ! wavparse ! audioconvert ! audioresample"
    buffers, messages = play(f"{launch} ! sluiceaudiodetect model={model}", load()[1].windows)
    windows = [window for some in buffers for window in some]
    return {
        "scores": [window.scores["speech"] for window in windows if window.scores],
        "windows": [event for window in windows for event in window.events],
        "messages": messages,
    }


def round_trip():
    Gst, Sluice = load()
    from gi.repository import GLib

    cells = np.arange(6, dtype=np.uint8).reshape(2, 3)
    thing = Sluice.Object.new("café", 2, 0.5, 1, 2, 3, 4)
    thing.set_track(2**40)
    thing.set_mask(Sluice.Mask.new(1, 2, 3, 4, 3, cells.tobytes()))
    thing.add_keypoint(0, 6, 0.25)
    thing.add_attribute(Sluice.Attribute.new_vector("embedding", [0.5, -1]))
    thing.add_attribute(Sluice.Attribute.new_text("plate", "AB 12", 0.75))
    part = Sluice.Object.new("part", 0, 1, 1, 2, 1, 1)
    part.add_keypoint(1, 2, 1)
    part.add_keypoint_3d(1, 2, -3, 0.5)
    thing.add_child(part)
    additions = Sluice.Results()
    additions.add_object(thing)
    additions.add_event("alarm", "yard", 7, "fox")
    arrays = {
        "f16": np.float16([[1.5], [-2]]),
        "f32": np.zeros((0, 3), np.float32),
        "f64": np.float64(0.1),
        "i8": np.int8([-1]),
        "u16": np.uint16([65535]),
        "i64": np.int64([2**60]),
        "bool": np.array([True, False]),
    }
    for element, array in arrays.items():
        additions.add_tensor(Sluice.Tensor.new(element, element, array.shape, array.tobytes()))
    additions.add_tensor(Sluice.Tensor.new("bf16", "bf16", [1], np.uint16([0xC020]).tobytes()))
    buffer = Gst.Buffer.new()
    assert Sluice.buffer_get_results(buffer) is None
    Sluice.buffer_add_results(buffer, additions, -1)

    results = Sluice.buffer_get_results(buffer.copy_deep())
    del buffer, additions, thing
    (one,) = results.objects
    assert (one.label, one.label_id, one.confidence, one.track, one.box) == (
        "café",
        2,
        0.5,
        2**40,
        (1, 2, 3, 4),
    )
    assert (one.keypoints, one.rotated, one.predicted, results.inferred) == (
        [(0, 6, 0.25)],
        None,
        False,
        True,
    )
    assert np.array_equal(one.mask.array, cells) and one.mask.area == (1, 2, 3, 4)
    assert one.attributes["embedding"].array.tolist() == [0.5, -1]
    assert (one.attributes["plate"].text, one.attributes["plate"].runners_up) == ("AB 12", [])
    assert [(child.label, child.mask) for child in one.children] == [("part", None)]
    assert (one.children[0].keypoints[1], one.children[0].keypoints_z) == ((1, 2, 0.5), [None, -3])
    assert results.events == [{"type": "alarm", "zone": "yard", "track": 7, "label": "fox"}]
    for element, array in (arrays | {"bf16": np.float32([-2.5])}).items():
        np.testing.assert_array_equal(results.tensors[element].array, array, strict=True)
    assert np.shares_memory(results.tensors["i64"].array, results.tensors["i64"].array)
    assert not results.tensors["i64"].array.flags.writeable
    try:
        Sluice.Tensor.new("short", "f32", [2], b"1234")
    except GLib.Error as error:
        assert error.message == "f32[2] takes 8 bytes, not 4"
        return "done"


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
