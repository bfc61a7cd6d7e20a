"""Runs the tests' real models as their publishers do, on ONNX Runtime, OpenCV and FFmpeg, without Sluice.

Usage: make_expected.py DATA OUTPUT
"""

import json
import subprocess
import sys
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
Objects = list[dict[str, Any]]
STRIDES = (8, 16, 32)


class Model:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        # On x86 without VNNI, its sums of unsigned times signed bytes would saturate.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self.session = onnxruntime.InferenceSession(path, options)

    def run(self, *inputs: Array) -> dict[str, Array]:
        given = {port.name: value for port, value in zip(self.session.get_inputs(), inputs, strict=True)}
        names = [port.name for port in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, given), strict=True))

    def look(self, picture: Array, channels_last: bool = False) -> Array:
        """The first output for one picture."""
        pixels = picture if channels_last else picture.transpose(2, 0, 1)
        first: Array = next(iter(self.run(pixels[None].astype(np.float32)).values()))[0]
        return first


def letterbox(picture: Array, side: int, pad: int) -> tuple[Array, float]:
    height, width = picture.shape[:2]
    ratio = side / max(height, width)
    small = cv2.resize(picture, (int(width * ratio), int(height * ratio)))
    canvas = np.full((side, side, 3), pad, np.float32)
    canvas[: small.shape[0], : small.shape[1]] = small
    return canvas, ratio


def grid_boxes(rows: Array, side: int, ratio: float) -> Array:
    """Corners in the picture, from each cell's offset and logarithmic size."""
    cells = np.array([(x, y, s) for s in STRIDES for y in range(side // s) for x in range(side // s)])
    centres, sizes = (rows[:, :2] + cells[:, :2]) * cells[:, 2:], np.exp(rows[:, 2:4]) * cells[:, 2:]
    return np.hstack([centres - sizes / 2, centres + sizes / 2]) / ratio


def select(
    picture: Array, corners: Array, scores: Array, labels: list[str], threshold: float, iou: float
) -> Objects:
    """Each box's best class, suppressed class by class, then cut to the picture."""
    classes, best = scores.argmax(axis=1), scores.max(axis=1)
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    found = []
    for index in cv2.dnn.NMSBoxesBatched(boxes.tolist(), best.tolist(), classes.tolist(), threshold, iou):
        left, top, right, bottom = np.clip(corners[index], 0, picture.shape[1::-1] * 2).tolist()
        box = {"x": left, "y": top, "w": right - left, "h": bottom - top}
        found.append(
            {"label": labels[classes[index]], "confidence": round(float(best[index]), 3)}
            | {key: round(value, 1) for key, value in box.items()}
        )
    return found


def yolox(model: Model, picture: Array, labels: list[str], threshold: float) -> Objects:
    canvas, ratio = letterbox(picture, 416, 114)
    rows = model.look(canvas)
    return select(picture, grid_boxes(rows, 416, ratio), rows[:, 4:5] * rows[:, 5:], labels, threshold, 0.45)


def yunet(model: Model, picture: Array) -> Objects:
    canvas, ratio = letterbox(picture, 320, 0)
    outputs = model.run(canvas.transpose(2, 0, 1)[None])
    boxes, classes, objects = (
        np.vstack([outputs[f"{name}_{stride}"][0] for stride in STRIDES]) for name in ("bbox", "cls", "obj")
    )
    return select(picture, grid_boxes(boxes, 320, ratio), classes * objects, ["face"], 0.5, 0.5)


def shufflenet(model: Model, picture: Array, labels: list[str]) -> list[str]:
    ratio = 256 / min(picture.shape[:2])
    rgb = cv2.resize(picture, None, fx=ratio, fy=ratio)[..., ::-1]
    top, left = ((size - 224) // 2 for size in rgb.shape[:2])
    middle = rgb[top : top + 224, left : left + 224] / 255
    logits = model.look((middle - np.array([0.485, 0.456, 0.406])) / np.array([0.229, 0.224, 0.225]))
    return [labels[index] for index in np.argsort(-logits, kind="stable")[:3]]


def ppocr(model: Model, picture: Array, characters: list[str]) -> str:
    line = cv2.resize(picture, (round(32 * picture.shape[1] / picture.shape[0]), 32))
    steps = model.look(line / 127.5 - 1).argmax(axis=1).tolist()
    pairs = zip([0, *steps], steps, strict=False)
    return "".join([*characters, " "][step - 1] for before, step in pairs if step not in (0, before))


def deeplab(model: Model, picture: Array, labels: list[str]) -> dict[str, float]:
    """The share of the picture that each class has, if that is over 1%."""
    planes = model.look(cv2.resize(picture, (257, 257))[..., ::-1] / 127.5 - 1, channels_last=True)
    classes = cv2.resize(planes, picture.shape[1::-1]).argmax(axis=2)
    shares = np.bincount(classes.ravel()) / classes.size
    return {labels[index]: round(float(share), 3) for index, share in enumerate(shares) if share > 0.01}


def silero(model: Model, path: Path) -> Iterator[float]:
    with wave.open(str(path)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2").astype(np.float32) / 32768
    padded, state = np.pad(samples, (64, 0)), np.zeros((2, 1, 128), np.float32)
    for start in range(0, len(samples) - 511, 512):
        outputs = model.run(padded[None, start : start + 576], state, np.array(16000))
        state = outputs["stateN"]
        yield outputs["output"].item()


def frames_of(clip: Path, width: int = 768, height: int = 432) -> Iterator[Array]:
    command = ["ffmpeg", "-v", "error", "-i", str(clip), "-f", "rawvideo", "-pix_fmt", "bgr24", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as decoder:
        assert decoder.stdout is not None
        while pixels := decoder.stdout.read(width * height * 3):
            yield np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
    if decoder.returncode != 0:
        sys.exit(f"FFmpeg cannot decode {clip}")


def main(data: Path, output: Path) -> None:
    def model(name: str) -> Model:
        return Model(data / f"models/{name}.onnx")

    def labels(name: str) -> list[str]:
        return (data / f"labels/{name}.txt").read_text().splitlines()

    def pictures(*names: str) -> Iterator[tuple[str, Array]]:
        for name in names:
            yield name, np.asarray(cv2.imread(str(data / "media" / name)))

    output.mkdir(parents=True)
    detector, coco = model("yolox_nano_416"), labels("coco_80")
    stills = {
        "yolox_nano_416": {
            name: yolox(detector, picture, coco, 0.5)
            for name, picture in pictures("astronaut.png", "cat.png", "coffee.png")
        },
        "yunet_n_320": {
            name: yunet(model("yunet_n_320"), picture) for name, picture in pictures("astronaut.png")
        },
        "shufflenet_v2_int8": {
            name: shufflenet(model("shufflenet_v2_int8"), picture, labels("imagenet_1000"))
            for name, picture in pictures("cat.png", "coffee.png")
        },
        "ppocr_rec_en_lstm": {
            name: ppocr(model("ppocr_rec_en_lstm"), picture, labels("ppocr_en"))
            for name, picture in pictures("word.jpg")
        },
        "deeplabv3_257": {
            name: deeplab(model("deeplabv3_257"), picture, labels("voc_21"))
            for name, picture in pictures("astronaut.png", "cat.png")
        },
    }
    (output / "stills.json").write_text(json.dumps(stills, indent=1))
    speech = silero(model("silero_vad"), data / "media/speech_60s.wav")
    (output / "speech_60s_silero.txt").write_text("".join(f"{value:.6f}\n" for value in speech))
    for clip in ("cars", "people"):
        with (output / f"{clip}_yolox_nano.jsonl").open("w") as records:
            for number, frame in enumerate(frames_of(data / f"media/{clip}.mp4")):
                print(
                    json.dumps({"frame": number, "objects": yolox(detector, frame, coco, 0.2)}), file=records
                )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
