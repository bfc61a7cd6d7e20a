"""A site in the image, as its own user and with its own command. scripts/test-container runs this."""

import contextlib
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import urllib.error
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

import pytest

from conftest import run
from elements.publish.servers import make_certificate, wait_for

IMAGE, USER, TOKEN = "localhost/sluice", 10001, "a-token-for-the-test"
SITE = """version = 1
time-zone = "Europe/Lisbon"
restream = "127.0.0.1:8554"

[recording]
events = ["zone-enter"]
before = 1
after = 2

[[stage]]
element = "detect"
model = "yolox_nano_416.onnx"

[[stage]]
element = "track"

[[camera]]
name = "shop"
uri = "rtsp://127.0.0.1:{port}/camera"

[[camera.zone]]
name = "floor"
points = [[-0.5, -0.5], [1.5, -0.5], [1.5, 1.5], [-0.5, 1.5]]
classes = ["person"]
"""


class Container:
    def __init__(self, folder, certificate):
        self.name = run(["buildah", "from", "--pull-never", IMAGE]).stdout.strip()
        config = json.loads(run(["buildah", "inspect", "--type=image", IMAGE]).stdout)["OCIv1"]["config"]
        # Or `buildah run` would put an empty volume of its own in the place of ours.
        run(["buildah", "config", "--volume=/var/lib/sluice-", self.name])
        options = [f"--volume={folder}/site:/etc/sluice:ro", f"--volume={folder}/state:/var/lib/sluice"]
        options += ["--network=host", f"--env=SLUICE_TOKEN={TOKEN}"]
        command = ["buildah", "run", *options, self.name, "--", *config["Entrypoint"], *config["Cmd"]]
        self.log = folder / "log.txt"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log)
        self.tls = certificate and ssl.create_default_context(cafile=certificate)

    def await_start(self):
        wait_for(lambda: "Cameras: " in self.log.read_text() or self.process.poll() is not None, 300)
        assert "Cameras: " in self.log.read_text(), self.log.read_text()

    def worker(self):
        """The process id of `sluice`, which is below those of buildah."""
        pid = self.process.pid
        while Path(f"/proc/{pid}/comm").read_text() != "sluice\n":
            (pid,) = "".join(
                path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")
            ).split()
        return int(pid)

    def stop(self):
        os.kill(self.worker(), signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log.read_text()

    def close(self):
        if self.process.poll() is None:
            os.kill(self.worker(), signal.SIGKILL)
            self.process.wait()
        run(["buildah", "rm", self.name])

    def get(self, path, token=TOKEN, **options):
        address = f"http{'s' if self.tls else ''}://127.0.0.1:8780{path}"
        request = urllib.request.Request(address, headers={"Authorization": f"Bearer {token}"}, **options)
        with urllib.request.urlopen(request, timeout=120, context=self.tls) as response:
            return response.read()

    def ask(self, what, query=""):
        return json.loads(self.get(f"/api/v1/{what}?{query}"))[what]


@contextlib.contextmanager
def running(folder, certificate=None):
    with contextlib.closing(Container(folder, certificate)) as container:
        container.await_start()
        yield container
        container.stop()


@pytest.fixture
def camera(data, spawn, tmp_path):
    """It shows a visitor in H.265 with G.711 sound, neither of which browsers play."""
    film = tmp_path / "visit.mkv"
    inputs = ["-ss", "3", "-i", data / "media/people.mp4", "-f", "lavfi", "-i", "sine=sample_rate=8000"]
    coding = (
        "-t 20 -r 5 -s 384x216 -c:v libx265 -preset ultrafast -x265-params keyint=5:bframes=0 -c:a pcm_alaw"
    )
    run(["ffmpeg", "-v", "error", *inputs, *coding.split(), film])
    return spawn(
        ["/usr/bin/python3", Path(__file__).with_name("film_camera.py"), film], stdout=subprocess.PIPE
    )


def codecs(source, *options):
    """Of the streams of which FFmpeg decodes something."""
    entries = ["-count_frames", "-show_entries", "stream=codec_name,nb_read_frames", "-of", "json"]
    streams = json.loads(run(["ffprobe", "-v", "error", *entries, *options, source]).stdout)["streams"]
    return [stream["codec_name"] for stream in streams if int(stream["nb_read_frames"]) > 0]


def test_a_site_runs_and_outlives_its_container(camera, data, tmp_path):
    site, state = tmp_path / "site", tmp_path / "state"
    site.mkdir()
    state.mkdir()
    os.chown(state, USER, USER)
    shutil.copy(data / "models/yolox_nano_416.onnx", site)
    text = SITE.format(port=int(camera.stdout.readline()))
    (site / "sluice.toml").write_text(text)

    with running(tmp_path) as container:
        assert re.search(rf"^Uid:\s+{USER}\s", Path(f"/proc/{container.worker()}/status").read_text(), re.M)
        assert b"<title>" in container.get("/")
        with pytest.raises(urllib.error.HTTPError, match="401"):
            container.get("/", token="wrong")
        wait_for(lambda: container.ask("events", "type=zone-enter"))
        assert codecs(
            f"rtsp://sluice:{TOKEN}@127.0.0.1:8554/shop", "-rtsp_transport", "tcp", "-read_intervals", "%+#5"
        ) == ["h264"]
        wait_for(lambda: container.ask("events", "type=zone-leave"))
        camera.kill()
        wait_for(lambda: container.ask("events", "limit=1")[0]["type"] == "camera-down")
        container.get("/api/v1/cameras/yard", method="PUT", data=b'{"uri": "rtsp://127.0.0.1:8554/none"}')
        events, counts = container.ask("events", "type=zone-enter&order=oldest"), container.ask("counts")
        assert {(event["camera"], event["zone"], event["label"]) for event in events} == {
            ("shop", "floor", "person")
        }
        assert sum(count["in"] for count in counts) == len(events)
        assert abs(datetime.now(UTC) - datetime.fromisoformat(events[0]["time"])).total_seconds() < 600
        assert json.loads(container.get("/status"))["time_zone"] == "Europe/Lisbon"
    assert (state / "history.db").is_file()
    assert {path.stat().st_uid for path in state.rglob("*")} == {USER}

    certificate, key = make_certificate(site, "page")
    os.chown(key, USER, USER)
    (site / "sluice.toml").write_text(f'cert-file = "{certificate.name}"\nkey-file = "{key.name}"\n{text}')
    with running(tmp_path, certificate) as container:
        assert container.ask("events", "type=zone-enter&order=oldest") == events
        assert container.ask("counts") == counts
        assert [entry["name"] for entry in container.ask("cameras")] == ["shop", "yard"]
        assert container.get(events[0]["snapshot"]).startswith(b"\xff\xd8\xff")
        for ending, wanted in [("", ["hevc", "aac"]), ("/h264", ["h264", "aac"])]:
            (tmp_path / "clip.mp4").write_bytes(container.get(events[0]["clip"] + ending))
            assert codecs(tmp_path / "clip.mp4") == wanted
