"""Does one job on pictures, one after another, in Sluice or in a peer. Prints the results and the time.

    job_runner.py WHO JOB MODELS PICTURES.npz

A peer has an environment of its own, so each library is imported only when it is asked for.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Job = Callable[[Any], Any]

STAGES = {
    "text": ("PP-OCRv6_det_small.onnx", "ch_ppocr_mobile_v2.0_cls_mobile.onnx", "PP-OCRv6_rec_small.onnx"),
    "hands": ("palm_detection_full.tflite", "hand_landmark_full.tflite"),
    "mesh": ("face_detection_short_range.tflite", "face_landmark.tflite"),
    "pose": ("pose_detection.tflite", "pose_landmark_full.tflite"),
}


def in_sluice(job: str, models: Path) -> Job:
    import sluice

    first, *later = (models / name for name in STAGES[job])
    stages = [sluice.Analyser(first), *(sluice.Analyser(model, object_class=0) for model in later)]

    def run(subject: Any) -> Any:
        for stage in stages:
            subject = stage.run(subject)
        if job == "text":
            return [line.attributes["text"].text for line in subject]
        return [found.keypoints for found in subject if len(found.keypoints)]

    return run


def in_rapidocr(enlarges: bool) -> Job:
    from rapidocr import RapidOCR

    reader = RapidOCR(params={"Global.log_level": "error"} | ({} if enlarges else {"Det.limit_side_len": 64}))
    return lambda picture: list(reader(np.ascontiguousarray(picture[..., ::-1])).txts or [])


def in_mediapipe(job: str) -> Job:
    from mediapipe import solutions

    kind, field, options = {
        "hands": (solutions.hands.Hands, "multi_hand_landmarks", {"max_num_hands": 10}),
        "mesh": (solutions.face_mesh.FaceMesh, "multi_face_landmarks", {"max_num_faces": 10}),
        "pose": (solutions.pose.Pose, "pose_landmarks", {}),
    }[job]
    solution = kind(static_image_mode=True, **options)

    def run(picture: Any) -> Any:
        found = getattr(solution.process(picture), field) or []
        height, width = picture.shape[:2]
        return [
            [
                (point.x * width, point.y * height, point.visibility if job == "pose" else 1)
                for point in one.landmark
            ]
            for one in (found if isinstance(found, list) else [found])
        ]

    return run


def main(who: str, job: str, models: str, path: str) -> None:
    run = (
        in_sluice(job, Path(models))
        if who == "sluice"
        else in_mediapipe(job)
        if who == "mediapipe"
        else in_rapidocr(who == "rapidocr")
    )
    pictures = list(np.load(path).values())
    for picture in pictures[:8]:
        run(picture)
    start = time.perf_counter()
    results = [run(picture) for picture in pictures]
    seconds = (time.perf_counter() - start) / len(pictures)
    print(json.dumps({"seconds": seconds, "results": results}, default=np.ndarray.tolist))


if __name__ == "__main__":
    main(*sys.argv[1:])
