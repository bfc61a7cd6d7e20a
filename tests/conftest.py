"""Fixtures that drive the built product as a user does. SLUICE_BUILD_DIR names the build folder."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from publisher import Publisher

pytest.register_assert_rewrite("samples")

ROOT = Path(__file__).parent.parent
TIMEOUT_SECONDS = 600

# No test reaches a publisher, even by `sluice models pull`. Those of downloads set a mirror of their own.
os.environ.update(SLUICE_AUTO_PULL="0", SLUICE_MODEL_MIRROR="/nonexistent")


def run(command, status=0, env=None, timeout=TIMEOUT_SECONDS, prefix=(), **options):
    """Runs a command with `env` added to the environment, and checks its exit status unless that is None."""
    result = subprocess.run(
        [str(word) for word in (*prefix, *command)],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert status is None or result.returncode == status, f"{result.args}\n{result.stdout}\n{result.stderr}"
    return result


@pytest.fixture(scope="session")
def build_dir():
    return Path(os.environ.get("SLUICE_BUILD_DIR") or ROOT / "build").resolve()


@pytest.fixture(scope="session")
def data():
    """The folder of real models, media and expected results."""
    folder = os.environ.get("SLUICE_TEST_DATA")
    if not folder:
        pytest.skip("SLUICE_TEST_DATA is not set")
    return Path(folder).resolve(strict=True)


@pytest.fixture(scope="session")
def wheels():
    """The folder of the wheels in wheels.txt and of their models: `wheels / "centerface.onnx"`."""
    folder = ROOT / ".cache/wheels"
    if not folder.is_dir():
        pytest.skip("scripts/fetch-wheels has not run")
    return folder


@pytest.fixture(scope="session")
def speech_models(data):
    """The folder that scripts/fetch-speech-models fills: `speech_models / "whisper-tiny"`."""
    folder = ROOT / ".cache/speech/models"
    if not folder.is_dir():
        pytest.skip("scripts/fetch-speech-models has not run")
    return folder


@pytest.fixture
def catalogue(wheels, cache_dir):
    """Puts the catalogue's models that come from wheels in the cache, as if copied in by hand."""
    (cache_dir / "models").mkdir(parents=True)
    for model in json.loads((ROOT / "core/media/catalogue/catalogue.json").read_text())["models"]:
        if member := Path(model.get("member", "")).name:
            (cache_dir / "models" / model["name"]).with_suffix(Path(member).suffix).symlink_to(
                wheels / member
            )


@pytest.fixture(autouse=True)
def cache_dir(tmp_path, monkeypatch):
    """Every test starts with a cache of its own, which does not exist yet."""
    folder = tmp_path / "cache"
    monkeypatch.setenv("SLUICE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(autouse=True)
def state_home(tmp_path, monkeypatch):
    """Where spools go by default, so that no test writes to the user's."""
    folder = tmp_path / "xdg-state"
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    with Publisher(tmp_path / "catalogue.json", monkeypatch) as server:
        yield server


@pytest.fixture(scope="session")
def sluice_path(build_dir):
    return build_dir / "pipelines/cli/sluice"


@pytest.fixture(scope="session")
def sluice(sluice_path):
    """sluice("inspect", model, status=0, env={...}) gives the finished process."""
    return lambda *arguments, **options: run([sluice_path, *arguments], **options)


@pytest.fixture
def infer(sluice, tmp_path):
    """infer(model, {"x": array}, "--device", "reference") gives the outputs in the model's order.

    Without a device, it takes the first of SLUICE_TEST_DEVICES if that is set.
    """
    calls = itertools.count()

    def run_model(model, inputs, *arguments, **options):
        folder = tmp_path / f"infer-{next(calls)}"
        folder.mkdir()
        bindings = []
        if "--device" not in arguments and (devices := os.environ.get("SLUICE_TEST_DEVICES")):
            arguments += ("--device", devices.split()[0])
        for index, (name, array) in enumerate(inputs.items()):
            np.save(folder / f"input-{index}.npy", array)
            bindings += ["--input", f"{name}={folder}/input-{index}.npy"]
        sluice("infer", model, *bindings, "--output-dir", folder / "out", *arguments, **options)
        return [np.load(path) for path in sorted((folder / "out").iterdir(), key=lambda p: int(p.stem))]

    return run_model


@pytest.fixture(scope="session")
def gst_env(build_dir):
    """Lets GStreamer find the plugin, with a registry apart from the user's and other workers'."""
    worker = os.environ.get("PYTEST_XDIST_WORKER", "main")
    return {
        "GST_PLUGIN_PATH": str(build_dir / "elements"),
        "GST_REGISTRY": str(build_dir / f"gst-registry-{worker}.bin"),
    }


@pytest.fixture(scope="session")
def gst_launch(gst_env):
    """gst_launch("videotestsrc ! sluicedetect", f"model={path}", "! fakesink") gives the finished process.

    An argument that starts with NAME= is one property, whatever its value holds; others are split at spaces.
    """

    def launch(*parts, env=None, **options):
        words = []
        for part in parts:
            is_property = part.partition("=")[0].replace("-", "").isalpha()
            words += [part] if is_property else part.split()
        if options.get("status", 0) != 0:
            # gst-launch-1.0 1.22 waits for ever after an error that comes before its main loop has started.
            options.setdefault("prefix", ("timeout", "--preserve-status", "--signal=INT", "60"))
        return run(["gst-launch-1.0", "-q", *words], env=gst_env | (env or {}), **options)

    return launch


@pytest.fixture(scope="session")
def script(gst_env):
    """script("demo", video) runs scripts/demo and gives the finished process."""
    return lambda name, *words, **options: run([ROOT / "scripts" / name, *words], env=gst_env, **options)


class Camera:
    """Drives elements/source/rtsp_camera.py."""

    password = "s3cr@t:word"

    def __init__(self, process):
        self.process = process
        self.uri = f"rtsp://admin:{self.password}@127.0.0.1:{int(process.stdout.readline())}/camera"

    def tell(self, command):
        print(command, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"


@pytest.fixture
def spawn(gst_env):
    """spawn(command, env) gives a running process, which is killed after the test."""
    processes = []

    def start(command, env=None, **options):
        processes.append(
            subprocess.Popen(command, env=os.environ | gst_env | (env or {}), text=True, **options)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def camera(spawn):
    command = ["/usr/bin/python3", ROOT / "tests/elements/source/rtsp_camera.py", "admin", Camera.password]
    return lambda: Camera(spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
