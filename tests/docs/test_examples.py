"""Runs the code of the README, the tutorial and the guides, each page in a folder of its own.

| A fenced block of | Is |
| sh | run by bash inside `meson devenv`; one with a camera gets a Ctrl-C once it has written a record |
| python | run after the page's earlier ones |
| text | looked for in the last block's output, line by line; numbers may differ, and `...` is skipped |
| any kind, if it begins with a comment that names a file | saved as that file |
| shell | not run, so it may have only the commands in NOT_RUN |

The `files` fixture makes what the pages call their own. The catalogue's models come from the test data, where
YOLOX-nano stands in for DETR, and a clip of one person for the demo's.
"""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/guides/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) (\w+\.\w+)\n")
# These install or build, or need a service or a real camera.
NOT_RUN = ("scripts/", "meson ", "python3 -m venv ", "sudo ", "podman ", "kubectl ", "helm ", "openssl ")
CAMERA = "yard.example/main"
MODELS = {
    "yolox-nano": "yolox_nano_416",
    "detr-resnet-50": "yolox_nano_416",
    "yunet": "yunet_n_320",
    "silero-vad": "silero_vad",
    "gtcrn": "gtcrn_stream",
}
WAKE_WORD_MODELS = {
    "melspectrogram": "melspectrogram",
    "embedding_model": "embedding",
    "hey_jarvis_v0.1": "hey-jarvis",
}


def each_page(keep=lambda text: True):
    pages = [page for page in PAGES if keep(page.read_text())]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def missing_lines(expected, output):
    def general(text):
        return re.sub(r"\d+(\.\d+)?", "0", text)

    return [line for line in expected.splitlines() if line != "..." and general(line) not in general(output)]


@pytest.fixture(scope="module")
def files(data, speech_models, tmp_path_factory):
    folder, media = tmp_path_factory.mktemp("files"), data / "media"

    def ffmpeg(name, *words):
        (folder / name).parent.mkdir(exist_ok=True)
        subprocess.run(["ffmpeg", "-v", "error", *map(str, words), folder / name], check=True)

    def link(name, target):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(target)

    ffmpeg(".cache/vtest.avi", "-ss", 75, "-i", media / "people.mp4", "-frames:v", 50, "-q:v", 3)
    ffmpeg("street.mp4", "-ss", 10, "-i", media / "people.mp4", "-frames:v", 4)
    ffmpeg("street.jpg", "-i", media / "astronaut.png", "-s", "256x256")
    ffmpeg("meeting.mp3", "-t", 3, "-i", media / "noisy_speech.wav")
    film = ["-loop", 1, "-r", 4, "-i", folder / "street.jpg", "-i", folder / "meeting.mp3"]
    ffmpeg("talk.mp4", *film, "-t", 1, "-pix_fmt", "yuv420p")
    for name in ("hall.mp4", "yard.mp4", "day.mp4", "night.mp4"):
        link(name, folder / "street.mp4")
    for name in ("photos/1.jpg", "staff/Ann/1.jpg"):
        link(name, folder / "street.jpg")
    for model in (data / "models").iterdir():
        link(model.name, model)
    link("yard.onnx", data / "models/yolox_nano_416.onnx")
    for name, file in WAKE_WORD_MODELS.items():
        link(f"{name}.onnx", speech_models / f"{file}.onnx")
    link("cat.png", media / "cat.png")
    link("sorter.tflite", data / "models/vww_96_int8.tflite")
    link("pipelines", ROOT / "pipelines")
    (folder / "signs").mkdir()
    sign = cv2.putText(np.full((160, 320, 3), 255, np.uint8), "EXIT 12", (30, 100), 0, 2, (0, 0, 0), 4)
    cv2.imwrite(str(folder / "signs/sign.png"), sign)
    return folder


class Reader:
    """Does what a page says."""

    def __init__(self, folder, env, camera):
        self.folder, self.env, self.make_camera = folder, env, camera
        self.program, self.output, self.address = "", "", None

    def follow(self, kind, code):
        if CAMERA in code:
            code = code.replace(CAMERA, self.camera_address())
        assert set(re.findall(r"://(?:\S*@)?([\w.-]+)", code)) <= {"127.0.0.1"}, "it would reach another host"
        if name := FILE_NAME.match(code):
            (self.folder / name[1]).write_text(code)
        elif kind == "text":
            assert missing_lines(code, self.output) == [], self.output
        elif kind == "python":
            self.program += code
            self.run(["/usr/bin/python3", "-c", self.program])
        else:
            assert kind == "sh", "a block is run, or begins with a comment that names its file"
            code, sites = re.subn(r"(?m)^sluice run \S+$", r"\g<0> --listen 127.0.0.1:0", code)
            self.run(["bash", "-euo", "pipefail", "-c", code], is_endless=sites > 0 or "rtsp://" in code)

    def camera_address(self):
        if self.address is None:
            camera = self.make_camera()
            camera.tell("up 160 120")
            (self.folder / "yard.password").write_text(camera.password)
            self.env["YARD_PASSWORD"] = camera.password
            self.address = camera.uri.rpartition("@")[2]
        return self.address

    def records(self):
        return {path for path in self.folder.glob("*.jsonl") if path.stat().st_size > 0}

    def run(self, command, is_endless=False):
        earlier, deadline = self.records(), time.monotonic() + 120
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(
            command, cwd=self.folder, env=self.env, text=True, process_group=0, **pipes
        )
        try:
            while is_endless and process.poll() is None and self.records() == earlier:
                assert time.monotonic() < deadline, "it writes no records"
                time.sleep(0.05)
            if is_endless and process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
            self.output = process.communicate(timeout=600)[0]
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == 0, f"{command[-1]}\n{self.output}"


@pytest.fixture
def reader(files, data, speech_models, catalogue, cache_dir, camera, build_dir, gst_env, tmp_path):
    for name, file in MODELS.items():
        (cache_dir / f"models/{name}.onnx").symlink_to(data / f"models/{file}.onnx")
    for name in ("whisper-tiny", "whisper-base"):
        (cache_dir / "models" / name).symlink_to(speech_models / name)
    folder = shutil.copytree(files, tmp_path / "checkout", symlinks=True)
    listed = subprocess.check_output(["meson", "devenv", "-C", build_dir, "env", "-0"], text=True)
    env = dict(entry.split("=", 1) for entry in listed.split("\0")[:-1])
    library = build_dir / "pipelines/library"
    flags = f"Cflags: -I{ROOT}/pipelines/library/include\nLibs: -L{library} -Wl,-rpath,{library} -lsluice\n"
    (tmp_path / "sluice.pc").write_text(f"Name: sluice\nDescription: as if installed\nVersion: 0\n{flags}")
    env |= {"GST_REGISTRY": gst_env["GST_REGISTRY"], "PKG_CONFIG_PATH": str(tmp_path)}
    return Reader(folder, env, camera)


@each_page(lambda text: re.search(r"```(sh|python)\n", text))
def test_a_pages_code_runs(page, reader):
    for kind, code in BLOCK.findall(page.read_text()):
        if kind != "shell":
            reader.follow(kind, code)


@each_page()
def test_no_code_escapes_being_run(page):
    text = page.read_text()
    assert not re.search(r"\n\n {4}\S", BLOCK.sub("", text)), "put code in a fenced block"
    for kind, code in BLOCK.findall(text):
        commands = code.replace("\\\n", "").splitlines() if kind == "shell" else []
        assert [command for command in commands if not command.startswith(NOT_RUN)] == []


def test_the_checks_can_fail(tmp_path):
    reader = Reader(tmp_path, dict(os.environ), None)
    reader.follow("sh", "echo door: 12 in, 3.5 out")
    reader.follow("text", "...\ndoor: 1 in, 0 out\n")
    for kind, code in [
        ("text", "gate: 1 in"),
        ("sh", "false | true"),
        ("python", "1 / 0"),
        ("toml", "a = 1"),
    ]:
        with pytest.raises(AssertionError):
            reader.follow(kind, code)
