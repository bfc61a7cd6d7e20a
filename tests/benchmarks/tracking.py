"""Compares the tracker with the ByteTrack of `supervision`, and times it: tracking.py BUILD [accuracy|speed]

The ground truth is that of MOTChallenge's TUD-Campus and TUD-Stadtmitte, which `motmetrics` ships. Exits
with 1 if the peer has the better mean IDF1 or MOTA on any line.
"""

import sys
from pathlib import Path

import motmetrics
import numpy as np
import supervision
from numpy.typing import NDArray

from replay import Record, replay

Boxes = NDArray[np.float64]
Frames = list[list[Record]]
RATE = 25
SIZE = (640, 480)
SEEDS = range(10)


def person(box: Boxes, confidence: float = 1, track: int = 0) -> Record:
    sides = dict(zip("xywh", map(float, box), strict=True))
    return {"label": "person", "confidence": float(confidence), "track": int(track), **sides}


def boxes_of(objects: list[Record]) -> Boxes:
    return np.array([[found[key] for key in "xywh"] for found in objects]).reshape(-1, 4)


def load(sequence: str, name: str) -> Frames:
    rows = np.loadtxt(Path(motmetrics.__file__).parent / "data" / sequence / name, delimiter=",")
    numbers = range(1, int(rows[:, 0].max()) + 1)
    return [[person(row[2:6], track=row[1]) for row in rows[rows[:, 0] == number]] for number in numbers]


def simulate(truth: Frames, seed: int) -> Frames:
    """A detector that is noisy, misses or doubts people behind others, and sees some who are not there."""
    random = np.random.default_rng(seed)
    frames = []
    for objects in truth:
        boxes, found = boxes_of(objects), []
        ends = boxes[:, :2] + boxes[:, 2:]
        for box, end in zip(boxes, ends, strict=True):
            shared = np.maximum(np.minimum(end, ends) - np.maximum(box[:2], boxes[:, :2]), 0).prod(axis=1)
            hidden = (shared * (ends[:, 1] > end[1])).max() / box[2:].prod()
            confidence = min(0.9 - 0.75 * hidden + random.normal(0, 0.08), 1)
            if confidence > 0.2 and random.random() > 0.05:
                found.append(person(box + random.normal(0, 0.04, 4) * np.tile(box[2:], 2), confidence))
        for _ in range(random.poisson(0.5)):
            found.append(
                person(random.uniform([0, 100, 40, 100], [560, 250, 80, 200]), random.uniform(0.2, 0.7))
            )
        frames.append(found)
    return frames


def peer(frames: Frames, rate: float, threshold: float) -> Frames:
    tracker = supervision.ByteTrack(track_activation_threshold=threshold, frame_rate=round(rate))
    tracked = []
    for objects in frames:
        corners = boxes_of(objects)
        corners[:, 2:] += corners[:, :2]
        scores = np.array([found["confidence"] for found in objects])
        out = tracker.update_with_detections(supervision.Detections(corners, confidence=scores))
        pairs = zip(out.xyxy, out.tracker_id, strict=True)
        tracked.append([person(np.append(box[:2], box[2:] - box[:2]), track=track) for box, track in pairs])
    return tracked


def score(truth: Frames, tracked: Frames) -> list[float]:
    """IDF1 and MOTA."""
    tally = motmetrics.MOTAccumulator(auto_id=True)
    for wanted, objects in zip(truth, tracked, strict=True):
        found = [each for each in objects if "track" in each]
        distances = motmetrics.distances.iou_matrix(boxes_of(wanted), boxes_of(found), max_iou=0.5)
        tally.update([each["track"] for each in wanted], [each["track"] for each in found], distances)
    return list(motmetrics.metrics.create().compute(tally, metrics=["idf1", "mota"]).iloc[0])


def accuracy(build: Path) -> bool:
    print("| Sequence | Detections | IDF1 | Peer's | MOTA | Peer's |\n|---|---|---|---|---|---|")
    level = True
    for sequence in ("TUD-Campus", "TUD-Stadtmitte"):
        truth = load(sequence, "gt.txt")
        simulated = [simulate(truth, seed) for seed in SEEDS]
        for name, runs, step in (
            ("ground truth", [truth], 1),
            ("`test.txt`", [load(sequence, "test.txt")], 1),
            ("simulated", simulated, 1),
            ("simulated, 5 frames a second", simulated, 5),
        ):
            wanted, clips, rate = truth[::step], [run[::step] for run in runs], RATE / step
            records = [replay(build, clip, rate, *SIZE)[0] for clip in clips]
            ours = np.mean([score(wanted, [r["objects"] for r in run]) for run in records], axis=0)
            # The peer gets the better of its default threshold and ours.
            scores = [[score(wanted, peer(clip, rate, least)) for clip in clips] for least in (0.25, 0.4)]
            theirs = np.mean(scores, axis=1).max(axis=0)
            print(
                f"| {sequence} | {name} | {ours[0]:.3f} | {theirs[0]:.3f} | {ours[1]:.3f} | {theirs[1]:.3f} |"
            )
            level &= bool(np.all(ours >= theirs))
    return level


def speed(build: Path) -> bool:
    """People of 40 by 100 pixels walk through each other, at 200 to each 1920 by 1080 pixels."""
    print("| Objects | Median ms a frame | 99th percentile |\n|---|---|---|")
    for count in (200, 2000):
        random = np.random.default_rng(count)
        size = np.array([1920, 1080]) * (count / 200) ** 0.5
        starts, steps = random.uniform(0, size, (count, 2)), random.normal(0, 2, (count, 2))
        frames = []
        for number in range(60_000 // count):
            places = (starts + number * steps) % size + random.normal(0, 1, (count, 2))
            frames.append([person(np.append(place, [40, 100]), random.uniform(0.3, 1)) for place in places])
        times = replay(build, frames, RATE, *size.astype(int))[1]
        print(f"| {count} | {np.median(times):.2f} | {np.percentile(times, 99):.2f} |")
    return True


if __name__ == "__main__":
    parts = {"accuracy": accuracy, "speed": speed}
    passed = [parts[name](Path(sys.argv[1])) for name in sys.argv[2:] or parts]
    sys.exit(0 if all(passed) else 1)
