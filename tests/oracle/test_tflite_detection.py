"""TFLite_Detection_PostProcess, against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from samples import assert_close
from tflites import TfliteFile, run_litert

BOXES, CLASSES = 120, 4
OPTIONS = {
    "max_detections": 12,
    "max_classes_per_detection": 1,
    "num_classes": CLASSES,
    "nms_score_threshold": 0.25,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def detector(path, seed, quantised=False, background=1, batch=1, custom_options=None, **changes):
    """Scores are multiples of 1/256, so that some tie, and some equal the threshold."""
    random = np.random.default_rng(seed)
    file = TfliteFile()

    def tensor(make, levels, scale, zero=0):
        if quantised:
            return make(np.uint8(levels), scale=scale, zero=zero)
        return make(np.float32((levels - zero) * scale))

    anchors = np.hstack([random.integers(0, 256, (BOXES, 2)), random.integers(40, 120, (BOXES, 2))])
    scores = random.integers(0, 256, (batch, BOXES, CLASSES + background))
    if (
        changes.get("max_classes_per_detection", 1) > 1
    ):  # LiteRT leaves the order of a box's equal scores open
        scores = scores // 8 * 8 + np.arange(CLASSES + background)
    operands = [
        tensor(file.input, random.integers(0, 256, (batch, BOXES, 6)), 1 / 64, 128),
        tensor(file.input, scores, 1 / 256),
        tensor(file.constant, anchors, 1 / 256),
    ]
    custom_options = custom_options or bytes(flexbuffers.Dumps(OPTIONS | changes))
    outputs = file.op(
        "TFLite_Detection_PostProcess", operands, to=[np.float32] * 4, custom_options=custom_options
    )
    return file.save(path, outputs), file.feeds


CASES = [
    {},
    {"quantised": True},
    {"background": 0, "nms_iou_threshold": 0.1, "max_detections": 100},
    {"nms_score_threshold": 250 / 256},
    {"nms_score_threshold": 2.0},
    {"max_classes_per_detection": 3},
    {"use_regular_nms": True},
    {"use_regular_nms": True, "quantised": True, "detections_per_class": 2},
    {"use_regular_nms": True, "background": 0, "max_detections": 150, "nms_score_threshold": -np.inf},
    {"use_regular_nms": True, "nms_score_threshold": 230 / 256, "max_classes_per_detection": 2},
]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)), ids=str)
def test_the_same_rows_as_litert(infer, tmp_path, seed, case):
    model, feeds = detector(tmp_path / "model.tflite", seed, **case)
    expected = run_litert(model, feeds)
    each = 1 if case.get("use_regular_nms") else case.get("max_classes_per_detection", 1)
    for table in expected[:3]:
        table[:, int(expected[3][0]) * each :] = 0  # LiteRT leaves there whatever its memory held
    found = infer(model, feeds)
    assert_close(found, expected, 1e-6)
    assert (found[3][0] > 0) == (case.get("nms_score_threshold", 0) < 1)


@pytest.mark.parametrize("regular", [False, True])
def test_a_batch_is_its_pictures_one_by_one(infer, tmp_path, regular):
    model, feeds = detector(tmp_path / "model.tflite", 1, batch=3, use_regular_nms=regular)
    singles = [run_litert(model, {name: x[i : i + 1] for name, x in feeds.items()}) for i in range(3)]
    assert_close(infer(model, feeds), [np.concatenate(parts) for parts in zip(*singles, strict=True)], 1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_classes": 9}, "scores of [1,120,5] do not fit 9 classes"),
        ({"x_scale": 0.0}, "the option x_scale cannot be 0"),
        ({"max_detections": -1}, "the option max_detections cannot be -1"),
        ({"custom_options": bytes(flexbuffers.Dumps(OPTIONS))[40:]}, "its options are missing or damaged"),
    ],
)
def test_absurd_options_are_named(sluice, tmp_path, changes, message):
    model, _ = detector(tmp_path / "model.tflite", 0, **changes)
    assert message in sluice("bench", model, status=1).stderr
