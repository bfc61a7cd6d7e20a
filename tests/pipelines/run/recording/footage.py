"""Films whose frames carry their numbers, a web camera that shows them, and FFmpeg to read clips back."""

import contextlib
import http.server
import json
import threading
import time

import cv2
import numpy as np

from conftest import run
from worker import tables

WIDTH, HEIGHT, BITS = 160, 96, 10
DETECTOR = {"element": "detect", "model": "marker.onnx"}
# The tracker forgets at once, so that a visitor who comes back is a new one.
DETECT = tables("stage", DETECTOR, {"element": "track", "max-age": 0.3, "still-age": 0})
X264 = "-c:v libx264 -crf 12 -g 10 -sc_threshold 0"
X265 = "-c:v libx265 -preset ultrafast -crf 12 -x265-params log-level=none:keyint=10:scenecut=0:pools=none"
BLUR = tables("stage", {"element": "overlay", "blur": "red", "draw": "none"})
EVERYWHERE = {"name": "all", "points": [[-0.5, -0.5], [1.5, -0.5], [1.5, 1.5], [-0.5, 1.5]]}


def camera_table(name, uri, **zone):
    return tables("camera", {"name": name, "uri": uri}) + tables("camera.zone", EVERYWHERE | zone)


def recording(**keys):
    keys = {"events": ["zone-enter"], "before": 1, "after": 1} | keys
    return tables("recording", keys).replace("[[recording]]", "[recording]")


def scene(number, visitor):
    """An RGB frame with its number in grey bits along the bottom. The visitor is a square of red stripes."""
    frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for bit in range(BITS):
        frame[80:, 16 * bit :][:, :16] = 100 * (number >> bit & 1)
    for x in range(56, 104, 8) if visitor else ():
        frame[16:64, x : x + 4] = (255, 0, 0)
    return frame


def film(length, *visits):
    return np.stack([scene(n, any(first <= n < end for first, end in visits)) for n in range(length)])


def usual_size(frame):
    return cv2.resize(frame, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def number_of(frame):
    row = usual_size(frame)[88]
    return sum(int(row[16 * bit + 8].mean() > 50) << bit for bit in range(BITS))


def look_of(frame):
    """What has become of the visitor: "sharp", "blurred" or "absent"."""
    red = usual_size(frame)[34:46, 68:92, 0].mean(axis=0)
    return "sharp" if np.ptp(red) > 80 else "blurred" if red.mean() > 40 else "absent"


def ffmpeg(*words):
    return run(["ffmpeg", "-v", "error", "-y", *words])


def save(frames, path, options, rate=10):
    _, height, width, _ = frames.shape
    raw = path.with_suffix(".rgb")
    frames.tofile(raw)
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {rate}".split()
    ffmpeg(*source, "-i", raw, "-pix_fmt", "yuv420p", *options.split(), path)
    return path


def play(path):
    """The frames of a clip or a snapshot, and their times. FFmpeg must have no complaint."""
    entries = ["-select_streams", "v", "-show_entries", "frame=pts_time,width,height"]
    probe = run(["ffprobe", "-v", "error", "-of", "json", *entries, path])
    # That one comes at the start of any stream that begins with an open group of pictures.
    assert all("mmco: unref short failure" in line for line in probe.stderr.splitlines()), probe.stderr
    shown = json.loads(probe.stdout)["frames"]
    capture = cv2.VideoCapture(str(path))
    frames = [capture.read()[1][..., ::-1] for _ in shown]
    return frames, [float(frame.get("pts_time", 0)) for frame in shown]


def numbers_in(clip):
    """The numbers of its frames, which must be in order."""
    frames, times = play(clip)
    assert np.all(np.diff(times) > 0), times
    return [number_of(frame) for frame in frames]


class Webcam(http.server.ThreadingHTTPServer):
    """Serves /mjpeg at 10 frames a second, and /still.jpg. Set `visitor`, `scale` and `down` at any time."""

    daemon_threads = True
    visitor, scale, down, sent = False, 1, False, 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def next_picture(self):
        frame = cv2.resize(
            scene(self.sent, self.visitor), None, None, self.scale, self.scale, cv2.INTER_NEAREST
        )
        self.sent += 1
        return cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.down:
            self.send_error(503)
            return
        still = self.path == "/still.jpg"
        with contextlib.suppress(OSError):
            self.send_response(200)
            self.send_header(
                "Content-Type", "image/jpeg" if still else "multipart/x-mixed-replace;boundary=cut"
            )
            self.end_headers()
            while not still and not self.server.down:
                jpeg = self.server.next_picture()
                head = b"--cut\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                self.wfile.write(head + jpeg + b"\r\n")
                time.sleep(0.1)
            if still:
                self.wfile.write(self.server.next_picture())

    def log_message(self, *_):
        pass
