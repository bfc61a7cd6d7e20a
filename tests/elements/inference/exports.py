"""The outputs that each family of detectors gives for one object, in the forms that its exporters write.

Each box is coded as its publisher codes a target in training.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

# The object: its centre and size as shares of the input, and its keypoints as shares of its box.
OBJECT = np.array([0.4, 0.55, 0.3, 0.4])
KEYPOINTS = np.array([[0.3, 0.2], [0.7, 0.25], [0.5, 0.5], [0.35, 0.8], [0.6, 0.75], [0.1, 0.4], [0.9, 0.3]])
CONFIDENCE = 0.9


def logit(share):
    return np.log(share / (1 - share))


def with_circle(box, centre, point):
    """The box, grown to hold the circle."""
    radius = np.linalg.norm(point - centre)
    corner = np.minimum(box[:2], centre - radius)
    return [*corner, *(np.maximum(np.add(box[:2], box[2:]), centre + radius) - corner)]


@dataclass
class Export:
    family: str
    outputs: dict
    size: tuple = (160, 128)
    input: str = "images"
    is_nhwc: bool = False
    dtype: type = np.float32
    constants: tuple = ()
    label: str = "2"
    keypoints: int = 0
    doubts: list = field(default_factory=list)  # a phrase of each warning


class Head:
    """Every anchor proposes a box: the object if it lies on it, and otherwise a faint one of its own."""

    def __init__(self, strides, shapes=1, origin=0.5, size=(160, 128), is_even=False, by_anchor=False):
        """`shapes` is the number of anchors in a cell, or for each stride their widths and heights."""
        self.size = np.array(size)
        self.grids = [(-(-size[1] // stride), -(-size[0] // stride)) for stride in strides]
        anchors = []
        for level, (stride, (rows, columns)) in enumerate(zip(strides, self.grids, strict=True)):
            step = self.size / (columns, rows) if is_even else np.array([stride, stride])
            sizes = [step] * shapes if isinstance(shapes, int) else shapes[level]
            anchors += [
                (level, *(np.array([x, y]) + origin) * step, *step, *shape)
                for y in range(rows)
                for x in range(columns)
                for shape in sizes
            ]
        self.level, self.point, self.cell, self.anchor = np.hsplit(np.array(anchors), [1, 3, 5])

        random = np.random.default_rng(0)
        self.centre = self.point + random.uniform(-0.3, 0.3, self.point.shape) * self.cell
        self.extent = self.anchor * random.uniform(0.7, 1.4, self.point.shape)
        centre, extent = OBJECT[:2] * size, OBJECT[2:] * size
        is_near = (np.abs(self.point - centre) < 0.9 * self.cell).all(1)
        is_on = is_near & (extent < 3.9 * self.anchor if by_anchor else self.cell < 0.55 * extent).all(1)
        self.centre[is_on], self.extent[is_on] = centre, extent
        self.score = np.where(is_on, 0.8, random.uniform(0.001, 0.03, len(is_on)))[:, None]
        self.score[is_on.argmax()] = CONFIDENCE

    def scores(self, classes=3):
        return self.score * np.where(np.arange(classes) == min(2, classes - 1), 1, 0.01)

    def corners(self):
        return np.hstack([self.centre - self.extent / 2, self.centre + self.extent / 2])

    def distances(self):
        return (self.corners() - np.tile(self.point, 2)) * [-1, -1, 1, 1] / np.tile(self.cell, 2)

    def histograms(self):
        weights = np.maximum(1 - np.abs(self.distances().clip(0, 7)[..., None] - np.arange(8)), 1e-6)
        return np.log(weights).reshape(-1, 32) + 5

    def offsets(self, variances=(1, 1)):
        moves = (self.centre - self.point) / self.anchor / variances[0]
        return np.hstack([moves, np.log(self.extent / self.anchor) / variances[1]])

    def keypoints(self, count, unit=1):
        """From the anchor's point."""
        points = self.corners()[:, None, :2] + KEYPOINTS[:count] * self.extent[:, None]
        return (points - self.point[:, None]).reshape(len(points), -1) / (
            np.tile(unit, count) if np.ndim(unit) else unit
        )

    def levels(self, *tables, form="rows"):
        """Each table as an output for each stride."""
        outputs = []
        for table in tables:
            for level, grid in enumerate(self.grids):
                rows = table[self.level[:, 0] == level]
                cells = rows.reshape(*grid, -1, rows.shape[1])
                outputs.append(
                    {
                        "unbatched": rows,
                        "rows": rows[None],
                        "nhwc": cells.reshape(1, *grid, -1),
                        "nchw": cells.reshape(1, *grid, -1).transpose(0, 3, 1, 2),
                        "anchors": cells.transpose(2, 0, 1, 3)[None],
                    }[form]
                )
        return outputs


def numbered(outputs):
    return {str(400 + 7 * index): output for index, output in enumerate(outputs)}


def batched(*tables):
    return numbered(table[None] for table in tables)


def listed(size=(160, 128), rows=20):
    """Corners, scores and classes, as a model gives them after its own NMS."""
    head = Head((32,), size=size)
    corners = head.corners()[:rows]
    corners[0] = np.concatenate([OBJECT[:2] - OBJECT[2:] / 2, OBJECT[:2] + OBJECT[2:] / 2]) * np.tile(size, 2)
    scores = np.append(CONFIDENCE, np.linspace(0.1, 0.01, rows - 1))
    return corners, scores, (np.arange(rows) + 2.0) % 3


def paddle():
    head = Head((8, 16, 32, 64))
    for classes in (3, 32):
        outputs = numbered(head.levels(head.scores(classes), head.histograms()))
        yield Export("picodet", outputs, input="image")
    yield Export("picodet-decoded", batched(head.corners(), head.scores().T), input="image")
    head = Head((32, 16, 8))
    options = {"input": "image", "constants": ("scale_factor",), "doubts": ["PP-YOLOE"]}
    yield Export("ppyoloe", batched(head.corners(), head.scores().T), **options)
    for family, size in (("picodet-nms", (320, 320)), ("ppyoloe-nms", (160, 128))):
        corners, scores, classes = listed(size)
        outputs = numbered([np.column_stack([classes, scores, corners]), np.int32([len(scores)])])
        yield Export(family, outputs, size, **options)


def faces():
    head = Head((8, 16, 32), 2, origin=0)
    tables = [head.score, head.distances(), head.keypoints(5, head.cell)]
    for form in ("unbatched", "rows", "nchw"):
        yield Export("scrfd", numbered(head.levels(*tables[:2], form=form)), label="face")
        yield Export("scrfd-keypoints", numbered(head.levels(*tables, form=form)), label="face", keypoints=5)

    head = Head((8, 16, 32), [[(side, side) for side in (first, 2 * first)] for first in (16, 64, 256)])
    scores = np.hstack([1 - head.score, head.score])
    outputs = batched(head.keypoints(5, 0.1 * head.anchor), head.offsets((0.1, 0.2)), scores)
    yield Export("retinaface", outputs, label="face", keypoints=5)

    sides = [(10, 16, 24), (32, 48), (64, 96), (128, 192, 256)]
    head = Head((8, 16, 32, 64), [[(side, side) for side in level] for level in sides])
    scores = np.hstack([1 - head.score, head.score])[None]
    yield Export("ultraface-raw", {"scores": scores, "boxes": head.offsets((0.1, 0.2))[None]}, label="face")

    head = Head((4,))
    shares = np.tile(KEYPOINTS[:5, ::-1].ravel(), (len(head.score), 1))
    tables = [head.score, head.offsets()[:, [3, 2]], head.offsets()[:, [1, 0]], shares]
    yield Export("centerface", numbered(head.levels(*tables, form="nchw")), label="face", keypoints=5)


def mediapipe():
    for family, side, strides, counts, keypoints, label in (
        ("blazeface", 128, (8, 16), (2, 6), 6, "face"),
        ("blazeface-back", 256, (16, 32), (2, 6), 6, "face"),
        ("blazeface-full-range", 192, (4,), (1,), 6, "face"),
        ("mediapipe-palm", 192, (8, 16), (2, 6), 7, "palm"),
        ("mediapipe-pose", 224, (8, 16, 32), (2, 2, 6), 4, "person"),
    ):
        shapes = [[(stride, stride)] * count for stride, count in zip(strides, counts, strict=True)]
        head = Head(strides, shapes, size=(side, side))
        tables = [
            logit(head.score),
            np.hstack([head.centre - head.point, head.extent, head.keypoints(keypoints)]),
        ]
        options = {"size": (side, side), "is_nhwc": True, "label": label, "keypoints": keypoints}
        yield Export(family, batched(*tables), **options)
        if family == "blazeface":
            yield Export(family, numbered(head.levels(*tables)), **options)


def fastestdet():
    head = Head((16,), origin=0, size=(352, 352))
    moves = np.arctanh((head.centre - head.point) / head.cell)
    table = np.hstack([head.score, moves, logit(head.extent / head.size), head.scores()])
    yield Export("fastestdet", numbered(head.levels(table, form="nchw")), (352, 352), "input.1")


def yolov5():
    p5 = [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326]
    p6 = [
        19,
        27,
        44,
        40,
        38,
        94,
        96,
        68,
        86,
        152,
        180,
        137,
        140,
        301,
        303,
        264,
        238,
        542,
        436,
        615,
        739,
        380,
        925,
        792,
    ]
    for family, anchors, form, activation in (
        ("yolov5-raw", p5, "anchors", logit),
        ("yolov5-raw", p5, "nhwc", logit),
        ("yolov5-raw", p5, "nchw", np.asarray),
        ("yolov5-p6-raw", p6, "nchw", logit),
    ):
        head = Head((8, 16, 32, 64)[: len(anchors) // 6], np.reshape(anchors, (-1, 3, 2)), by_anchor=True)
        moves = (head.centre - head.point) / head.cell / 2 + 0.5
        classes = np.tile([0.01, 0.02, 0.9999], (len(moves), 1))
        table = activation(np.hstack([moves, np.sqrt(head.extent / head.anchor) / 2, head.score, classes]))
        yield Export(family, numbered(head.levels(table, form=form)[::-1]), doubts=["anchors"])


def decoded():
    head = Head((8, 16, 32))
    for classes in (3, 4):
        yield Export("damo-yolo", {"output": head.scores(classes)[None], "865": head.corners()[None]})
        yield Export(
            "yolo-nas", {"913": head.corners()[None], "904": head.scores(classes)[None]}, doubts=["PP-YOLOE"]
        )
    yield Export(
        "damo-yolo-legacy", {"output": head.scores(81)[None], "865": head.corners()[None]}, label="car"
    )

    corners, scores, classes = listed()
    names = [f"graph2_{name}" for name in ("num_predictions", "pred_boxes", "pred_scores", "pred_classes")]
    outputs = [np.int64([[len(scores)]]), corners[None], scores[None], np.int64(classes)[None]]
    yield Export("yolo-nas-nms", dict(zip(names, outputs, strict=True)), dtype=np.uint8)
    table = np.column_stack([0 * scores, corners, scores, classes])
    yield Export("yolo-nas-flat", {"graph2_flat_predictions": table}, dtype=np.uint8)


def deepstream():
    options = {"input": "input", "doubts": ["nvinfer"]}
    for anchors in (1, 3):
        head = Head((8, 16, 32), anchors)
        classes = np.where(head.score > 0.5, 2, np.arange(len(head.score))[:, None] % 3)
        table = np.hstack([head.corners(), head.score, classes])
        yield Export("deepstream-yolo", {"output": table[None]}, **options)
        boxes = head.corners() if anchors == 1 else np.hstack([head.centre, head.extent])
        outputs = {"boxes": boxes[None], "scores": head.score[None], "classes": 1.0 * classes[None]}
        yield Export("deepstream-yolo-split", outputs, **options)
    table = np.column_stack(listed((640, 640), 300))
    yield Export("deepstream-rt-detr", {"output": table[None]}, (640, 640), **options)


def tensorflow():
    options = {"is_nhwc": True, "dtype": np.uint8}
    corners, scores, classes = (part[None] for part in listed())
    boxes, count = corners[..., [1, 0, 3, 2]] / [128, 160, 128, 160], np.array([scores.size], float)
    yield Export("tf-ssd", numbered([boxes, classes, scores, count]), **options)
    yield Export("tf2-ssd", numbered([scores, boxes, count, classes]), **options)
    names = ["detection_boxes:0", "detection_classes:0", "detection_scores:0", "num_detections:0"]
    outputs = dict(zip(names, [boxes, classes, scores, count], strict=True)) | {"raw_detection_boxes": boxes}
    yield Export("tf-object-detection", outputs, doubts=["resizes"], **options)

    def shapes(sides_and_ratios):
        return [(side * ratio**0.5, side / ratio**0.5) for side, ratio in sides_and_ratios]

    options["doubts"] = ["anchors"]
    sides = 300 * np.append(np.linspace(0.2, 0.95, 6), 1)
    levels = [shapes([(30, 1), (60, 2), (60, 0.5)])] + [
        shapes([(side, ratio) for ratio in (1, 2, 1 / 2, 3, 1 / 3)] + [((side * larger) ** 0.5, 1)])
        for side, larger in pairwise(sides[1:])
    ]
    ssd = Head((16, 32, 64, 128, 256, 512), levels, size=(300, 300), is_even=True)
    strides = (8, 16, 32, 64, 128)
    levels = [shapes((4 * s * 2**o, ratio) for ratio in (1, 2, 0.5) for o in (0, 0.5)) for s in strides]
    for family, head in (("tf-ssd-raw", ssd), ("tf-ssd-fpn-raw", Head(strides, levels))):
        scores = np.hstack([0 * head.score + 0.01, head.scores()])
        outputs = batched(head.offsets((0.1, 0.2))[:, [1, 0, 3, 2]], logit(scores))
        yield Export(family, outputs, tuple(head.size), **options)

    for family, scale, side in (("efficientdet-lite-raw", 3, 320), ("efficientdet-raw", 4, 256)):
        levels = [
            shapes((scale * s * 2 ** (o / 3), r) for o in range(3) for r in (1, 2, 0.5)) for s in strides
        ]
        head = Head(strides, levels, size=(side, side), is_even=True)
        offsets = head.offsets()[:, [1, 0, 3, 2]]
        if scale == 3:
            yield Export(family, batched(head.scores(), offsets), (side, side), **options)
        else:
            outputs = numbered(head.levels(logit(head.scores()), offsets, form="nhwc"))
            yield Export(family, outputs, (side, side), is_nhwc=True, doubts=["anchors", "Lite"])


def all_exports():
    makers = (paddle, faces, mediapipe, fastestdet, yolov5, decoded, deepstream, tensorflow)
    return [export for make in makers for export in make()]
