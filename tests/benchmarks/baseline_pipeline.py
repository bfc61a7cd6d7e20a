"""A pipeline for YOLOX or YOLO11 as one would write it without Sluice, which prints a JSON line a frame.

GStreamer decodes into appsinks, OpenCV or OpenVINO prepares the frames, OpenVINO runs them in its
asynchronous throughput mode in f32, and NumPy and OpenCV decode the boxes.

Usage: baseline_pipeline.py MODEL "SOURCE ELEMENTS !" STREAMS opencv|openvino
"""

import json
import sys
import threading
from typing import Any

import cv2
import numpy as np
import openvino as ov
from openvino import preprocess

sys.path.append("/usr/lib/python3/dist-packages")  # Debian's python3-gi
import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst  # noqa: E402

THRESHOLD, IOU_THRESHOLD, PAD_LEVEL = 0.5, 0.45, 114


class Detector:
    def __init__(self, path: str, width: int, height: int, library: str) -> None:
        core = ov.Core()
        model = core.read_model(path)
        _, _, rows, columns = model.input().shape
        self.ratio = min(columns / width, rows / height)
        self.size = (int(width * self.ratio), int(height * self.ratio))
        # YOLO11 has a column for each cell, and takes RGB from 0 to 1.
        self.by_columns = model.output().shape[1] < model.output().shape[2]
        self.with_opencv = library == "opencv"
        steps = preprocess.PrePostProcessor(model)
        steps.input().model().set_layout(ov.Layout("NCHW"))
        tensor = steps.input().tensor().set_element_type(ov.Type.u8)
        if self.with_opencv:
            tensor.set_layout(ov.Layout("NHWC"))
        else:
            tensor.set_color_format(preprocess.ColorFormat.I420_SINGLE_PLANE)
            tensor.set_spatial_static_shape(height, width)
            stages = (
                steps.input()
                .preprocess()
                .convert_color(preprocess.ColorFormat.RGB if self.by_columns else preprocess.ColorFormat.BGR)
            )
            stages.resize(preprocess.ResizeAlgorithm.RESIZE_LINEAR, self.size[1], self.size[0])
            stages.convert_element_type(ov.Type.f32)
            after = [0, rows - self.size[1], columns - self.size[0], 0]
            stages.pad([0, 0, 0, 0], after, PAD_LEVEL, preprocess.PaddingMode.CONSTANT)
        if self.by_columns:
            steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255)
        settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
        self.queue = ov.AsyncInferQueue(core.compile_model(steps.build(), "CPU", settings))
        self.queue.set_callback(self.publish)
        self.canvas = (rows, columns, 3)
        self.cells = np.array(
            [(x, y, s) for s in (8, 16, 32) for y in range(rows // s) for x in range(columns // s)],
            np.float32,
        )

    def prepare(self, planes: Any) -> Any:
        if not self.with_opencv:
            return planes[None, :, :, None]
        canvas = np.full(self.canvas, PAD_LEVEL, np.uint8)
        canvas[: self.size[1], : self.size[0]] = cv2.resize(
            cv2.cvtColor(planes, cv2.COLOR_YUV2RGB_I420 if self.by_columns else cv2.COLOR_YUV2BGR_I420),
            self.size,
        )
        return canvas[None]

    def candidates(self, output: Any) -> tuple[Any, Any, Any]:
        """Labels, scores, and boxes as centres and sizes."""
        if self.by_columns:
            rows = output[:, output[4:].max(0) >= THRESHOLD].T
            return rows[:, 4:].argmax(1), rows[:, 4:].max(1), rows[:, :4]
        likely = np.flatnonzero(output[:, 4] >= THRESHOLD)
        rows, cells = output[likely], self.cells[likely]
        boxes = np.hstack([rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])]) * cells[:, 2:]
        return rows[:, 5:].argmax(1), rows[:, 4] * rows[:, 5:].max(1), boxes

    def publish(self, request: Any, stream: int) -> None:
        labels, scores, centred = self.candidates(request.get_output_tensor().data[0])
        boxes = np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, 2:]]) / self.ratio
        kept = cv2.dnn.NMSBoxesBatched(
            boxes.tolist(), scores.tolist(), labels.tolist(), THRESHOLD, IOU_THRESHOLD
        )
        objects = [[int(labels[i]), float(scores[i]), *boxes[i].tolist()] for i in kept]
        sys.stdout.write(json.dumps({"stream": stream, "objects": objects}) + "\n")
        sys.stdout.flush()


def main(model: str, source: str, streams: str, library: str) -> None:
    Gst.init(None)
    cv2.setNumThreads(1)  # the cores are busy with inference
    branch = source + " video/x-raw,format=I420 ! appsink name=sink{} sync=false emit-signals=true "
    pipeline = Gst.parse_launch("".join(branch.format(stream) for stream in range(int(streams))))
    pipeline.set_state(Gst.State.PAUSED)
    caps = pipeline.get_by_name("sink0").emit("pull-preroll").get_caps()
    width, height = (caps.get_structure(0).get_value(name) for name in ("width", "height"))
    detector = Detector(model, width, height, library)
    submitting = threading.Lock()

    def on_frame(sink: Any, stream: int) -> Any:
        buffer = sink.emit("pull-sample").get_buffer()
        planes = np.frombuffer(buffer.extract_dup(0, buffer.get_size()), np.uint8).reshape(-1, width)
        picture = detector.prepare(planes)
        with submitting:
            detector.queue.start_async(picture, stream)
        return Gst.FlowReturn.OK

    for stream in range(int(streams)):
        pipeline.get_by_name(f"sink{stream}").connect("new-sample", on_frame, stream)
    pipeline.set_state(Gst.State.PLAYING)
    end = pipeline.get_bus().timed_pop_filtered(
        Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS | Gst.MessageType.ERROR
    )
    detector.queue.wait_all()
    pipeline.set_state(Gst.State.NULL)
    if end.type == Gst.MessageType.ERROR:
        sys.exit(str(end.parse_error()))


if __name__ == "__main__":
    main(*sys.argv[1:])
