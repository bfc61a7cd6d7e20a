"""How far two runs of a detector agree."""

from typing import Any

import numpy as np

Record = dict[str, Any]


def iou(first: Record, second: Record) -> float:
    """Intersection over union."""
    a, b = (np.array([found[key] for key in "xywh"]) for found in (first, second))
    shared = np.prod(np.maximum(np.minimum(a[:2] + a[2:], b[:2] + b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return float(shared / (np.prod(a[2:]) + np.prod(b[2:]) - shared))


def agreement(records: list[Record], expected: list[Record]) -> float:
    """The share of confident detections, on either side, that the other side also has."""
    matches = [
        any(other["label"] == found["label"] and iou(found, other) > 0.7 for other in theirs["objects"])
        for record, wanted in zip(records, expected, strict=True)
        for ours, theirs in ((record, wanted), (wanted, record))
        for found in ours["objects"]
        if found["confidence"] >= 0.5
    ]
    return sum(matches) / len(matches)
